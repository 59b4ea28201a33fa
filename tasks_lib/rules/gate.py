"""The gate: may an endpoint take the primary's requests?"""

from collections.abc import Iterator, Mapping
from math import ceil, exp
from typing import Literal, NamedTuple

from msgspec.structs import replace

from pitbird.tasks_lib.model import Plan, Reason, Result, Verdict
from pitbird.tasks_lib.model.evidence import CriterionResult, GateEvidence, ReviewEvidence
from pitbird.tasks_lib.model.reasons import DAMAGED
from pitbird.tasks_lib.model.settings import GateSettings
from pitbird.tasks_lib.rules.criteria import FAIL_AT, Criterion, Requests, count, criteria, sample_of
from pitbird.tasks_lib.system.figures import counted, percent
from pitbird.tasks_lib.system.text import brief

NO_OUTAGE = (*DAMAGED, Reason.BAD_REQUEST, Reason.BAD_SETTING, Reason.TOO_LARGE, Reason.OUTPUT_LIMIT)


class GateArms(NamedTuple):
    candidate: str
    primary: str
    second_opinion: str | None

    @classmethod
    def of(cls, plan: Plan, candidate: str) -> "GateArms":
        return cls(candidate, plan.baseline or "", next((arm.name for arm in plan.arms if arm.second_opinion), None))


class Cause(NamedTuple):
    """Why some requests got no usable reply."""

    requests: int
    example: str | None = None


class ProseReview(NamedTuple):
    marks: ReviewEvidence | None = None
    how: str = "Mark a sample with `pitbird review`."


NO_REVIEW = ProseReview()


def gate(
    arm: str,
    seen: Requests,
    settings: GateSettings,
    live: bool = False,
    causes: Mapping[str, Cause] | None = None,
    review: ProseReview = NO_REVIEW,
) -> Verdict:
    """Judge the requests. `live` is for traffic with no injected faults, which cannot certify silent fallback."""
    disagreement, silent, incomplete = criteria(seen, settings)
    used = [*disagreement, *[silent] * (not live), incomplete]
    evidence, why = _evidence(seen, used, review.marks), _causes_in_words(causes or {})
    reviewed, is_material = review.marks.result if review.marks else "hold", evidence.unjudged > settings.max_unjudged
    reasons: list[str] = []
    result: Result = "hold"
    if (failed := [c for c in (silent, *disagreement) if c.failing >= FAIL_AT]) or reviewed == "reject":
        result, reasons = "reject", [f"{_words(criterion)}: over it." for criterion in failed]
        reasons += [f"Some replies could not be used. {why}"] * bool(failed and why and count(seen, "damaged"))
        if silent in failed:
            reasons.append(
                "The client acted on replies that were damaged. Check each one's JSON and schema before using it."
            )
    elif open_ones := [criterion for criterion in used if not criterion.passed]:
        reasons, needed = _undecided(open_ones, incomplete, why)
        evidence = replace(evidence, needed=needed)
    else:
        result = "hold" if is_material else "promote"
        reasons = [f"{_words(criterion)}: within it." for criterion in used]
    unjudged = list(_unjudged_in_words(sample_of(seen), evidence, review, is_material and result != "reject"))
    comes_first = reviewed == "reject" or (is_material and result == "hold")
    reasons = unjudged + reasons if comes_first else reasons + unjudged
    if result == "hold" and (unmatched := count(sample_of(seen), "unmatched")):
        reasons.append(
            f"The primary gave no usable reply to {unmatched:,} requests, which therefore cannot count as agreeing."
        )
    return Verdict(arm, "gate", result, tuple(reasons), evidence)


