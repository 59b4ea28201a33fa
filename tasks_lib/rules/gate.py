"""The gate: may an endpoint take the primary's requests? Its evidence is valid however often it is read."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from math import ceil, exp, inf, log
from typing import Literal, NamedTuple

from pitbird.tasks_lib.records import Json, Result, Verdict
from pitbird.tasks_lib.settings import GateSettings

PASS_AT, FAIL_AT = log(20), log(60)
BETTER = ((0.0, 0.4), (0.25, 0.2), (0.5, 0.2), (0.75, 0.2))  # multiples of the limit, and their weights
WORSE = ((1.5, 0.25), (2.0, 0.25), (4.0, 0.25), (10.0, 0.25))
STAKES = (0.05, 0.1, 0.2, 0.4, 0.8)

Kind = Literal["agree", "disagree", "silent", "incomplete", "prose", "served", "unmatched", "skipped"]


class Seen(NamedTuple):
    """One request. `served` was answered but not compared; `unmatched` has no primary reply to compare with."""

    kind: Kind
    primary_repeats: bool | None = None  # whether a second call of the primary did the same as the first
    primary_prose: bool = False


def kind_of(outcome: str, reason: str | None) -> Kind:
    by_reason: dict[str | None, Kind] = {
        "silent_fallback": "silent",
        "not_compared": "served",
        "no_reference": "unmatched",
    }
    by_outcome: dict[str, Kind] = {"pass": "agree", "soft_fail": "disagree", "unchecked": "prose", "skipped": "skipped"}
    return by_reason.get(reason) or by_outcome.get(outcome, "incomplete")


def _mix(terms: Iterable[tuple[float, float]]) -> float:
    logs = [value + log(weight) for value, weight in terms]
    top = max(logs)
    return top + log(sum(exp(value - top) for value in logs)) if top > -inf else top


def _likelihood(events: float, total: float, limit: float, mixture: Iterable[tuple[float, float]]) -> float:
    def ratio(rate: float) -> float:
        hits = (events * log(rate / limit) if rate else -inf) if events else 0.0
        return hits + (total - events) * log((1 - rate) / (1 - limit))

    return _mix((ratio(min(multiple * limit, (9 + limit) / 10)), weight) for multiple, weight in mixture)


@dataclass(frozen=True)
class Criterion:
    """What is not known counts against passing, and never towards failing."""

    name: str
    limit: float
    events: int
    total: int
    passing: Callable[[float], float]  # log evidence of being within the limit, were there this many times the data
    failing: float

    @property
    def passed(self) -> bool:
        return self.passing(1) >= PASS_AT

    def still_needed(self) -> int | None:
        """Further requests of this kind, if they go as these did; None if no number would do."""
        if not self.total:
            return Criterion(
                self.name, self.limit, 0, 1, lambda k: _likelihood(0, k, self.limit, BETTER), 0
            ).still_needed()
        low, high = 1.0, 1e5
        if self.passing(high) < PASS_AT:
            return None
        while (high - low) * self.total > 0.01:
            middle = (low + high) / 2
            low, high = (low, middle) if self.passing(middle) >= PASS_AT else (middle, high)
        return ceil(low * self.total) - self.total


def _absolute(name: str, limit: float, sure: int, doubtful: int, total: int) -> Criterion:
    events = sure + doubtful
    failing = _likelihood(sure, total - doubtful, limit, WORSE)
    return Criterion(name, limit, events, total, lambda k: _likelihood(events * k, total * k, limit, BETTER), failing)


def _against_itself(seen: Mapping[Seen, int], plain: Criterion) -> Criterion:
    """Agreement as a share of the primary's agreement with itself."""
    share = 1 - plain.limit
    for_passing, for_failing = Counter[float](), Counter[float]()
    for (kind, repeats, _), count in seen.items():
        if kind == "served" or (kind == "prose" and repeats is not False):
            continue
        # Where only the primary's second call left prose for a tool, that lapse offsets one of the candidate's.
        gap = share if kind == "prose" else (kind == "agree") - share * (repeats is not False)
        for_passing[gap] += count
        if kind in ("agree", "disagree", "silent", "prose"):
            for_failing[gap] += count

    def wealth(gaps: Counter[float], scale: float, times: float = 1) -> float:
        return _mix(
            (times * sum(n * log(1 + stake * gap * scale) for gap, n in gaps.items()), 1 / len(STAKES))
            for stake in STAKES
        )

    return Criterion(
        plain.name,
        plain.limit,
        plain.events,
        plain.total,
        lambda k: wealth(for_passing, 1 / share, k),
        wealth(for_failing, -1),
    )


