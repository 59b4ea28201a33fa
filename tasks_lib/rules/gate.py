"""The gate: may an endpoint take the primary's requests? Its evidence is valid however often it is read."""

import dataclasses
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from math import ceil, exp, inf, log
from typing import Literal, NamedTuple

from msgspec.structs import replace

from pitbird.tasks_lib.model import Reason, Result, Verdict
from pitbird.tasks_lib.model.evidence import CriterionResult, GateEvidence
from pitbird.tasks_lib.model.settings import GateSettings

PASS_AT, FAIL_AT = log(20), log(60)
BETTER = ((0.0, 0.4), (0.25, 0.2), (0.5, 0.2), (0.75, 0.2))  # multiples of the limit, and their weights
WORSE = ((1.5, 0.25), (2.0, 0.25), (4.0, 0.25), (10.0, 0.25))
WEIGHTS = (0.05, 0.1, 0.2, 0.4, 0.8)

Kind = Literal["agree", "disagree", "silent", "incomplete", "prose", "served", "unmatched", "skipped"]
BY_OUTCOME: dict[str, Kind] = {"pass": "agree", "soft_fail": "disagree", "unchecked": "prose", "skipped": "skipped"}
BY_REASON: dict[str, Kind] = {
    Reason.SILENT_FALLBACK: "silent",
    Reason.NOT_COMPARED: "served",
    Reason.NO_REFERENCE: "unmatched",
}


class GateArms(NamedTuple):
    candidate: str
    primary: str
    second_opinion: str | None


class RequestResult(NamedTuple):
    """One request. `served` was answered but not compared; `unmatched` has no primary reply to compare with."""

    kind: Kind
    primary_repeats: bool | None = None  # whether a second call of the primary did the same as the first
    primary_prose: bool = False


def kind_of(outcome: str, reason: str | None) -> Kind:
    return BY_REASON.get(reason or "") or BY_OUTCOME.get(outcome, "incomplete")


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
    relative: bool = False  # to how often the primary disagrees with itself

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


def _against_itself(seen: Mapping[RequestResult, int], plain: Criterion) -> Criterion:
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

    def log_evidence(gaps: Counter[float], scale: float, times: float = 1) -> float:
        sums = (sum(n * log(1 + weight * gap * scale) for gap, n in gaps.items()) for weight in WEIGHTS)
        return _mix((times * total, 1 / len(WEIGHTS)) for total in sums)

    passing = partial(log_evidence, for_passing, 1 / share)
    return dataclasses.replace(plain, passing=passing, failing=log_evidence(for_failing, -1), relative=True)


def criteria(seen: Mapping[RequestResult, int], settings: GateSettings) -> tuple[Criterion, Criterion, Criterion]:
    count = Counter[str]()
    for request, times in seen.items():
        count[request.kind] += times
    total, unknown = count.total(), count["incomplete"] + count["unmatched"] + count["skipped"]
    compared = total - count["prose"] - count["served"]
    disagreed = count["disagree"] + count["silent"]
    disagreement = _absolute("disagreement", settings.disagreement, disagreed, unknown, compared)
    if any(request.primary_repeats is False and times for request, times in seen.items()):
        disagreement = _against_itself(seen, disagreement)
    silent = _absolute("silent fallback", settings.silent_fallback, count["silent"], 0, total - count["skipped"])
    incomplete = _absolute("incomplete", settings.incomplete, count["incomplete"], count["skipped"], total)
    return disagreement, silent, incomplete


def gate(
    arm: str, seen: Mapping[RequestResult, int], settings: GateSettings, live: bool = False, causes: str = ""
) -> Verdict:
    """Judge the requests. `causes` says in words why some are incomplete.

    `live` is for traffic with no injected faults, which cannot certify silent fallback.
    """
    disagreement, silent, incomplete = criteria(seen, settings)
    used = [disagreement, incomplete] if live else [disagreement, silent, incomplete]
    total = incomplete.total
    prose = sum(times for request, times in seen.items() if request.primary_prose)
    calling = [(request.primary_repeats, n) for request, n in seen.items() if not request.primary_prose]
    twice = {same: sum(n for repeats, n in calling if repeats is same) for same in (True, False)}
    self_agreement = twice[True] / sum(twice.values()) if any(twice.values()) else None
    evidence = GateEvidence(total, prose, tuple(map(_described, used)), self_agreement)
    result: Result = "hold"
    if failed := [criterion for criterion in (silent, disagreement) if criterion.failing >= FAIL_AT]:
        result, reasons = "reject", [f"{_words(criterion)}: over it." for criterion in failed]
        if silent in failed:
            reasons.append(
                "The client acted on replies that were damaged. Check each tool call's JSON and schema before using it."
            )
    elif prose * 2 > total:
        answered = f"The primary answered {prose} of {total} requests in prose"
        reasons = [f"{answered}, which cannot be compared. Use `pitbird run` with checks."]
    elif all(criterion.passed for criterion in used):
        result, reasons = "promote", [f"{_words(criterion)}: within it." for criterion in used]
    else:
        reasons, needed = _undecided([criterion for criterion in used if not criterion.passed], incomplete, causes)
        evidence = replace(evidence, needed=needed)
    if result == "hold" and (unmatched := sum(times for request, times in seen.items() if request.kind == "unmatched")):
        reasons.append(
            f"The primary gave no usable reply to {unmatched:,} requests, which therefore cannot count as agreeing."
        )
    if twice[False]:
        allowed = "and the limit on disagreement allows for that"
        reasons.append(f"The primary agrees with itself {self_agreement:.0%} of the time, {allowed}.")
    return Verdict(arm, "gate", result, tuple(reasons), evidence)


def _undecided(open_ones: list[Criterion], incomplete: Criterion, causes: str) -> tuple[list[str], int | None]:
    """The reasons for a hold, and how many more requests would decide it."""
    needs = [(criterion, criterion.still_needed()) for criterion in open_ones]
    possible = [(criterion, more) for criterion, more in needs if more is not None]
    in_all = [ceil(more * (incomplete.total / c.total if c.total else 1)) + (not c.total) for c, more in possible]
    needed = max(in_all) if len(in_all) == len(needs) else None
    reasons = [f"About {needed:,} more requests like these would decide it."] if needed else []
    if not incomplete.total:
        return [f"No request has been seen yet. It takes {needed:,} clean ones to promote."], needed
    if incomplete.events > incomplete.limit * incomplete.total:
        reasons.append(
            f"Too many requests got no usable reply ({causes}). An outage or rate limiting is not a worse model."
        )
    reasons += [f"{_words(c)}: {'it cannot pass at this rate' if n is None else 'not yet proven'}." for c, n in needs]
    return reasons, needed


def _words(criterion: Criterion) -> str:
    rate = f" ({criterion.events / criterion.total:.2%})" if criterion.total else ""
    counted = f"{criterion.events:,} of {criterion.total:,}{rate}"
    limit = f"{criterion.limit * 100:g}%" + " beyond the primary's own" * criterion.relative
    return f"{criterion.name.capitalize()} is {counted}, against a limit of {limit}"


def _described(c: Criterion) -> CriterionResult:
    e_pass, e_fail = exp(min(c.passing(1), 700)), exp(min(c.failing, 700))
    state: Literal["fails", "passes", "open"] = "fails" if c.failing >= FAIL_AT else "passes" if c.passed else "open"
    return CriterionResult(c.name, c.events, c.total, c.limit, state, e_pass, e_fail)
