"""What a drift verdict says beyond its result: what moved, what changed, and what the suite can see."""

from collections.abc import Sequence
from itertools import pairwise
from math import exp, log
from statistics import median

import numpy as np

from pitbird.tasks_lib.records import Json
from pitbird.tasks_lib.rules.cause import blame
from pitbird.tasks_lib.rules.detector import Baseline, Detector, Night, Vector
from pitbird.tasks_lib.rules.series import WATCHED, Series, Watch

NEAR_ONSET = 3
TOKEN_SHIFT = 0.25


def _totals(nights: Sequence[Night], retests: bool) -> tuple[Vector, Vector]:
    parts = [(night.trials, night.failures) for night in nights] + [
        night.retest for night in nights if retests and night.retest
    ]
    return np.sum([part[0] for part in parts], axis=0), np.sum([part[1] for part in parts], axis=0)


def explain(watch: Watch, twin: Watch | None, onset: int, evidence: Json) -> list[str]:
    from scipy.special import bdtrc

    series, alarm = watch.series, watch.detector.alarm
    (n0, x0), (n1, x1) = _totals(series.nights[:onset], False), _totals(series.nights[onset:], True)
    both = np.flatnonzero((n0 > 0) & (n1 > 0))
    before, after = 1 - x0 / np.maximum(n0, 1), 1 - x1 / np.maximum(n1, 1)
    chance = bdtrc(x1 - 1, n1.astype(int), (x0 + 0.5) / (n0 + 1))
    moved = sorted(
        (i for i in both if chance[i] < 0.1 / len(both) ** 0.5 and before[i] - after[i] > 0.1), key=lambda i: chance[i]
    )
    was, now = (float(np.average(rate[both], weights=n1[both])) for rate in (before, after))
    raised = alarm.raised if alarm and watch.settings.method == "detector" else onset + watch.settings.recent_nights - 1
    evidence |= {
        "onset": series.days[onset],
        "raised": series.days[raised],
        "baseline_pass_rate": was,
        "pass_rate": now,
    }
    evidence["moved"] = [
        {"case_id": series.columns[i], "before": float(before[i]), "after": float(after[i])} for i in moved
    ]
    evidence["changes"] = _changes(series, onset, raised)
    reasons = [f"Since {series.days[onset]} it passes {now:.0%} of trials, against {was:.0%} before."]
    if moved:
        listed = ", ".join(
            f"{case['case_id']} ({case['before']:.0%} to {case['after']:.0%})" for case in evidence["moved"][:5]
        )
        reasons.append(f"Cases that moved: {listed}.")
    else:
        reasons.append("The loss is spread over the cases; none stands out.")
    if twin:
        pair = (twin, watch) if series.configured else (watch, twin)
        evidence["cause"], evidence["chances"] = blame(*((w.series.days, w.series.columns, w.detector) for w in pair))
        odds = ", ".join(f"{cause} {share:.0%}" for cause, share in evidence["chances"].items())
        reasons.append(f"Cause: {evidence['cause']} (chances: {odds}).")
    else:
        evidence["cause"] = "undecided"
    suspects = "; ".join(f"{c['what']} {c['from']} to {c['to']} on {c['day']}" for c in evidence["changes"])
    reasons.append(
        f"Changed around then (suspects, not proof): {suspects}."
        if suspects
        else "Nothing that is recorded changed around then."
    )
    return reasons


def all_changes(series: Series) -> list[tuple[int, Json]]:
    """A fact that was not recorded, as in imported nights, is no change."""
    found = []
    for key, what in WATCHED.items():
        known = [(at, facts[key]) for at, facts in enumerate(series.facts) if facts.get(key)]
        short = slice(8 if key.endswith("_hash") else None)
        for (_, old), (at, new) in pairwise(known):
            if old != new:
                found.append((at, {"what": what, "from": old[short], "to": new[short], "day": series.days[at]}))
    return found


def _changes(series: Series, onset: int, raised: int) -> list[Json]:
    changes = [
        change for at, change in all_changes(series) if onset - NEAR_ONSET <= at <= max(raised, onset + NEAR_ONSET)
    ]
    before, after = (
        [f["tokens"] for f in facts if f.get("tokens")]
        for facts in (series.facts[max(onset - 14, 0) : onset], series.facts[onset:])
    )
    if before and after and abs(median(after) / median(before) - 1) > TOKEN_SHIFT:
        changes.append(
            {
                "what": "tokens per trial",
                "from": round(median(before)),
                "to": round(median(after)),
                "day": series.days[onset],
            }
        )
    return changes


def sensors(series: Series, detector: Detector, baseline: Baseline, evidence: Json) -> list[str]:
    watched = np.flatnonzero(detector.watched)
    rates = {series.columns[i]: 1 - float(baseline.failures[i] / baseline.trials[i]) for i in watched}
    poor = {case: rate for case, rate in rates.items() if rate < 0.05 or 0.35 <= rate <= 0.65}
    drop = detectable_drop(baseline, series.nights[-1].trials * detector.watched, detector.settings.alarm)
    evidence |= {"poor_sensors": poor, "detectable_drop": drop}
    reasons = [
        f"This suite can catch an even drop of about {drop * 100:.0f} points within a week."
        if drop
        else "This suite is too small to catch an even drop within a week."
    ]
    if poor:
        listed = ", ".join(f"{case} ({rate:.0%})" for case, rate in list(poor.items())[:5])
        reasons.append(f"Poor sensors, near 50% or never passing: {listed}{' and more' * (len(poor) > 5)}.")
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
