"""pitbird from Python. Called inside a Prefect flow, a run becomes its subflow.

Like the command line, these work in the nearest folder that has a pitbird.toml, else the current one.
Bad usage, config or input raises PitbirdError.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import msgspec

from pitbird.flows import launch
from pitbird.tasks_lib.arms.validation import load_config
from pitbird.tasks_lib.config.case_table import options_of
from pitbird.tasks_lib.config.project import HOME, find_root
from pitbird.tasks_lib.model import PitbirdError, Record, Request, Result, worst
from pitbird.tasks_lib.runs.folder import Run
from pitbird.tasks_lib.runs.lookup import find_run
from pitbird.tasks_lib.system.status import status_output
from pitbird.warehouse.packing import unpacked
from pitbird.warehouse.queries.summary import stored_summary
from pitbird.warehouse.queries.user_sql import query

__all__ = ["Finished", "PitbirdError", "Verdict", "report", "resume", "run", "sql"]


class Verdict(Record, frozen=True):
    """A rule's decision about one arm. `evidence` is the JSON of the `verdicts` table."""

    arm: str
    rule: str
    result: Result
    reasons: tuple[str, ...]
    evidence: dict[str, Any]


@dataclass(frozen=True)
class Finished:
    """A stored run. `result` is the worst of its verdicts, and `scores` has a row of that view for each arm."""

    run_id: str
    result: Result
    verdicts: list[Verdict]
    scores: list[dict[str, Any]]


@status_output(verbose=False)
def run(
    suite: str | Path,
    *,
    arms: Sequence[str] = (),
    models: Sequence[str] = (),
    base_url: str | None = None,
    key_env: str | None = None,
    baseline: str | None = None,
    prices: Sequence[str] = (),
    budget: float | None = None,
    budget_tokens: int | None = None,
    repeats: int | None = None,
    concurrency: int | None = None,
    stop_early: bool = False,
    fresh: bool = False,
    against: str | None = None,
    case: Mapping[str, Any] | None = None,
) -> Finished:
    """`pitbird run`, with the same options. `case` is a table like a suite's."""
    if any(isinstance(listed, str) for listed in (arms, models, prices)):
        raise PitbirdError("pitbird.api.run", "`arms`, `models` and `prices` are lists", 'Write models=["name"].')
    request = Request(str(suite), tuple(arms), tuple(models), base_url, baseline, tuple(prices), budget, budget_tokens)
    request = replace(request, repeats=repeats, concurrency=concurrency, stop_early=stop_early, key_env=key_env)
    request = replace(request, fresh=fresh, against=against, case=options_of(case or {}))
    return _finished(launch.start(request, load_config(find_root())))


@status_output(verbose=False)
def resume(
    run_id: str | None = None, *, budget: float | None = None, budget_tokens: int | None = None, extend: bool = False
) -> Finished:
    """`pitbird resume`. By default, the latest run."""
    config = load_config(find_root())
    return _finished(launch.resume(find_run(config.home, run_id), config, budget, budget_tokens, extend))


@status_output(verbose=False)
def sql(text: str) -> list[dict[str, Any]]:
    """The rows of a query on the history. It works while another process holds the DuckDB file."""
    names, found = query(find_root() / HOME, text)
    return [dict(zip(names, row, strict=True)) for row in found]


@status_output(verbose=False)
def report(run_id: str | None = None, out: str | Path | None = None) -> Path:
    """Write a run's report and return its path.

    The ending of `out` picks the format: .html, .md, .xml, .csv or .parquet.
    """
    from pitbird.commands.reports import write_report

    return write_report(unpacked(find_run(find_root() / HOME, run_id)), Path(out) if out else None)


def _finished(stored: Run) -> Finished:
    summary = stored_summary(stored)
    verdicts = msgspec.convert(summary["verdicts"], list[Verdict])
    return Finished(stored.id, worst(verdict.result for verdict in verdicts), verdicts, summary["scores"])
