"""What a drift verdict says beyond its result: what moved, what changed, and what the suite can see."""

from collections.abc import Sequence
from itertools import pairwise
from math import exp, log
from statistics import median

import numpy as np
from msgspec.structs import replace

from pitbird.tasks_lib.model.evidence import DriftEvidence, MovedCase, SetupChange
from pitbird.tasks_lib.rules.cause import blame
from pitbird.tasks_lib.rules.detector import Baseline, Night, Vector
from pitbird.tasks_lib.rules.series import WATCHED, DriftSeries

SHOWN_CASES = 5
NEAR_ONSET = 3
TOKEN_SHIFT = 0.25


def _totals(nights: Sequence[Night], retests: bool) -> tuple[Vector, Vector]:
    parts = [(night.trials, night.failures) for night in nights] + [n.retest for n in nights if retests and n.retest]
    return np.sum([part[0] for part in parts], axis=0), np.sum([part[1] for part in parts], axis=0)


def with_symptoms(evidence: DriftEvidence, series: DriftSeries, twin: DriftSeries | None, onset: int) -> DriftEvidence:
    """Add what is known of an alarm that began on the night `onset`."""
    from scipy.special import bdtrc

    alarm, settings = series.detector.alarm, series.settings
    (n0, x0), (n1, x1) = _totals(series.nights[:onset], False), _totals(series.nights[onset:], True)
    both = np.flatnonzero((n0 > 0) & (n1 > 0))
    before, after = 1 - x0 / np.maximum(n0, 1), 1 - x1 / np.maximum(n1, 1)
    chance = bdtrc(x1 - 1, n1.astype(int), (x0 + 0.5) / (n0 + 1))
    fell = (i for i in both if chance[i] < 0.1 / len(both) ** 0.5 and before[i] - after[i] > 0.1)
    moved = sorted(fell, key=lambda i: chance[i])
    was, now = (float(np.average(rate[both], weights=n1[both])) for rate in (before, after))
    raised = alarm.raised if alarm and settings.method == "detector" else onset + settings.recent_nights - 1
    cause, chances = "undecided", None
    if twin:
        pair = (twin, series) if series.configured else (series, twin)
        cause, chances = blame(*((one.days, one.columns, one.detector) for one in pair))
    return replace(
        evidence,
        onset=series.days[onset],
        raised=series.days[raised],
        baseline_pass_rate=was,
        pass_rate=now,
        moved=tuple(MovedCase(series.columns[i], float(before[i]), float(after[i])) for i in moved),
        changes=tuple(_changes(series, onset, raised)),
        cause=cause,
        chances=chances,
    )


def _first_few(cases: list[str]) -> str:
    more = len(cases) - SHOWN_CASES
    return ", ".join(cases[:SHOWN_CASES]) + f" and {more:,} more, which --json lists" * (more > 0)


def describe_symptoms(evidence: DriftEvidence) -> list[str]:
    rates = f"{evidence.pass_rate:.0%} of trials, against {evidence.baseline_pass_rate:.0%} before"
    moved = _first_few([f"{case.case_id} ({case.before:.0%} to {case.after:.0%})" for case in evidence.moved or ()])
    odds = ", ".join(f"{cause} {share:.0%}" for cause, share in (evidence.chances or {}).items())
    suspects = "; ".join(f"{c.what} {c.before} to {c.after} on {c.day}" for c in evidence.changes or ())
    changed = f"Changed around then (suspects, not proof): {suspects}."
    return [
        f"Since {evidence.onset} it passes {rates}.",
        f"Cases that moved: {moved}." if moved else "The loss is spread over the cases; none stands out.",
        *([f"Cause: {evidence.cause} (chances: {odds})."] if odds else []),
        changed if suspects else "Nothing that is recorded changed around then.",
    ]


def all_changes(series: DriftSeries) -> list[tuple[int, SetupChange]]:
    """Each change, with its night's index. A fact that was not recorded, as in imported nights, is no change."""
    found = []
    for key, what in WATCHED.items():
        known = [(at, value) for at, facts in enumerate(series.facts) if (value := getattr(facts, key))]
        short = slice(8 if key.endswith("_hash") else None)
        for (_, old), (at, new) in pairwise(known):
            if old != new:
                found.append((at, SetupChange(what, old[short], new[short], series.days[at])))
    return found


def _changes(series: DriftSeries, onset: int, raised: int) -> list[SetupChange]:
    last = max(raised, onset + NEAR_ONSET)
    changes = [change for at, change in all_changes(series) if onset - NEAR_ONSET <= at <= last]
    spans = series.facts[max(onset - 14, 0) : onset], series.facts[onset:]
    before, after = ([night.tokens for night in facts if night.tokens] for facts in spans)
    if before and after and abs(median(after) / median(before) - 1) > TOKEN_SHIFT:
        changes.append(SetupChange("tokens per trial", round(median(before)), round(median(after)), series.days[onset]))
    return changes


def with_sensitivity(evidence: DriftEvidence, series: DriftSeries, baseline: Baseline) -> DriftEvidence:
    """Add the smallest drop that the suite can catch, and the cases that help least."""
    watched = series.detector.watched
    rates = {series.columns[i]: 1 - float(baseline.failures[i] / baseline.trials[i]) for i in np.flatnonzero(watched)}
    poor = {case: rate for case, rate in rates.items() if rate < 0.05 or 0.35 <= rate <= 0.65}
    drop = detectable_drop(baseline, series.nights[-1].trials * watched, series.settings.alarm)
    return replace(evidence, poor_sensors=poor, detectable_drop=drop)


def describe_sensitivity(evidence: DriftEvidence) -> list[str]:
    drop = evidence.detectable_drop
    reach = f"can catch an even drop of about {drop * 100:.0f} points" if drop else "is too small to catch an even drop"
    reasons = [f"This suite {reach} within a week."]
    if poor := evidence.poor_sensors:
        listed = _first_few([f"{case} ({rate:.0%})" for case, rate in poor.items()])
        reasons.append(f"Cases that tell little, near 50% or never passing: {listed}.")
    return reasons


def detectable_drop(baseline: Baseline, trials: Vector, alarm: float) -> float | None:
    """The smallest shift in all cases' difficulty whose expected evidence raises the alarm in seven nights,
    without retests.
    """
    for shift in np.arange(0.05, 6, 0.05):
        worse = baseline.shrunk * exp(shift) / (1 + baseline.shrunk * (exp(shift) - 1))
        if trials.any() and 7 * baseline.evidence(Night(trials, trials * worse))[:3].max() > log(alarm / 0.3):
            return float(np.average(worse - baseline.shrunk, weights=trials))
    return None
