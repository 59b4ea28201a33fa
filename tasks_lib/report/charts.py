"""The geometry of the report's charts. The templates draw them as inline SVG, which needs no script or network."""

from collections.abc import Callable, Sequence
from math import log10

from msgspec.structs import asdict

from pitbird.tasks_lib.model import Json
from pitbird.tasks_lib.report.sections import Interval
from pitbird.tasks_lib.rules.series import DriftSeries
from pitbird.tasks_lib.rules.symptoms import all_changes
from pitbird.tasks_lib.system.figures import dollars, percent

LEFT, RIGHT, TOP, BOTTOM = 48, 600, 24, 200
HEAT_NIGHTS = 60


def scale(low: float, high: float, start: float, end: float) -> Callable[[float], float]:
    return lambda value: round(start + (value - low) / ((high - low) or 1) * (end - start), 1)


def _rate_axis(rates: Sequence[float]) -> tuple[Callable[[float], float], list[Json]]:
    low = min(int(min(rates) * 5 - 0.25) / 5, 0.8) if min(rates) > 0.05 else 0
    y = scale(low, 1, BOTTOM, TOP)
    return y, [{"at": y(low + (1 - low) * step / 4), "label": percent(low + (1 - low) * step / 4)} for step in range(5)]


def difference(interval: Interval) -> Json:
    reach = max(int(abs(end) * 10 + 1) / 10 for end in (interval.low, interval.high, interval.limit))
    x = scale(-reach, reach, 20, RIGHT)
    ticks = [{"at": x(reach * n / 2), "label": f"{reach * n * 50:+.0f}" if n else "0"} for n in range(-2, 3)]
    ends = {"low": x(interval.low), "centre": x(interval.centre), "high": x(interval.high)}
    return ends | {"limit": x(-interval.limit), "zero": x(0), "ticks": ticks}


def cost_against_rate(scores: Sequence[Json]) -> Json | None:
    priced = [score for score in scores if score["cost_per_pass"]]
    if not priced:
        return None
    logs = [log10(score["cost_per_pass"]) for score in priced]
    low, high = int(min(logs) - 0.1 + 20) - 20, int(max(logs) + 0.1 + 20) - 19
    x, (y, rates) = scale(low, high, LEFT, RIGHT), _rate_axis([score["pass_rate"] for score in priced])
    points = [{"x": x(cost), "y": y(s["pass_rate"]), "arm": s["arm"]} for cost, s in zip(logs, priced, strict=True)]
    for at, point in enumerate(points):  # labels of points that lie close together are stacked
        near = sum(abs(point["x"] - other["x"]) < 110 and abs(point["y"] - other["y"]) < 16 for other in points[:at])
        point["label_y"] = point["y"] - 10 + (28 + 14 * (near - 1) if near else 0)
    costs = [{"at": x(power), "label": dollars(10.0**power)} for power in range(low, high + 1)]
    return {"points": points, "y": rates, "x": costs}


def history(series: DriftSeries) -> Json | None:
    detector = series.detector
    if not series.days:
        return None
    rates = [1 - float(night.failures.sum() / night.trials.sum()) for night in series.nights]
    days = sorted([*series.days, *series.blind])
    day_x = scale(days[0].toordinal(), days[-1].toordinal(), LEFT + 8, RIGHT - 8)
    xs, (y, axis) = [day_x(day.toordinal()) for day in series.days], _rate_axis(rates)
    base = detector.baseline
    usual = 1 - float(base.failures.sum() / base.trials.sum()) if base else None
    shown = series.nights[-HEAT_NIGHTS:]
    heat: list[Json] = [
        {"case": case, "cells": [(int(night.trials[at]), int(night.failures[at])) for night in shown]}
        for at, case in enumerate(series.columns)
        if any(night.trials[at] for night in shown)
    ]
    return {
        "points": [
            {"x": x, "y": y(rate), "label": f"{day}: {percent(rate)}"}
            for x, rate, day in zip(xs, rates, series.days, strict=True)
        ],
        "y": axis,
        "x": [
            {"at": day_x(day.toordinal()), "label": str(day)}
            for day in dict.fromkeys(days[step * (len(days) - 1) // 3] for step in range(4))
        ],
        "baseline": usual and {"at": y(usual), "label": percent(usual)},
        "alarms": [
            {"from": xs[a.onset] - 4, "to": xs[-1 if a.cleared is None else a.cleared] + 4, "raised": xs[a.raised]}
            for a in detector.alarms
        ],
        "changes": [asdict(change) | {"x": xs[at]} for at, change in all_changes(series)[-40:]],
        "blind": [day_x(day.toordinal()) for day in series.blind],
        "days": series.days[-HEAT_NIGHTS:],
        "heat": sorted(heat, key=lambda row: -sum(failed for _, failed in row["cells"][-7:]))[:200],
    }
