"""The routing table: which arm each kind of work should go to."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from pitbird.tasks_lib.mining import tags as kinds
from pitbird.tasks_lib.model import Record
from pitbird.tasks_lib.model.case import REBUILD

FEWEST_CASES = 5
STANDARD = (kinds.MECHANICAL, kinds.BUG_FIX, kinds.UNTESTED_FEATURE, kinds.SENSITIVE, kinds.LONG_CONTEXT)


class CaseResult(NamedTuple):
    """One arm's trials of one case."""

    case_id: str
    tags: Sequence[str]
    planned: int
    passed: int
    ungraded: int = 0
    cost: float | None = None


class Standing(Record, frozen=True, omit_defaults=False):
    arm: str
    passed: int
    planned: int
    wins: int
    losses: int
    cost_per_pass: float | None
    passing: bool


class Route(Record, frozen=True, omit_defaults=False):
    tag: str
    arm: str
    cases: int
    review: bool
    why: str
    evidence: tuple[Standing, ...]


def routing_table(
    entries: Mapping[str, Sequence[CaseResult]], baseline: str, promoted: Collection[str], mined: bool
) -> list[Route]:
    tried = [{entry.case_id for entry in entries[arm]} for arm in entries if arm == baseline or arm in promoted]
    shared = set.intersection(*tried) if tried else set()  # arms that stopped early have tried different cases
    entries = {arm: [entry for entry in entries[arm] if entry.case_id in shared] for arm in entries}
    found = {tag for entry in entries.get(baseline, ()) for tag in entry.tags}
    tags = [*(STANDARD if mined else ()), *sorted(found - set(STANDARD if mined else ()))]
    arms = sorted(entries, key=lambda arm: (arm != baseline, arm))  # the baseline first, so that it wins every tie

    def strength(cases: Collection[str] | None) -> dict[str, float]:
        among = {
            arm: [e for e in entries[arm] if _is_of(e, None) and (cases is None or e.case_id in cases)] for arm in arms
        }
        return {arm: sum(_rate(entry, arm == baseline) for entry in among[arm]) for arm in arms}

    real = {arm: {entry.case_id: entry for entry in entries[arm] if _is_of(entry, None)} for arm in arms}
    level = {arm for arm in promoted if arm in real and _standing(arm, real[arm], real[baseline], False, True).passing}
    table = []
    for tag in tags:
        subset = {arm: {entry.case_id: entry for entry in entries[arm] if _is_of(entry, tag)} for arm in arms}
        trusted = level if REBUILD in found and tag != REBUILD else promoted  # rebuild cases may have won the verdict
        standings = tuple(_standing(a, subset[a], subset[baseline], a == baseline, a in trusted) for a in arms)
        cases = len(subset.get(baseline, ()))
        if cases < FEWEST_CASES:
            more = f"`pitbird mine REPO --out DIR --tag {tag} --count 10`" if tag in kinds.TAGS else "writing them"
            arm, why = baseline, f"under {FEWEST_CASES} cases, so it stays; add some by {more}"
        else:
            passing = [standing for standing in standings if standing.passing]
            arm, why = _choose(tag, passing, strength(subset[baseline] if tag == kinds.LONG_CONTEXT else None))
        table.append(Route(tag, arm, cases, tag == kinds.SENSITIVE, why, standings))
    return table


def _is_of(entry: CaseResult, tag: str | None) -> bool:
    """Whether it counts for this tag or, given none, over the suite. A rebuild case counts for its own tag alone."""
    return tag == REBUILD if REBUILD in entry.tags else tag is None or tag in entry.tags


def _rate(entry: CaseResult, is_baseline: bool) -> float:
    """A baseline trial with no reply counts as a pass, so that its outage is never a candidate's win."""
    return (entry.passed + entry.ungraded * is_baseline) / entry.planned


def _standing(
    arm: str, ours: Mapping[str, CaseResult], theirs: Mapping[str, CaseResult], is_baseline: bool, promoted: bool
) -> Standing:
    gaps = [_rate(ours[case], False) - _rate(theirs[case], True) for case in ours if not is_baseline]
    wins, losses = sum(gap > 0 for gap in gaps), sum(gap < 0 for gap in gaps)
    priced = [entry for entry in ours.values() if entry.cost is not None]
    paid_passes = sum(entry.passed for entry in priced)
    known = paid_passes and len(priced) >= 0.8 * len(ours)  # one timeout must not unprice an arm
    passed, planned = sum(entry.passed for entry in ours.values()), sum(entry.planned for entry in ours.values())
    cost_per_pass = sum(entry.cost or 0 for entry in priced) / paid_passes if known else None
    return Standing(arm, passed, planned, wins, losses, cost_per_pass, is_baseline or (promoted and losses <= wins))


def _choose(tag: str, passing: list[Standing], strength: Mapping[str, float]) -> tuple[str, str]:
    baseline = passing[0]
    if len(passing) == 1:
        return baseline.arm, "no candidate is both promoted and level with the baseline on these cases"
    if tag in (kinds.UNTESTED_FEATURE, kinds.SENSITIVE, kinds.LONG_CONTEXT):
        where = "on these cases" if tag == kinds.LONG_CONTEXT else "over the whole suite"
        return max(passing, key=lambda standing: strength[standing.arm]).arm, f"the strongest passing arm {where}"
    priced = [standing for standing in passing if standing.cost_per_pass is not None]
    if not priced or (baseline not in priced and baseline.passed):
        return baseline.arm, "no cost per pass is known to compare; give each arm a price"
    cheapest = min(priced, key=lambda standing: standing.cost_per_pass or 0)
    return cheapest.arm, "the cheapest passing arm by cost per pass"