def _evidence(seen: Requests, used: list[Criterion], marks: ReviewEvidence | None) -> GateEvidence:
    total, seen = sum(seen.values()), sample_of(seen)
    prose = sum(times for request, times in seen.items() if request.primary_prose)
    calling = [(request.primary_repeats, n) for request, n in seen.items() if not request.primary_prose]
    twice = {same: sum(n for repeats, n in calling if repeats is same) for same in (True, False)}
    self_agreement = twice[True] / sum(twice.values()) if any(twice.values()) else None
    unjudged = count(seen, "both_fail") + (0 if marks and marks.result == "promote" else count(seen, "prose"))
    evidence = GateEvidence(total, prose, tuple(map(_described, used)), self_agreement)
    return replace(evidence, unjudged=unjudged / max(sum(seen.values()), 1), review=marks)


def _unjudged_in_words(seen: Requests, evidence: GateEvidence, review: ProseReview, holds: bool) -> Iterator[str]:
    prose, both, marks = count(seen, "prose"), count(seen, "both_fail"), review.marks
    is_open = bool(prose) and not (marks and marks.result != "hold")
    if is_open or both:
        parts = [f"{prose:,} in prose that differs from the primary's"] * is_open
        parts += [f"{both:,} where both replies are damaged in the same way"] * bool(both)
        effect = ", which is too many to promote" * holds
        yield f"{percent(evidence.unjudged)} of the requests are not judged{effect}: {', and '.join(parts)}."
    if marks and marks.better + marks.worse + marks.same and (prose or marks.result == "reject"):
        tally = f"better on {marks.better:,}, worse on {marks.worse:,} and the same on {marks.same:,}"
        ending = {"promote": "that passes", "reject": "that is worse than the primary"}.get(marks.result)
        left = f"{counted(marks.unmarked, 'pair')} still to mark" if marks.unmarked else "that does not decide it"
        if ending or marks.better + marks.worse or not marks.unmarked:
            yield f"In review its prose is {tally}: {ending or left}."
    if is_open and holds:
        yield review.how


def _causes_in_words(causes: Mapping[str, Cause]) -> str:
    if not (ranked := sorted(causes.items(), key=lambda item: (-item[1].requests, item[0]))):
        return ""
    listed, (reason, (_, example)) = ", ".join(f"{cause.requests:,} {name}" for name, cause in ranked), ranked[0]
    if reason in NO_OUTAGE:
        return f"Causes: {listed}." + (f" For example: {brief(example, 300)}" if example else "")
    return f"Causes: {listed}. An outage or rate limiting is not a worse model."


def _undecided(open_ones: list[Criterion], incomplete: Criterion, causes: str) -> tuple[list[str], int | None]:
    """The reasons for a hold, and how many more requests would decide it."""
    needs = [(criterion, criterion.still_needed()) for criterion in open_ones]
    possible = [(criterion, more) for criterion, more in needs if more is not None]
    in_all = [ceil(more * (incomplete.total / c.total if c.total else 1)) + (not c.total) for c, more in possible]
    needed = max(in_all) if len(in_all) == len(needs) else None
    reasons = [f"About {needed:,} more requests like these would decide it."] if needed else []
    if not incomplete.total:
        return [f"No request of this stage has been judged yet. It takes {needed:,} clean ones to promote."], needed
    if incomplete.events > incomplete.limit * incomplete.total:
        reasons.append(f"Too many requests got no usable reply. {causes}".strip())
    reasons += [f"{_words(c)}: {'it cannot pass at this rate' if n is None else 'not yet proven'}." for c, n in needs]
    return reasons, needed


def _words(criterion: Criterion) -> str:
    rate = f" ({criterion.events / criterion.total:.2%})" if criterion.total else ""
    counted = f"{criterion.events:,} of {criterion.total:,}{rate}"
    own = criterion.primarys_own
    limit = f"{criterion.limit * 100:.3g}%" + (f", which allows for the primary's own {percent(own)}" if own else "")
    return f"{criterion.name.capitalize()} is {counted}, against a limit of {limit}"


def _described(c: Criterion) -> CriterionResult:
    e_pass, e_fail = exp(min(c.passing(1), 700)), exp(min(c.failing, 700))
    state: Literal["fails", "passes", "open"] = "fails" if c.failing >= FAIL_AT else "passes" if c.passed else "open"
    return CriterionResult(c.name, c.events, c.total, c.limit, state, e_pass, e_fail)
