"""The drift rule: has an arm got worse than its own past?"""

from collections.abc import Iterable, Mapping, Sequence
from math import exp

import numpy as np
from msgspec.structs import replace

from pitbird.tasks_lib.model import Result, Verdict
from pitbird.tasks_lib.model.evidence import DriftEvidence, FixedRule
from pitbird.tasks_lib.model.settings import DriftSettings
from pitbird.tasks_lib.rules.detector import CLEARING_NIGHTS, SUSPICIOUS, Night
from pitbird.tasks_lib.rules.series import DriftSeries
from pitbird.tasks_lib.rules.symptoms import describe_sensitivity, describe_symptoms, with_sensitivity, with_symptoms


def fixed_rule(nights: Sequence[Night], settings: DriftSettings) -> FixedRule | None:
    """Compare the last nights with the first, over the cases that have both, so that a new hard case is no drop."""
    if len(nights) < settings.baseline_nights + settings.recent_nights:
        return None
    n, x = np.array([night.trials for night in nights]), np.array([night.failures for night in nights])
    old, recent = slice(-settings.recent_nights), slice(-settings.recent_nights, None)
    order = (n[old] > 0).cumsum(axis=0)
    first, weights = order <= settings.baseline_nights, n[recent].sum(axis=0) * (order[-1] >= settings.baseline_nights)
    if not weights.any():
        return None
    failed_before = (x[old] * first).sum(axis=0) / np.maximum((n[old] * first).sum(axis=0), 1)
    before = 1 - float(np.average(failed_before, weights=weights))
    now = 1 - float(x[recent].sum(axis=0) @ (weights > 0) / weights.sum())
    return FixedRule(before, now, (before - now) * 100 > settings.drop_points + 1e-9)


def drift_verdicts(series: Mapping[str, DriftSeries], arms: Iterable[str]) -> list[Verdict]:
    return [drift(series[arm], series.get(series[arm].twin or "")) for arm in arms if arm in series]


def drift(series: DriftSeries, twin: DriftSeries | None = None) -> Verdict:
    settings, detector = series.settings, series.detector
    fixed = fixed_rule(series.nights, settings)
    last_good = series.days[-1] if series.days else None
    blind = [day for day in series.blind if not last_good or day > last_good]
    gone_blind = len(blind) >= settings.blind_nights
    evidence = DriftEvidence(series.model, series.twin, len(series.days), last_good, len(blind), gone_blind, fixed)
    onset = _onset(series, fixed)
    result: Result
    if onset is not None:
        evidence = with_symptoms(evidence, series, twin, onset)
        result, reasons = "drifted", describe_symptoms(evidence)
    elif blind or series.silent:
        result = "inconclusive"
        since = f"{'Since' if len(blind) > 1 else 'On'} {blind[0]}" if blind else f"In this run of {series.silent}"
        graded = f"under {settings.min_completion:.0%} of trials could be graded"
        reasons = [f"{since}, {graded}; `pitbird show` says why. An outage is not a worse model."]
    elif not series.days:
        result, reasons = "warming up", ["The baseline was reset, and no night has run since."]
    elif (fixed if settings.method == "fixed" else detector.evidence[-1]) is None:
        needed = settings.baseline_nights + (settings.recent_nights if settings.method == "fixed" else 1)
        have = int(max(sum(night.trials > 0 for night in series.nights) * (series.nights[-1].trials > 0)))
        result, reasons = "warming up", [f"{have} of the {needed} nights needed for a first verdict are in."]
    else:
        result, reasons = "steady", [f"No drop against its own past, over {len(series.days)} nights up to {last_good}."]
    if detector.baseline and detector.evidence[-1] is not None:
        wants_retest = series.wants_retest and not (blind or series.silent)
        score = exp(min(detector.score, 700))
        evidence = replace(evidence, score=score, alarm_at=settings.alarm, wants_retest=wants_retest)
        has_failed = any(night.failures.any() for night in series.nights[-CLEARING_NIGHTS:])
        if result == "steady" and settings.method == "detector" and detector.score > SUSPICIOUS and has_failed:
            standing = f"the detector stands at {score:,.0f}, and alarms at {settings.alarm:,.0f}"
            reasons.append(f"It may be getting worse: {standing}.")
        evidence = with_sensitivity(evidence, series, detector.baseline)
        reasons += _fixed_words(fixed, settings) + describe_sensitivity(evidence)
    return Verdict(series.arm, "drift", result, tuple(reasons), evidence)


def _onset(series: DriftSeries, fixed: FixedRule | None) -> int | None:
    """The first night of the alarm that is now up."""
    if series.settings.method == "detector":
        return series.detector.alarm.onset if series.detector.alarm else None
    if not (fixed and fixed.alarm):
        return None
    nights, end = series.nights, len(series.nights)
    while (earlier := fixed_rule(nights[: end - 1], series.settings)) and earlier.alarm:
        end -= 1
    return end - series.settings.recent_nights


def _fixed_words(fixed: FixedRule | None, settings: DriftSettings) -> list[str]:
    if not fixed:
        return []
    recent = f"the last {settings.recent_nights} nights pass {fixed.recent:.1%}"
    numbers = f"{recent}, the first {settings.baseline_nights} passed {fixed.baseline:.1%}"
    return [f"The fixed {settings.drop_points:g}-point rule {'alarms' if fixed.alarm else 'is quiet'}: {numbers}."]
