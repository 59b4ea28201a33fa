"""Whether a drop is shared by a bare and a configured arm, or belongs to one of them."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from pitbird.tasks_lib.rules.detector import Detector, Vector, advance, score

CAUSES = ("model or CLI", "your configuration", "bare only")
SURE = 0.95

Track = tuple[Sequence[Any], Sequence[Hashable], Detector]  # days, the case of each column, and the detector


def blame(bare: Track, configured: Track) -> tuple[str, dict[str, float]]:
    """Find the likeliest cause, and the chance of each.

    Three detectors compete: one on the sum of both arms' evidence, and one on each alone.
    Which arm alarmed first says little, since that is mostly luck when both have dropped.
    """
    cases = list(dict.fromkeys([*bare[1], *configured[1]]))
    each = [_by_day(track, cases) for track in (bare, configured)]
    raised = min((days[d.alarm.raised] for days, _, d in (bare, configured) if d.alarm), default=None)
    cleared = [days[a.cleared] for days, _, d in (bare, configured) for a in d.alarms if a.cleared is not None]
    start = max((day for day in cleared if raised is None or day < raised), default=None)
    nothing, watched = np.zeros(3 + len(cases)), np.ones(len(cases), dtype=bool)
    ratios = [np.full_like(nothing, -np.inf)] * 3
    strongest = np.zeros(3)
    for day in sorted(each[0].keys() | each[1].keys()):
        if start is not None and day <= start:
            continue
        plain, ours = each[0].get(day, nothing), each[1].get(day, nothing)
        ratios = [advance(r, evidence) for r, evidence in zip(ratios, (plain + ours, ours, plain), strict=True)]
        if raised is None or day >= raised:
            scores = np.array([score(r, watched) for r in ratios])
            strongest = scores if raised is None or day == raised or scores.max() > strongest.max() else strongest
    shares = np.exp(strongest - np.logaddexp.reduce(strongest))
    cause = CAUSES[int(shares.argmax())] if shares.max() >= SURE else "undecided"
    return cause, dict(zip(CAUSES, map(float, shares), strict=True))


def _by_day(track: Track, cases: list[Hashable]) -> dict[Any, Vector]:
    days, columns, detector = track
    where = {case: 3 + at for at, case in enumerate(cases)}
    slots = [0, 1, 2, *(where[case] for case in columns)]
    nights = zip(days, detector.evidence, strict=False)
    return {day: np.bincount(slots, e, 3 + len(cases)).astype(float) for day, e in nights if e is not None}