def criteria(seen: Mapping[Seen, int], settings: GateSettings) -> tuple[Criterion, Criterion, Criterion]:
    count = Counter[str]()
    for request, times in seen.items():
        count[request.kind] += times
    total, unknown = count.total(), count["incomplete"] + count["unmatched"] + count["skipped"]
    compared = total - count["prose"] - count["served"]
    disagreement = _absolute(
        "disagreement", settings.disagreement, count["disagree"] + count["silent"], unknown, compared
    )
    if any(request.primary_repeats is False and times for request, times in seen.items()):
        disagreement = _against_itself(seen, disagreement)
    silent = _absolute("silent fallback", settings.silent_fallback, count["silent"], 0, total - count["skipped"])
    return (
        disagreement,
        silent,
        _absolute("incomplete", settings.incomplete, count["incomplete"], count["skipped"], total),
    )


def gate(arm: str, seen: Mapping[Seen, int], settings: GateSettings, live: bool = False, causes: str = "") -> Verdict:
    """`live` is for traffic with no injected faults, which cannot certify silent fallback.

    `causes` of incompleteness are quoted.
    """
    disagreement, silent, incomplete = criteria(seen, settings)
    used = [disagreement, incomplete] if live else [disagreement, silent, incomplete]
    total = incomplete.total
    prose = sum(times for request, times in seen.items() if request.primary_prose)
    twice = {
        repeats: sum(
            n for request, n in seen.items() if request.primary_repeats is repeats and not request.primary_prose
        )
        for repeats in (True, False)
    }
    evidence: Json = {"requests": total, "prose": prose, "criteria": [_described(criterion) for criterion in used]}
    evidence["self_agreement"] = twice[True] / sum(twice.values()) if any(twice.values()) else None
    result: Result = "hold"
    if failed := [criterion for criterion in (silent, disagreement) if criterion.failing >= FAIL_AT]:
        result, reasons = "reject", [f"{_words(criterion)}: surely over it." for criterion in failed]
        if silent in failed:
            reasons.append(
                "The client acted on replies that were damaged. Check each tool call's JSON and schema before using it."
            )
    elif prose * 2 > total:
        reasons = [
            f"The primary answered {prose} of {total} requests in prose, which cannot be compared. "
            "Use `pitbird run` with checks."
        ]
    elif all(criterion.passed for criterion in used):
        result, reasons = "promote", [f"{_words(criterion)}: surely within it." for criterion in used]
    else:
        reasons = _held([criterion for criterion in used if not criterion.passed], incomplete, causes, evidence)
    if result == "hold" and (unmatched := sum(times for request, times in seen.items() if request.kind == "unmatched")):
        reasons.append(
            f"The primary gave no usable reply to {unmatched:,} requests, which therefore cannot count as agreeing."
        )
    if twice[False]:
        reasons.append(
            f"The primary agrees with itself {evidence['self_agreement']:.0%} of the time, and the limit on "
            "disagreement allows for that."
        )
    return Verdict(arm, "gate", result, tuple(reasons), evidence)


def _held(open_ones: list[Criterion], incomplete: Criterion, causes: str, evidence: Json) -> list[str]:
    needs = [(criterion, criterion.still_needed()) for criterion in open_ones]
    in_all = [
        ceil(more * (incomplete.total / c.total if c.total else 1)) + (not c.total)
        for c, more in needs
        if more is not None
    ]
    evidence["needed"] = max(in_all) if len(in_all) == len(needs) else None
    reasons = [f"About {evidence['needed']:,} more requests like these would decide it."] if evidence["needed"] else []
    if not incomplete.total:
        return [f"No request has been seen yet. It takes {evidence['needed']:,} clean ones to promote."]
    if incomplete.events > incomplete.limit * incomplete.total:
        reasons.append(
            f"Too many requests got no usable reply ({causes}). An outage or rate limiting is not a worse model."
        )
    return reasons + [
        f"{_words(c)}: {'not yet proven' if more is not None else 'it cannot pass at this rate'}." for c, more in needs
    ]


def _words(criterion: Criterion) -> str:
    rate = f" ({criterion.events / criterion.total:.2%})" if criterion.total else ""
    return (
        f"{criterion.name.capitalize()} is {criterion.events:,} of {criterion.total:,}{rate}, against a limit "
        f"of {criterion.limit * 100:g}%"
    )


def _described(criterion: Criterion) -> Json:
    state = "fails" if criterion.failing >= FAIL_AT else "passes" if criterion.passed else "open"
    about = {
        "name": criterion.name,
        "events": criterion.events,
        "requests": criterion.total,
        "limit": criterion.limit,
        "state": state,
    }
    return about | {"e_pass": exp(min(criterion.passing(1), 700)), "e_fail": exp(min(criterion.failing, 700))}
