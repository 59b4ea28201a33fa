"""The gate's limits on rates of bad requests. Their evidence is valid however often it is read."""

import dataclasses
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from math import ceil, exp, inf, log
from typing import Literal, NamedTuple

from pitbird.tasks_lib.model import Reason
from pitbird.tasks_lib.model.settings import GateSettings

PASS_AT, FAIL_AT = log(20), log(60)
BETTER = ((0.0, 0.4), (0.25, 0.2), (0.5, 0.2), (0.75, 0.2))  # multiples of the limit, and their weights
WORSE = ((1.5, 0.25), (2.0, 0.25), (4.0, 0.25), (10.0, 0.25))
WEIGHTS = (0.05, 0.1, 0.2, 0.4, 0.8)

Kind = Literal[
    "agree",
    "disagree",
    "silent",  # damaged, and acted on
    "damaged",  # and turned down, where the primary's reply was not
    "incomplete",
    "prose",
    "same_prose",
    "both_fail",
    "served",  # and not compared
    "unmatched",  # the primary gave no reply to compare with
    "skipped",
]
BY_OUTCOME: dict[str, Kind] = {
    "pass": "agree",
    "soft_fail": "disagree",
    "hard_fail": "damaged",
    "unchecked": "prose",
    "skipped": "skipped",
}
BY_REASON: dict[str, Kind] = {
    Reason.SILENT_FALLBACK: "silent",
    Reason.SAME_PROSE: "same_prose",
    Reason.BOTH_FAIL: "both_fail",
    Reason.NOT_COMPARED: "served",
    Reason.NO_REFERENCE: "unmatched",
}
SOUND_PROSE = ("prose", "same_prose")
DIFFERENT = ("disagree", "silent", "damaged")
UNKNOWN = ("incomplete", "unmatched", "skipped")


class RequestResult(NamedTuple):
    kind: Kind
    primary_repeats: bool | None = None  # whether a second call of the primary did the same as the first
    primary_prose: bool | None = False  # None if the primary gave no usable reply
    sampled: bool = True  # the proxy records every failure, and compares only a sample


Requests = Mapping[RequestResult, int]


def kind_of(outcome: str, reason: str | None) -> Kind:
    return BY_REASON.get(reason or "") or BY_OUTCOME.get(outcome, "incomplete")


def count(seen: Requests, *kinds: str) -> int:
    return sum(times for request, times in seen.items() if request.kind in kinds)


def sample_of(seen: Requests) -> Requests:
    """Those that were drawn to be compared. The others show only how many requests got a usable reply."""
    return {request: times for request, times in seen.items() if request.sampled and request.kind != "served"}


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
    """A limit on one rate. What is not known counts against passing, and never towards failing."""

    name: str
    limit: float
    events: int
    total: int
    passing: Callable[[float], float]  # log evidence of being within the limit, were there this many times the data
    failing: float
    primarys_own: float | None = None  # how often the primary disagrees with itself, which `limit` allows for

    @property
    def passed(self) -> bool:
        return self.passing(1) >= PASS_AT

    def still_needed(self) -> int | None:
        """Further requests of this kind, if they go as these did; None if no number would do."""
        if not self.total:
            return _absolute(self.name, self.limit, 0, 0, 1).still_needed()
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


def _disagreement(name: str, seen: Requests, limit: float) -> Criterion:
    """Once the primary is seen to disagree with itself, agreement is taken as a share of its own."""
    plain = _absolute(name, limit, count(seen, *DIFFERENT), count(seen, *UNKNOWN), sum(seen.values()))
    if not (lapses := sum(times for request, times in seen.items() if request.primary_repeats is False)):
        return plain
    share, own = 1 - limit, lapses / plain.total
    for_passing, for_failing = Counter[float](), Counter[float]()
    for (kind, repeats, *_), times in seen.items():
        gap = (kind == "agree" or kind in SOUND_PROSE) - share * (repeats is not False)
        for_passing[gap] += times
        for_failing[gap] += times * (kind not in UNKNOWN)

    def log_evidence(gaps: Counter[float], scale: float, times: float = 1) -> float:
        sums = (sum(n * log(1 + weight * gap * scale) for gap, n in gaps.items()) for weight in WEIGHTS)
        return _mix((times * total, 1 / len(WEIGHTS)) for total in sums)

    passing, failing = partial(log_evidence, for_passing, 1 / share), log_evidence(for_failing, -1)
    return dataclasses.replace(plain, limit=1 - share * (1 - own), passing=passing, failing=failing, primarys_own=own)


class Criteria(NamedTuple):
    disagreement: tuple[Criterion, ...]  # where the primary acts, where it writes prose, or one for each
    silent: Criterion
    incomplete: Criterion


def criteria(seen: Requests, settings: GateSettings) -> Criteria:
    """Prose has a criterion of its own, so that a lot of it hides no wrong action. A little counts only when bad."""
    compared = {request: times for request, times in sample_of(seen).items() if request.kind != "both_fail"}
    prose = {request: times for request, times in compared.items() if request.primary_prose}
    if sum(prose.values()) <= settings.max_unjudged * sum(compared.values()):
        parts = {"disagreement": {r: n for r, n in compared.items() if r.kind not in SOUND_PROSE}}
    elif any(request.primary_prose is False and times for request, times in compared.items()):
        parts = {"disagreement": {r: n for r, n in compared.items() if r not in prose}, "prose disagreement": prose}
    else:
        parts = {"prose disagreement": compared}
    total, skipped = sum(seen.values()), count(seen, "skipped")
    return Criteria(
        tuple(_disagreement(name, part, settings.disagreement) for name, part in parts.items()),
        _absolute("silent fallback", settings.silent_fallback, count(seen, "silent"), 0, total - skipped),
        _absolute("incomplete", settings.incomplete, count(seen, "incomplete", "damaged", "silent"), skipped, total),
    )
