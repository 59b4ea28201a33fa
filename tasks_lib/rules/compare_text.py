"""The sentences of a comparison's verdict."""

from collections.abc import Iterator

from pitbird.tasks_lib.model import Reason
from pitbird.tasks_lib.rules.comparison import Comparison
from pitbird.tasks_lib.rules.looks import TRIED_IN_A_TAG, Design, Look
from pitbird.tasks_lib.rules.pairing import EPSILON, UNNEEDED, Differences, Side
from pitbird.tasks_lib.system.figures import counted, dollars, duration, percent, some

SLIM_CHANCE, FAIR_CHANCE = 0.1, 0.5
LEFT_OUT_AS: dict[str, str] = {
    Reason.BROKEN_CASE: "that every arm fails, as does the reference",
    Reason.NOT_IN_RUN: "that the baseline's run has no reply to, being new, rewritten or untried",
}


def _points(share: float) -> str:
    number = f"{abs(share) * 100:.1f}".removesuffix(".0")
    return f"{number} point{'s' * (number != '1')}"


def _signed(share: float) -> str:
    return f"{_points(share)} {'worse' if share < 0 else 'better'}"


def _estimate(differences: Differences) -> str:
    mean = differences.mean
    size = f"{_points(mean)} {'below' if mean < 0 else 'above'}" if abs(mean) > EPSILON else "level with"
    rates = f"{percent(differences.our_rate)} against {percent(abs(differences.our_rate - mean))}"
    return f"It is {size} the baseline ({rates} of {counted(differences.count, 'case')})"


def _confidence(error_rate: float) -> str:
    return f"{100 * (1 - error_rate):.4g}% confidence"


def span(low: float, high: float, error_rate: float) -> str:
    return f"between {_signed(low)} and {_signed(high)}, with {_confidence(error_rate)} in each bound"


def _with_missing(found: Comparison) -> str:
    missing = found.sample.ours.missing.total() + found.sample.theirs.missing.total()
    return f" That counts {counted(missing, 'trial')} with no grade against it." if missing else ""


def good_enough(found: Comparison) -> Iterator[str]:
    cautious = found.sample.cautious
    if found.smoke:
        unseen = percent(round(1 - found.error_rate ** (1 / cautious.count), 2))
        yield (
            f"It passes every trial of {counted(cautious.count, 'case')}. This is a smoke test: it could still fail "
            f"up to {unseen} of such cases, with {_confidence(found.error_rate)}. "
            f"Use {found.settings.min_cases} or more."
        )
        return
    low = cautious.bounds(found.error_rate)[0]
    bound = f"at {'most' if low < 0 else 'least'} {_signed(low)}" if abs(low) > 0.0005 else "no worse"
    yield f"{_estimate(cautious)}, and {bound}, with {_confidence(found.error_rate)}.{_with_missing(found)}"


def surely_worse(found: Comparison) -> str:
    seen = found.sample.seen
    bound = f"at least {_signed(seen.bounds(found.error_rate)[1])}, with {_confidence(found.error_rate)}"
    return f"{_estimate(seen)}, and {bound}. The tolerance is {_points(found.limits.tolerance)}."


def unsure(found: Comparison) -> Iterator[str]:
    if (cautious := found.sample.cautious).count:
        low, high = cautious.bounds(found.error_rate)
        yield f"{_estimate(cautious)}, and {span(low, high, found.error_rate)}.{_with_missing(found)}"
    else:
        yield "Too few cases were tried to compare it with the baseline."


def format_alone(losses: int, of: int) -> str:
    differ = f"{losses:,} of the {counted(of, 'case')} that it loses differ from `expected` in format alone"
    return f"{differ}, such as letter case or punctuation. To accept that, use `target` in its place and regrade."


def cost_and_latency(ours: Side, theirs: Side) -> Iterator[str]:
    if ours.latency is None:
        return
    costs = [dollars(side.cost and 1000 * side.cost) for side in (ours, theirs)]
    if ours.cost is None and theirs.cost is None:
        cost = "Their costs are unknown."
    else:
        cost = f"The cost of 1,000 cases is {costs[0]} against {costs[1]}{_change(ours.cost, theirs.cost)}."
    yield f"{cost} The median latency is {duration(ours.latency)} against {duration(theirs.latency)}."


