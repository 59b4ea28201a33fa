"""A mixture Shiryaev-Roberts detector, fed one night at a time.

It weighs four hypotheses: every case got a little harder, or a lot harder; any trial may now fail at random; one case
broke. A vector of hypotheses holds the first three, then one entry for each case. All values are logarithms.
"""

from dataclasses import dataclass
from math import log

import numpy as np
from numpy.typing import NDArray

from pitbird.tasks_lib.model.settings import DriftSettings

Vector = NDArray[np.float64]

HARDER = np.array([0.5, 1.0])
EXTRA_FAILURE_RATE, BROKEN_CASE_RATE = 0.08, 0.9
SHARED_WEIGHTS, CASE_WEIGHT = np.log([0.3, 0.3, 0.2]), 0.2
LAG = 8  # the newest nights stay out of the baseline, or a slow decline would become normal
SUSPICIOUS = log(30)
RETEST_FACTOR = 3
CLEARING_NIGHTS = 7


@dataclass(frozen=True)
class Night:
    """Graded trials and failures for each case, and those of the night's retest."""

    trials: Vector
    failures: Vector
    retest: tuple[Vector, Vector] | None = None


@dataclass(frozen=True)
class Baseline:
    joined: NDArray[np.bool_]
    trials: Vector
    failures: Vector
    shrunk: Vector  # failure rates, pulled towards the suite's mean
    noise: float  # how much more whole nights vary than independent trials would

    def evidence(self, night: Night) -> Vector:
        n, x, noise = night.trials * self.joined, night.failures * self.joined, self.noise
        if night.retest:
            more = night.retest[0] * self.joined
            noise += (noise - 1) * float(more.sum() / (n.sum() or 1))
            n, x = n + more, x + night.retest[1] * self.joined
        odds = (self.trials - self.failures + 0.5) / (self.failures + 0.5)
        hypotheses = np.empty(3 + len(n))
        hypotheses[:2] = (HARDER * x.sum() - np.log1p(np.outer(np.expm1(HARDER), self.shrunk)) @ n) / noise
        extra = EXTRA_FAILURE_RATE
        hypotheses[2] = ((n.sum() - x.sum()) * log(1 - extra) + x @ np.log1p(extra * odds)) / noise
        hypotheses[3:] = (n - x) * log(1 - BROKEN_CASE_RATE) + x * np.log1p(BROKEN_CASE_RATE * odds)
        return hypotheses


def advance(ratios: Vector, evidence: Vector) -> Vector:
    return np.logaddexp(0, ratios) + evidence


def weighted(ratios: Vector, watched: NDArray[np.bool_]) -> Vector:
    each = log(CASE_WEIGHT / (int(watched.sum()) or 1))
    return np.concatenate([ratios[:3] + SHARED_WEIGHTS, np.where(watched, ratios[3:] + each, -np.inf)])


def score(ratios: Vector, watched: NDArray[np.bool_]) -> float:
    return float(np.logaddexp.reduce(weighted(ratios, watched)))


@dataclass
class Alarm:
    onset: int
    raised: int
    cleared: int | None = None


