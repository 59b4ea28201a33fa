"""The compare rule: may a candidate replace the baseline?"""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from msgspec.structs import replace

from pitbird.tasks_lib.model import UNGRADED, Reason, Result, Verdict
from pitbird.tasks_lib.model.evidence import CompareEvidence
from pitbird.tasks_lib.rules import compare_text as text
from pitbird.tasks_lib.rules.comparison import CompareContext, Comparison
from pitbird.tasks_lib.rules.looks import Look, look_at
from pitbird.tasks_lib.rules.pairing import EPSILON, UNNEEDED, Side, Trials, sign_test
from pitbird.tasks_lib.system.figures import some


class Decision(NamedTuple):
    result: Result
    reasons: list[str]
    is_open: bool = False  # more cases could decide it


def compare(ours: Trials, theirs: Trials | None, context: CompareContext) -> Verdict:
    if not context.design.all:
        reason = "No case has a check, so there is nothing to judge. Add `target`, `required` or another check."
        return Verdict(ours.name, "compare", "hold", (reason,), CompareEvidence(cases=0))
    look = look_at(context.design, ours, theirs)
    side = look.sides[0]
    silent = tuple(arm.name for arm in look.arms if all(row.outcome in UNGRADED for row in arm.rows.values()))
    evidence = CompareEvidence(len(side.planned), side.total, side.passed.total(), side.rate, silent)
    if theirs:
        found = Comparison(look, context)
        decision = _beside_baseline(found, context)
        evidence = _with_figures(evidence, found, decision.is_open)
        lost = {case for case, difference in found.everything.by_case.items() if difference < -EPSILON}
        if 2 * (by_format := len(lost.intersection(context.format_alone))) > len(lost) and decision.result != "promote":
            decision.reasons.insert(1, text.format_alone(by_format, len(lost)))
            evidence = replace(evidence, format_losses=by_format)
    else:
        decision = _alone(look, context)
    notes = (*text.by_kind(look, context.design), *text.left_out(look))
    return Verdict(ours.name, "compare", decision.result, (*decision.reasons, *notes), evidence)


def _beside_baseline(found: Comparison, context: CompareContext) -> Decision:
    """The reasons give the cause, then quality, cost and latency, then what would decide a hold."""
    if reasons := list(_incomplete(found.look, context)):
        return Decision("hold", [*reasons, *text.cut_short(found)], found.early)
    faults = [*_smoke_losses(found), *_faults(found.look, context)]
    price = list(text.cost_and_latency(*found.look.sides))
    if found.is_worse:
        return Decision("reject", [text.surely_worse(found), *faults, *price, *text.stopped(found)])
    figures = [*text.unsure(found), *price]
    if faults:
        return Decision("reject", [*faults, *figures, *text.stopped(found)])
    doubts, review = list(_doubts(found)), list(_unreviewed(context))
    if found.is_held_for_good:
        return Decision("hold", [*doubts, *review, *figures, *text.stopped(found)])
    if doubts:
        return Decision("hold", [*doubts, *review, *figures, *text.cut_short(found)], found.early)
    if not found.is_good_enough:
        advice = text.cut_short(found) if found.early else text.more_cases(found)
        return Decision("hold", [*figures, *advice, *review], True)
    if found.unseen:
        return Decision("hold", [text.unseen(found), *figures, *text.cut_short(found), *review], True)
    if review:
        return Decision("hold", [*review, *figures, *text.stopped(found)])
    return Decision("promote", [*text.good_enough(found), *price, *text.stopped(found)])


def _alone(look: Look, context: CompareContext) -> Decision:
    if reasons := list(_incomplete(look, context)):
        return Decision("hold", reasons)
    if reasons := list(_faults(look, context)):
        return Decision("reject", reasons)
    if reasons := list(_unreviewed(context)):
        return Decision("hold", reasons)
    ours, settings = look.sides[0], context.settings
    passed = f"With no baseline to compare with, it passes {ours.passed.total():,} of {ours.total:,}"
    if 1 - ours.rate > settings.single_max_failures + EPSILON:
        return Decision("hold", [f"{passed}; {1 - settings.single_max_failures:.0%} are needed."])
    for reason, cases in sorted(ours.hard.items()):
        if len(cases) >= settings.single_pattern_cases:
            return Decision("hold", [f"{passed}, but hard-fails as '{reason}' on {len(cases)} cases."])
    if len(ours.strayed) > max(settings.single_max_failures * len(ours.planned), settings.single_pattern_cases - 1):
        return Decision("hold", [f"{passed}.", f"{text.strays(ours)}. See `trials.strayed`."])
    return Decision("promote", [f"{passed}."])