def _change(ours: float | None, theirs: float | None) -> str:
    if not ours or not theirs or abs(ours / theirs - 1) < 0.005:
        return ""
    ratio = ours / theirs
    return f" ({min(1 - ratio, 0.99):.0%} less)" if ratio < 1 else f" ({ratio - 1:,.0%} more)"


def more_cases(found: Comparison) -> Iterator[str]:
    (cases, usd, chance), (tolerance, worst_case) = found.needed, found.limits
    if found.smoke:
        aim = f"Under {found.settings.min_cases} cases this is a smoke test, which promotes only a faultless candidate."
    else:
        aim = f"Promotion needs it within {_points(tolerance / 2)}, and surely within {_points(worst_case)}."
    if chance is None or chance < SLIM_CHANCE:
        yield f"{aim} It is too near the tolerance of {_points(tolerance)} for more cases to decide."
        return
    cost = "at an unknown cost" if usd is None else f"for {dollars(usd)}"
    then = "Add them, and `pitbird resume --extend`." if chance >= FAIR_CHANCE else "More than that would add little."
    yield f"{aim} About {cases:,} more cases, {cost}, would decide it with a chance of {chance:.0%}. {then}"


def unseen(found: Comparison) -> str:
    cases, design = {case for case, _ in found.unseen}, found.design
    if gained := cases.intersection(case for case, _ in design.gained):
        return f"Promotion needs all of the suite's new cases, and {len(gained):,} of them are untried."
    tags = [tag for tag, members in design.tags.items() if not cases.isdisjoint(members[:TRIED_IN_A_TAG])]
    return f"Promotion needs evidence on each kind of work, and too few cases were tried of: {some(tags)}."


def unanswered(found: Comparison) -> str:
    ours, usual = found.unanswered, percent(found.everything.theirs.rate)
    passes = f"It passes {percent(ours.rate)} of {counted(len(ours.planned), 'case')} that cannot be compared"
    return f"{passes}, where the baseline passes {usual} of the rest. Run the baseline on them too."


def _progress(found: Comparison) -> str:
    planned = len(found.design.all)
    return f"{planned - len(found.look.untried):,} of its {planned:,} trials"


def cut_short(found: Comparison) -> Iterator[str]:
    if not found.early:
        return
    look, (cases, usd, _) = found.look, found.needed
    spent = any(arm.rows.get(slot, UNNEEDED).reason == Reason.BUDGET for arm in look.arms for slot in look.untried)
    cost = "have an unknown cost" if usd is None else f"would cost about {dollars(usd)}"
    rest = f"The rest, on {counted(cases, 'case')}, {cost}."
    if spent:
        yield f"The budget ran out after {_progress(found)}. {rest}"
    else:
        yield f"It was stopped after {_progress(found)}, which no longer decide it. {rest} Start a new run."


def stopped(found: Comparison) -> Iterator[str]:
    if found.early:
        yield f"That was clear after {_progress(found)}, and the rest were not bought."


def strays(side: Side) -> str:
    return f"On {counted(len(side.strayed), 'case')} it passes, but edits files that the reference does not"


def by_kind(look: Look, design: Design) -> Iterator[str]:
    def rates(is_rebuilt: bool, noun: str) -> str:
        slots = [slot for slot in look.tried if (slot[0] in design.rebuilt) == is_rebuilt]
        shares = " against ".join(percent(Side(arm, slots).rate) for arm in look.arms)
        return f"{shares} of {counted(len({case for case, _ in slots}), noun)}" if slots else f"no {noun}"

    if design.rebuilt and any(case not in design.rebuilt for case, _ in design.all):
        yield f"It passes {rates(False, 'real commit')}, and {rates(True, 'rebuild case')}."


def left_out(look: Look) -> Iterator[str]:
    for reason, kind in LEFT_OUT_AS.items():
        if cases := {case for (case, _), why in look.left_out.items() if why == reason}:
            yield f"Left out {counted(len(cases), 'case')} {kind}: {some(cases)}."