class Detector:
    def __init__(self, cases: int, nights: int, settings: DriftSettings) -> None:
        self.settings = settings
        self.nights: list[Night] = []
        self.evidence: list[Vector | None] = []  # None while warming up
        self.alarms: list[Alarm] = []
        self.baseline: Baseline | None = None
        self.score = -np.inf
        self._ratios = np.full(3 + cases, -np.inf)
        self._streak, self._since = np.zeros(3 + cases), np.zeros(3 + cases, dtype=int)
        # The nights that may become baseline; and for each case, running totals over the nights on which it was graded.
        self._kept: list[int] = []
        self._trials, self._failures = np.zeros((nights, cases)), np.zeros((nights, cases))
        self._totals = np.zeros((2, nights + 1, cases))
        self._seen, self._columns = np.zeros(cases, dtype=int), np.arange(cases)

    @property
    def alarm(self) -> Alarm | None:
        return self.alarms[-1] if self.alarms and self.alarms[-1].cleared is None else None

    @property
    def watched(self) -> NDArray[np.bool_]:
        """Cases that have a baseline, and were graded lately: one that was edited or removed drops out."""
        assert self.baseline
        return self.baseline.joined & (sum(night.trials for night in self.nights[-2:]) > 0)

    def wants_retest(self, night: Night) -> bool:
        """Whether this night, were it added, would leave a doubt that more trials could settle."""
        baseline = self.baseline
        if self.alarm or not baseline or not self.settings.retest or self.settings.method != "detector":
            return False
        if not night.failures.any():  # on a suite that never fails, the score grows with time alone
            return False
        return score(advance(self._ratios, baseline.evidence(night)), baseline.joined & (night.trials > 0)) > SUSPICIOUS

    def add(self, night: Night) -> None:
        self.nights.append(night)
        baseline, now = self.baseline, len(self.nights) - 1
        if not baseline or not (watched := self.watched).any():
            self.evidence.append(None)
            self.score = -np.inf
            self._ratios[:] = -np.inf
            if self.alarm:
                self.alarm.cleared = now
        else:
            evidence = baseline.evidence(night)
            self.evidence.append(evidence)
            self._ratios = advance(self._ratios, evidence)
            self._ratios[3:][~baseline.joined] = -np.inf
            self._since[self._streak <= 0] = now
            self._streak = np.maximum(self._streak, 0) + evidence
            self.score = score(self._ratios, watched)
            if self.alarm:
                self._try_to_clear(self.alarm, baseline, now)
                return
            if self.score > log(self.settings.alarm * (RETEST_FACTOR if night.retest else 1)):
                self._raise(now)
                return
        self._keep(now)
        self.baseline = self._estimate(LAG - 1)

    def _keep(self, index: int) -> None:
        night, row = self.nights[index], len(self._kept)
        self._kept.append(index)
        self._trials[row], self._failures[row] = night.trials, night.failures
        totals = self._totals[:, self._seen, self._columns] + (night.trials, night.failures)
        self._seen += night.trials > 0
        self._totals[:, self._seen, self._columns] = totals

    def _estimate(self, lag: int) -> Baseline | None:
        fewest = self.settings.baseline_nights
        joined = self._seen >= fewest
        if not joined.any():
            return None
        trials, failures = self._totals[:, np.maximum(self._seen - lag, fewest) * joined, self._columns]
        shrunk = (failures + (failures.sum() + 0.5) / (trials.sum() + 1)) / (trials + 1)
        nights = max(fewest, len(self._kept) - lag)
        n, x = self._trials[:nights], self._failures[:nights]
        variance = n @ (shrunk * (1 - shrunk) * joined)
        surprise = x @ joined.astype(float) - n @ (failures / np.maximum(trials, 1))
        noise = (12.5 + (surprise**2 / np.maximum(variance, 1e-12)).sum()) / (np.count_nonzero(variance) + 9)
        return Baseline(joined, trials, failures, shrunk, max(1.0, float(noise)))

    def _raise(self, now: int) -> None:
        """Raise an alarm. The baseline is frozen at the onset, so that bad nights never become the new normal."""
        onset = int(self._since[np.argmax(weighted(self._ratios, self.watched))])
        self.alarms.append(Alarm(onset, now))
        while len(self._kept) > self.settings.baseline_nights and self._kept[-1] >= onset:
            self._seen -= self.nights[self._kept.pop()].trials > 0
        self.baseline = self._estimate(0) or self.baseline

    def _try_to_clear(self, alarm: Alarm, baseline: Baseline, now: int) -> None:
        """Clear the alarm if none of the last seven nights looks bad. One good night amid bad ones must not end it."""
        ratios, watched = np.full_like(self._ratios, -np.inf), self.watched
        for night in self.nights[-CLEARING_NIGHTS:]:
            ratios = advance(ratios, baseline.evidence(night))
            if score(ratios, watched) >= SUSPICIOUS:
                return
        if now - alarm.raised >= CLEARING_NIGHTS - 1:
            alarm.cleared, self._ratios, self.score = now, ratios, score(ratios, watched)
            self._streak[:] = 0
