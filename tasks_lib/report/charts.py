"""The geometry of the report's charts, which the templates draw as inline SVG.

x is a percentage of the chart's width and y is in pixels, so that text keeps its size on any screen.
"""

from collections.abc import Callable, Mapping, Sequence
from datetime import date, datetime
from itertools import count
from math import ceil, floor, log10

from msgspec.structs import asdict

from pitbird.tasks_lib.model import Json
from pitbird.tasks_lib.report.sections import Interval
from pitbird.tasks_lib.rules.series import DriftSeries
from pitbird.tasks_lib.rules.symptoms import all_changes
from pitbird.tasks_lib.system.figures import dollars, percent

TOP, BOTTOM = 24, 180
HEAT_NIGHTS, HEAT_CASES, MARKED_CHANGES = 60, 200, 40
MOST_TICKS = 4

Scale = Callable[[float], float]


def scale(low: float, high: float, start: float, end: float) -> Scale:
    return lambda value: round(start + ((value - low) / (high - low) if high > low else 0.5) * (end - start), 2)


def _rate_axis(rates: Sequence[float]) -> tuple[Scale, list[Json]]:
    low = min(int(min(rates) * 5 - 0.25) / 5, 0.8) if min(rates) > 0.05 else 0
    y = scale(low, 1, BOTTOM, TOP)
    return y, [{"at": y(low + (1 - low) * step / 4), "label": percent(low + (1 - low) * step / 4)} for step in range(5)]


def _cost_axis(costs: Sequence[float], start: float, end: float) -> tuple[Scale, list[Json]]:
    """A log scale, with what is free at its start."""
    logs = [log10(cost) for cost in costs if cost] or [0]
    low, high = floor(min(logs) - 0.1) - (not all(costs)), ceil(max(logs) + 0.1)
    place, powers = scale(low, high, start, end), range(low, high + 1, ceil((high - low) / MOST_TICKS))
    labels = {power: "free" if power == low and not all(costs) else dollars(10.0**power) for power in powers}
    ticks = [{"at": place(power), "label": label.removesuffix(".00")} for power, label in labels.items()]
    return (lambda cost: place(log10(cost) if cost else low)), ticks


def _day_axis(days: Sequence[date]) -> tuple[Scale, list[Json]]:
    x = scale(min(days).toordinal(), max(days).toordinal(), 2, 98)
    return x, [{"at": x(day.toordinal()), "label": str(day)} for day in dict.fromkeys((min(days), max(days)))]


def difference(interval: Interval) -> Json:
    reach = max(int(abs(end) * 10 + 1) / 10 for end in (interval.low, interval.high, interval.limit))
    x = scale(-reach, reach, 4, 96)
    ticks = [{"at": x(reach * n / 2), "label": f"{reach * n * 50:+.0f}" if n else "0"} for n in range(-2, 3)]
    ends = {"low": x(interval.low), "centre": x(interval.centre), "high": x(interval.high)}
    return ends | {"limit": x(-interval.limit), "zero": x(0), "ticks": ticks}


def _move_apart(points: Sequence[Json]) -> None:
    """Give each the `shift` downwards that keeps its number off those before it."""
    for at, point in enumerate(points):
        taken = [other["y"] + other["shift"] for other in points[:at] if abs(other["x"] - point["x"]) < 5]
        point["shift"] = next(s for s in count(0, 6) if all(abs(point["y"] + s - y) > 15 for y in taken))


def quality_against_cost(results: Mapping[str, Json]) -> Json | None:
    """Each result has a `pass_rate` and a `cost_per_1000`. Points are numbered in their order, as in the table."""
    known = {name: r for name, r in results.items() if None not in (r["pass_rate"], r["cost_per_1000"])}
    if not known:
        return None
    x, costs = _cost_axis([result["cost_per_1000"] for result in known.values()], 0, 100)
    y, rates = _rate_axis([result["pass_rate"] for result in known.values()])
    points: list[Json] = []
    for number, (name, result) in enumerate(results.items(), 1):
        if name in known:
            points.append(
                {"x": x(result["cost_per_1000"]), "y": y(result["pass_rate"]), "name": name, "number": number}
            )
    _move_apart(points)
    return {"points": points, "x": costs, "y": rates, "left_out": [name for name in results if name not in known]}


def over_time(models: Mapping[str, Sequence[Json]], figure: str) -> Json | None:
    """A line for each model, of its `pass_rate` or its `cost_per_1000` in each run."""
    known = [[result for result in results if result[figure] is not None] for results in models.values()]
    if not (values := [result[figure] for results in known for result in results]):
        return None
    y, ticks = _rate_axis(values) if figure == "pass_rate" else _cost_axis(values, BOTTOM, TOP)
    times: list[datetime] = [result["started_at"] for results in known for result in results]
    x = scale(min(times).timestamp(), max(times).timestamp(), 4, 96)
    written = "%Y-%m-%d" if (max(times) - min(times)).days > 1 else "%m-%d %H:%M"
    ends = [{"at": x(at.timestamp()), "label": at.strftime(written)} for at in dict.fromkeys((min(times), max(times)))]
    lines: list[list[Json]] = [
        [{"x": x(r["started_at"].timestamp()), "y": y(r[figure])} for r in results] for results in known
    ]
    _move_apart([points[-1] for points in lines if points])
    return {"lines": lines, "x": ends, "y": ticks}


def history(series: DriftSeries) -> Json | None:
    detector = series.detector
    if not series.days:
        return None
    rates = [1 - float(night.failures.sum() / night.trials.sum()) for night in series.nights]
    base, changes = detector.baseline, all_changes(series)
    usual = 1 - float(base.failures.sum() / base.trials.sum()) if base else None
    (day_x, days), (y, axis) = _day_axis([*series.days, *series.blind]), _rate_axis(rates)
    xs, shown = [day_x(day.toordinal()) for day in series.days], series.nights[-HEAT_NIGHTS:]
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
        "x": days,
        "baseline": usual and {"at": y(usual), "label": percent(usual)},
        "alarms": [
            {"from": xs[a.onset] - 1, "to": xs[-1 if a.cleared is None else a.cleared] + 1, "raised": xs[a.raised]}
            for a in detector.alarms
        ],
        "changes": [asdict(change) | {"x": xs[at]} for at, change in sorted(changes, key=lambda c: c[0])][
            -MARKED_CHANGES:
        ],
        "earlier_changes": max(len(changes) - MARKED_CHANGES, 0),
        "blind": [day_x(day.toordinal()) for day in series.blind],
        "days": series.days[-HEAT_NIGHTS:],
        "heat": sorted(heat, key=lambda row: -sum(failed for _, failed in row["cells"][-7:]))[:HEAT_CASES],
        "other_cases": max(len(heat) - HEAT_CASES, 0),
    }
