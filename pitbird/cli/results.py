"""Commands that read stored runs."""

import sys
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from pitbird.cli.shared import AsJson, RunName, Several, console, out, print_json, project, show_run, stored_run
from pitbird.tasks_lib.config.project import HOME, find_root, slug
from pitbird.tasks_lib.model import FailedExpectationsError, PitbirdError

SHOWN_ROWS = 1000
OutFiles = Annotated[tuple[Path, ...], Parameter(name="--out", show_default=False)]


def show(run: RunName = None, /, *, json: AsJson = False) -> int:
    """Print a run's verdict, failures, rates and cost."""
    return show_run(stored_run(run), json)


def report(run: str | None = None, /, *, files: OutFiles = (), json: AsJson = False) -> None:
    """Write a report: one HTML file, or a format for CI.

    Args:
        run: A run, a suite or a rollout. By default, the latest run.
        files: A file ending in .html, .md, .xml (JUnit), .csv or .parquet. Repeat it for more.
    """
    from pitbird.commands.reports import named_page, write_page, write_report

    if run and (page := named_page(project(), run, all(path.suffix.lower() == ".html" for path in files))):
        written = [write_page(page, path) for path in files or [find_root() / HOME / "reports" / f"{slug(run)}.html"]]
    else:
        stored = stored_run(run)
        written = [write_report(stored, path) for path in files] or [write_report(stored)]
    if json:
        print_json({"files": [str(path) for path in written]})
    else:
        print(*written, sep="\n")


def routes(
    run: RunName = None, /, *, format: Literal["table", "markdown", "json", "litellm"] = "table", json: AsJson = False
) -> None:
    """Say which arm each kind of work should go to.

    Args:
        format: litellm prints a proxy config in which each tag is a model name, with the baseline as fallback.
    """
    from pitbird.tasks_lib.jobs import job_of
    from pitbird.tasks_lib.report import litellm, markdown, terminal, text
    from pitbird.warehouse import store
    from pitbird.warehouse.queries.run_tables import RunTables

    stored = stored_run(run)
    plan = stored.plan
    with store.tables_of([stored]) as db:
        table = job_of(plan).routes(RunTables(db, stored, alone=True))
    if not table:
        raise PitbirdError(stored.id, "it is no comparison of tagged cases", "Mine the cases, or give them `tags`.")
    if json or format == "json":
        print_json(table)
    elif format == "litellm":
        arms = {arm.name: arm for arm in plan.arms}
        print(litellm.routes_config(table, arms, plan.baseline or plan.arms[0].name), end="")
    elif format == "markdown":
        print(markdown.table(text.route_table(table)))
    else:
        terminal.print_routes(console(), table)


def keep(
    case: str,
    /,
    *,
    run: RunName = None,
    to: Path = Path("cases/regressions"),
    critical: bool = False,
    expected: str | None = None,
    required: Several = (),
    forbidden: Several = (),
) -> None:
    """Turn a past failure into a regression case.

    Args:
        case: The id of the case that failed.
        to: A folder of cases, or a .jsonl file.
        critical: Reject any candidate that fails it.
        expected: The whole of the right answer.
        required: A phrase that the answer must hold.
        forbidden: A phrase that it must not.
    """
    from pitbird.commands.keep import keep as keep_case

    more = {"expected": expected, "required": required, "forbidden": forbidden}
    path = keep_case(stored_run(run), case, to, critical, more)
    out(f"Kept {case} in {path}. `pitbird run {to}` runs it.")


def sql(query: str, /, *, json: AsJson = False) -> None:
    """Query the history in DuckDB.

    Args:
        query: SQL over trials, scores, verdicts, runs, daily, failures, tag_scores and the rest.
    """
    from pitbird.warehouse.queries.user_sql import query as ask

    names, rows = ask(find_root() / HOME, query, None if json else SHOWN_ROWS + 1)
    if json:
        unique = [name if names.index(name) == at else f"{name}_{at}" for at, name in enumerate(names)]
        print_json([dict(zip(unique, row, strict=True)) for row in rows])
    elif names:
        from pitbird.tasks_lib.report.console import print_rows

        print_rows(console(), names, rows[:SHOWN_ROWS])
        if len(rows) > SHOWN_ROWS:
            print(f"These are the first {SHOWN_ROWS:,} rows; --json prints them all.", file=sys.stderr)


def check(*, json: AsJson = False) -> None:
    """Run the expectations on all that DuckDB holds."""
    from pitbird.warehouse import checker
    from pitbird.warehouse.history import is_on_disk, open_history

    home = project().home
    checker.start()
    with open_history(home, wait=2) as db:
        if home.is_dir() and not is_on_disk(db):
            print("Another process holds history.duckdb, so the run folders are checked in its place.", file=sys.stderr)
        results = checker.check(db)
    if json:
        print_json(results)
    if not all(result.success for result in results):
        fix = """`pitbird sql "DELETE FROM pitbird_loaded"` has every run loaded again from its folder."""
        raise FailedExpectationsError(f"{checker.explain(results)}\n{fix}")
    for result in () if json else results:
        out(f"✔ {result.name} ({result.rows:,} rows)")
