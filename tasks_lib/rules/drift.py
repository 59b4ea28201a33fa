"""The drift rule: has an arm got worse than its own past?"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import date
from itertools import pairwise
from math import exp, log
from statistics import median

import numpy as np

from pitbird.tasks_lib.records import Json, Result, Verdict
from pitbird.tasks_lib.rules.cause import blame
from pitbird.tasks_lib.rules.detector import Baseline, Detector, Night, Vector
from pitbird.tasks_lib.settings import DriftSettings

WATCHED = {
    "cli_version": "CLI version",
    "served_model": "served model",
    "config_hash": "configuration",
    "settings_hash": "the arm's settings",
}
NEAR_ONSET = 3
TOKEN_SHIFT = 0.25


@dataclass
class Series:
    """One arm and model on one suite. A case has a column for each of its versions."""

    arm: str
    model: str
    columns: list[str]
    days: list[date]
    nights: list[Night]
    facts: list[Json]  # for each night, the keys of WATCHED, and `tokens`
    blind: list[date] = field(default_factory=list)  # days on which no run completed enough trials
    twin: str | None = None  # the same agent and model, bare if this one is configured and the reverse
    configured: bool = False


class Watch:
    """A series, with the detector run over it."""

    def __init__(self, series: Series, settings: DriftSettings) -> None:
        self.series, self.settings = series, settings
        self.detector = Detector(len(series.columns), len(series.nights), settings)
        self.wants_retest = False
        for night in series.nights:
            if night is series.nights[-1]:
                self.wants_retest = not night.retest and self.detector.wants_retest(night)
            self.detector.add(night)


def fixed_rule(nights: Sequence[Night], settings: DriftSettings) -> Json | None:
    """The last nights, pooled, against the first; over the cases that have both, so that a new hard case is no drop."""
    if len(nights) < settings.baseline_nights + settings.recent_nights:
        return None
    n, x = np.array([night.trials for night in nights]), np.array([night.failures for night in nights])
    old, recent = slice(-settings.recent_nights), slice(-settings.recent_nights, None)
    order = (n[old] > 0).cumsum(axis=0)
    first, weights = order <= settings.baseline_nights, n[recent].sum(axis=0) * (order[-1] >= settings.baseline_nights)
    if not weights.any():
        return None
    before = 1 - float(
        np.average((x[old] * first).sum(axis=0) / np.maximum((n[old] * first).sum(axis=0), 1), weights=weights)
    )
    now = 1 - float(x[recent].sum(axis=0) @ (weights > 0) / weights.sum())
    return {"baseline": before, "recent": now, "alarm": (before - now) * 100 > settings.drop_points + 1e-9}


def drift(watch: Watch, twin: Watch | None = None) -> Verdict:
    series, settings, detector = watch.series, watch.settings, watch.detector
    fixed = fixed_rule(series.nights, settings)
    last_good = series.days[-1] if series.days else None
    blind = [day for day in series.blind if not last_good or day > last_good]
    evidence: Json = {
        "model": series.model,
        "twin": series.twin,
        "nights": len(series.days),
        "last_night": last_good,
        "blind_nights": len(blind),
        "gone_blind": len(blind) >= settings.blind_nights,
        "fixed_rule": fixed,
    }
    onset = _onset(watch, fixed)
    result: Result
    if onset is not None:
        result, reasons = "drifted", _explain(watch, twin, onset, evidence)
    elif blind:
        result, since = "inconclusive", f"{'Since' if len(blind) > 1 else 'On'} {blind[0]}"
        reasons = [
            f"{since}, under {settings.min_completion:.0%} of trials got a reply. An outage is not a worse model."
        ]
    elif not series.days:
        result, reasons = "warming up", ["The baseline was reset, and no night has run since."]
    elif (fixed if settings.method == "fixed" else detector.evidence[-1]) is None:
        needed = settings.baseline_nights + (settings.recent_nights if settings.method == "fixed" else 1)
        have = int(max(sum(night.trials > 0 for night in series.nights) * (series.nights[-1].trials > 0)))
        result, reasons = "warming up", [f"{have} of the {needed} nights needed for a first verdict are in."]
    else:
        result, reasons = "steady", [f"No drop against its own past, over {len(series.days)} nights up to {last_good}."]
    if detector.baseline and detector.evidence[-1] is not None:
        evidence |= {
            "score": exp(min(detector.score, 700)),
            "alarm_at": settings.alarm,
            "wants_retest": watch.wants_retest and not blind,
        }
        if result == "steady" and settings.method == "detector" and detector.score > log(30):
            reasons.append(
                f"It bears watching: the detector stands at {evidence['score']:,.0f}, and alarms at "
                f"{settings.alarm:,.0f}."
            )
        reasons += _fixed_words(fixed, settings) + _sensors(series, detector, detector.baseline, evidence)
    return Verdict(series.arm, "drift", result, tuple(reasons), evidence)


def _onset(watch: Watch, fixed: Json | None) -> int | None:
    """The first night of the alarm that is now up."""
    if watch.settings.method == "detector":
        return watch.detector.alarm.onset if watch.detector.alarm else None
    if not (fixed and fixed["alarm"]):
        return None
    nights, end = watch.series.nights, len(watch.series.nights)
    while (earlier := fixed_rule(nights[: end - 1], watch.settings)) and earlier["alarm"]:
        end -= 1
    return end - watch.settings.recent_nights


def _totals(nights: Sequence[Night], retests: bool) -> tuple[Vector, Vector]:
    parts = [(night.trials, night.failures) for night in nights] + [
        night.retest for night in nights if retests and night.retest
    ]
    return np.sum([part[0] for part in parts], axis=0), np.sum([part[1] for part in parts], axis=0)


def _explain(watch: Watch, twin: Watch | None, onset: int, evidence: Json) -> list[str]:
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


def _fixed_words(fixed: Json | None, settings: DriftSettings) -> list[str]:
    if not fixed:
        return []
    numbers = (
        f"the last {settings.recent_nights} nights pass {fixed['recent']:.1%}, the first "
        f"{settings.baseline_nights} passed {fixed['baseline']:.1%}"
    )
    return [f"The fixed {settings.drop_points:g}-point rule {'alarms' if fixed['alarm'] else 'is quiet'}: {numbers}."]


def _sensors(series: Series, detector: Detector, baseline: Baseline, evidence: Json) -> list[str]:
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