def _incomplete(look: Look, context: CompareContext) -> Iterator[str]:
    least = context.settings.min_completion
    if len(look.left_out) > len(look.tried):
        yield "Most cases are left out, so the rest do not stand for the suite."
    for arm, side in zip(look.arms, look.sides, strict=True):
        due, done = side.total, side.total - side.missing.total()
        critical = ((slot[0], arm.rows.get(slot, UNNEEDED)) for slot in context.design.critical)
        if done < least * due - EPSILON:
            causes = ", ".join(f"{count} {reason}" for reason, count in side.missing.most_common())
            yield f"{side.name} completed {done} of {due} trials ({causes}); {least:.0%} are needed."
        elif ungraded := {c for c, row in critical if row.outcome in UNGRADED and row.reason != Reason.NOT_IN_RUN}:
            yield f"A critical case went ungraded on {side.name}: {some(ungraded)}."


def _faults(look: Look, context: CompareContext) -> Iterator[str]:
    if failed := Side(look.arms[0], context.design.critical).failed:
        yield f"It fails a critical case: {some(failed)}."
    for mark, count in Counter(context.marks).items():
        if mark != "fine" and count >= context.settings.review_flags:
            yield f"Review marked {count} of {len(context.marks)} diffs as '{mark}'."


def _smoke_losses(found: Comparison) -> Iterator[str]:
    wins, losses, too_many = found.sample.wins, found.sample.losses, found.settings.smoke_losses
    if too_many and found.smoke and not found.early and losses - wins >= too_many:
        yield f"It loses {losses} cases to the baseline and wins {wins}."


def _doubts(found: Comparison) -> Iterator[str]:
    settings, ours, theirs = found.settings, found.everything.ours, found.everything.theirs
    if ours.total and max(ours.rate, theirs.rate) < settings.min_pass_rate - EPSILON:
        share = f"{settings.min_pass_rate:.0%}"
        yield f"Neither arm passes {share} of its trials, so the suite or its set-up tells nothing."
    for reason, cases in sorted(ours.hard.items()):
        other = theirs.hard.get(reason, set())
        if sign_test(len(cases - other), len(other - cases)) <= settings.pattern_p:
            yield f"It hard-fails as '{reason}' on {len(cases)} cases; the baseline does on {len(other)}."
    both_pass = ours.passed.keys() & theirs.passed.keys()
    we_stray, they_stray = ours.strayed & both_pass, theirs.strayed & both_pass
    if sign_test(len(we_stray - they_stray), len(they_stray - we_stray)) <= settings.pattern_p:
        yield f"{text.strays(ours)}; the baseline does on {len(theirs.strayed):,}. See `trials.strayed`."
    for tag in found.worse_tags:
        wins, losses = found.everything.flips(found.design.tags[tag])
        yield f"It is surely worse on the tag '{tag}': it loses {losses:,} of those cases and wins {wins:,}."
    if tags := found.ungraded_tags:
        yield f"Most cases of a tag have no grade, so that work is not compared: {some(tags)}."
    if found.is_worse_unanswered:
        yield text.unanswered(found)


def _unreviewed(context: CompareContext) -> Iterator[str]:
    if (left := context.to_review - len(context.marks)) > 0:
        yield f"Cases with no test of their own pass on any harmless edit. Mark {left} diffs with `pitbird review`."


def _with_figures(evidence: CompareEvidence, found: Comparison, is_open: bool) -> CompareEvidence:
    ours, theirs = found.look.sides
    differences = found.sample.seen if found.is_worse else found.sample.cautious
    low, high = differences.bounds(found.error_rate)
    return replace(
        evidence,
        baseline=theirs.name,
        baseline_pass_rate=theirs.rate,
        smoke_test=found.smoke,
        wins=found.everything.wins,
        losses=found.everything.losses,
        margin=found.limits.tolerance,
        difference=differences.mean,
        low=low,
        high=high,
        worst_case=found.largest_loss,
        confidence=1 - found.error_rate,
        early=found.early,
        worse_tags=tuple(found.worse_tags),
        cost_per_1000=ours.cost and 1000 * ours.cost,
        baseline_cost_per_1000=theirs.cost and 1000 * theirs.cost,
        p50_seconds=ours.latency,
        baseline_p50_seconds=theirs.latency,
        cases_needed=found.needed.cases if is_open else None,
        usd_needed=found.needed.usd if is_open else None,
    )
