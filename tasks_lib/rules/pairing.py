"""The statistics of a comparison: a candidate and its baseline on the same cases."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from math import sqrt
from statistics import NormalDist, fmean, median
from typing import NamedTuple

from pitbird.tasks_lib.model import FAILED, Reason
from pitbird.tasks_lib.system.figures import rounded_up

EPSILON = 1e-9
USUAL_CHANCE, MOST_CASES = 0.8, 1_000_000

Slot = tuple[str, int]  # a case's id and a repeat


class Row(NamedTuple):
    """One trial. `cost` is what its reply cost, in this run or in the one that it was reused from."""

    outcome: str
    reason: str = ""
    cost: float | None = None
    seconds: float | None = None
    strayed: bool = False


UNNEEDED = Row("skipped", Reason.STOPPED_EARLY)


class Trials(NamedTuple):
    """One arm's checked trials. Those that are absent were not needed."""

    name: str
    rows: Mapping[Slot, Row]


class Side:
    """Some of an arm's trials, counted by case."""

    def __init__(self, trials: Trials, slots: Iterable[Slot]) -> None:
        self.name = trials.name
        rows = [(slot[0], trials.rows.get(slot, UNNEEDED)) for slot in slots]
        self.planned = Counter(case for case, _ in rows)
        self.passed = Counter(case for case, row in rows if row.outcome == "pass")
        self.failed = Counter(case for case, row in rows if row.outcome in FAILED)
        self.missing = Counter(row.reason for _, row in rows if row.outcome != "pass" and row.outcome not in FAILED)
        self.hard: defaultdict[str, set[str]] = defaultdict(set)
        for case, row in rows:
            if row.outcome == "hard_fail":
                self.hard[row.reason].add(case)
        self.strayed = {case for case, row in rows if row.strayed}
        self.total, self._rows = len(rows), rows

    @cached_property
    def graded(self) -> Counter[str]:
        return self.passed + self.failed

    @property
    def rate(self) -> float:
        return self.passed.total() / self.total if self.total else 0.0

    @cached_property
    def cost(self) -> float | None:
        """What a trial with a reply costs on average. One timeout does not make it unknown, but many do."""
        costs = [row.cost for _, row in self._rows if row.seconds is not None]
        known = [cost for cost in costs if cost is not None]
        return fmean(known) if known and len(known) >= 0.8 * len(costs) else None

    @cached_property
    def latency(self) -> float | None:
        times = [row.seconds for _, row in self._rows if row.seconds is not None]
        return median(times) if times else None


class Differences:
    """The candidate's pass rate less the baseline's, on each case."""

    def __init__(self, values: Sequence[float], our_rates: Sequence[float]) -> None:
        self.count, self.mean, self.our_rate = len(values), fmean(values or [0]), fmean(our_rates or [0])
        # One imaginary win and one loss make the bounds hold on small and lopsided suites.
        self._padded = len(values) + 2
        self._centre = sum(values) / self._padded
        self.spread = sqrt((sum(d * d for d in values) + 2 - self._padded * self._centre**2) / (self._padded - 1))

    def bounds(self, error_rate: float) -> tuple[float, float]:
        """The lower and the upper bound on the true difference. Each is wrong this often."""
        from scipy.special import stdtrit

        if self.count < 2:
            return -1.0, 1.0
        half = float(stdtrit(self.count - 1, 1 - error_rate)) * self.spread / sqrt(self._padded)
        return max(self._centre - half, -1.0), min(self._centre + half, 1.0)


class Pairing:
    """A trial with no reply, on either side, counts against promotion (`cautious`) and never to reject (`seen`)."""

    def __init__(self, ours: Side, theirs: Side) -> None:
        self.ours, self.theirs, planned = ours, theirs, ours.planned
        passed, failed, graded = ours.passed, theirs.failed, (ours.graded, theirs.graded)
        at_worst = [(passed[c] + failed[c]) / n - 1 for c, n in planned.items()]
        self.cautious = Differences(at_worst, [passed[c] / n for c, n in planned.items()])
        rates = {c: passed[c] / graded[0][c] for c in planned if c in graded[0] and c in graded[1]}
        self.by_case = {c: rate + failed[c] / graded[1][c] - 1 for c, rate in rates.items()}
        self.seen = Differences(list(self.by_case.values()), list(rates.values()))
        self.wins, self.losses = self.flips(self.by_case)

    def flips(self, cases: Iterable[str]) -> tuple[int, int]:
        """How many of these cases the candidate wins, and how many it loses."""
        differences = [self.by_case.get(case, 0.0) for case in cases]
        return sum(d > EPSILON for d in differences), sum(d < -EPSILON for d in differences)

    @property
    def baseline_failure_rate(self) -> float:
        return self.theirs.failed.total() / (self.theirs.graded.total() or 1)


class Limits(NamedTuple):
    """The losses that a comparison allows, as shares of the cases."""

    tolerance: float
    worst_case: float


def sign_test(more: int, fewer: int) -> float:
    """The chance that a fair coin gives at least `more` heads in `more + fewer` throws."""
    from scipy.special import bdtrc

    return float(bdtrc(more - 1, more + fewer, 0.5)) if more else 1.0


def worse_tags(pairing: Pairing, tags: Mapping[str, Sequence[str]], error_rate: float) -> list[str]:
    """The tags on which the candidate is surely worse, by sign tests with Holm's correction."""
    flips = {tag: pairing.flips(cases) for tag, cases in tags.items()}
    chances = sorted((sign_test(losses, wins), tag) for tag, (wins, losses) in flips.items() if losses > wins)
    found: list[str] = []
    for chance, tag in chances:
        if chance * (len(tags) - len(found)) > error_rate:
            break
        found.append(tag)
    return found


def cases_to_decide(differences: Differences, limits: Limits, error_rate: float, fewest: int) -> tuple[int, float]:
    """How many more cases would probably decide a hold, and the chance that they do.

    The chance allows for how unsure today's estimate is. It has a ceiling, since a true loss between half the tolerance
    and all of it is held at any size.
    """
    normal, count, mean, (tolerance, worst_case) = NormalDist(), differences.count, differences.mean, limits
    reach = normal.inv_cdf(1 - error_rate) * differences.spread

    def chance(total: int) -> float:
        later = NormalDist(mean, differences.spread * sqrt(1 / count - 1 / total))
        half = reach / sqrt(total)
        return 1 - later.cdf(max(-tolerance / 2, half - worst_case)) + later.cdf(min(-tolerance, -tolerance / 2 - half))

    goal, total = min(USUAL_CHANCE, 0.9 * chance(count + MOST_CASES)), max(count + 5, fewest)
    while chance(total) < goal and total < count + MOST_CASES:
        total += 1 + total // 50
    more = int(rounded_up(total - count))
    return more, chance(count + more)
