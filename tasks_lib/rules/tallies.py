"""From the stored runs of a suite to a drift series for each arm."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import date
from typing import Any

import numpy as np

from pitbird.tasks_lib.model.history import Reset, RunTally
from pitbird.tasks_lib.model.settings import DriftSettings
from pitbird.tasks_lib.rules.detector import Night
from pitbird.tasks_lib.rules.series import DriftSeries, NightFacts


def series_by_arm(
    tallies: Sequence[RunTally], resets: Mapping[str, Reset], settings: DriftSettings, run_id: str | None = None
) -> dict[str, DriftSeries]:
    """For each arm, the series that the run `run_id` belongs to, or else its latest as configured.

    A run whose options overrode the arm's settings counts only beside runs that had the same settings.
    """
    by_arm = defaultdict(list)
    for tally in sorted(tallies, key=lambda tally: (tally.night, tally.kind != "import", tally.run_id)):
        by_arm[tally.arm].append(tally)
    latest = {arm: _latest(runs, run_id) for arm, runs in by_arm.items()}
    found = {}
    for arm, last in latest.items():
        since = [t for t in by_arm[arm] if t.model == last.model and (arm not in resets or resets[arm].precedes(t))]
        runs = [t for t in since if t.settings_hash == last.settings_hash or not (t.overridden or last.overridden)]
        series = _series(arm, last.model, runs, settings)
        newest = _latest(runs, run_id, any_settings=True) if runs else None
        series.silent = newest.night if newest and newest.completion < settings.min_completion else None
        series.configured = last.configured
        wanted = (last.agent, last.model, not last.configured)
        twins = [t for t in latest.values() if last.agent and (t.agent, t.model, t.configured) == wanted]
        series.twin = max(twins, key=lambda t: (t.night, t.cli_version == last.cli_version)).arm if twins else None
        found[arm] = series
    return found


def _latest(runs: Sequence[RunTally], run_id: str | None, any_settings: bool = False) -> RunTally:
    """The run `run_id`, else the latest. Live runs go by their ids, since one may be dated by a fast clock."""
    nights = [run for run in runs if run.kind != "retest"] or list(runs)
    usual = [run for run in nights if any_settings or not run.overridden] or nights
    live = max((run for run in usual if run.kind != "import"), key=lambda run: run.run_id, default=usual[-1])
    return next((run for run in runs if run.run_id == run_id), usual[-1] if usual[-1].kind == "import" else live)


def _series(arm: str, model: str, runs: Sequence[RunTally], settings: DriftSettings) -> DriftSeries:
    columns: list[str] = []
    current: dict[str, tuple[str | None, int]] = {}
    cells: defaultdict[date, list[tuple[int, int, int, int]]] = defaultdict(list)
    facts: dict[date, NightFacts] = {}
    for run in runs:
        retest = run.kind == "retest"
        if run.night not in facts if retest else run.completion < settings.min_completion:
            continue
        if not retest:
            facts[run.night] = NightFacts(*(getattr(run, name) for name in NightFacts._fields))
        for case_id, version, graded, failed in sorted(run.cases):
            known, column = current.get(case_id, (None, -1))
            if column < 0 or (known and version and known != version):  # imported nights have no version, and fit any
                column = len(columns)
                columns.append(case_id)
            current[case_id] = (version or known, column)
            cells[run.night].append((retest, column, graded, failed))
    counts: Any = np.zeros((len(facts), 2, len(columns), 2))
    if facts:
        flat = np.array([(at, *cell) for at, day in enumerate(facts) for cell in cells[day]])
        np.add.at(counts, tuple(flat[:, :3].T), flat[:, 3:])
    nights = [Night(n[:, 0], n[:, 1], (again[:, 0], again[:, 1]) if again.any() else None) for n, again in counts]
    blind = sorted({run.night for run in runs if run.kind != "retest"} - facts.keys())
    return DriftSeries(arm, model, columns, list(facts), nights, list(facts.values()), settings, blind)
