"""Storing a run: draft its tables, check them, and publish them with the verdicts."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path

import duckdb
import msgspec

from pitbird.tasks_lib.jobs import job_of
from pitbird.tasks_lib.model import FORMAT, FailedExpectationsError, Json, Trial, Verdict, read_verdict
from pitbird.tasks_lib.runs.damage import DRAFT, LARGE, RESULT
from pitbird.tasks_lib.runs.folder import INVALID, Run
from pitbird.tasks_lib.runs.ledger import Ledger
from pitbird.tasks_lib.runs.rows import arm_rows, bare_case_rows
from pitbird.tasks_lib.system.files import write_atomically
from pitbird.tasks_lib.system.sql_text import literal, parquet, sql_paths
from pitbird.warehouse import history
from pitbird.warehouse.checker import Checked, check, explain
from pitbird.warehouse.history import Connection
from pitbird.warehouse.queries.run_tables import RunTables

LOAD_PATIENCE = 1.0  # long enough for another pitbird, which holds the file for moments
ROW_GROUP_ROWS, ROW_GROUP_BYTES = 10_240, 4 << 20  # a group is held whole, to write it and to read it


def draft(db: Connection, run: Run, trials: Iterable[Trial], cases: Iterable[Json], ledger: Ledger | None) -> None:
    """Write a run's tables as drafts. `db` is an empty `history.in_memory()`, which gives the columns' types."""
    db.execute("SET threads = 1")  # so that rows stream through; more threads would hold the whole table
    for table, records in zip(LARGE, (trials, cases), strict=True):
        _write_parquet(db, table, records, run.folder / f"{DRAFT}{table}.parquet")
    plan = run.plan
    row = {name: getattr(plan, name, None) for name in history.column_types(db, "runs")}
    charged, adapted = (ledger.spent.usd, ledger.adapted) if ledger else (None, {})
    row |= {"finished_at": datetime.now(UTC), "budget_usd": plan.caps.usd, "charged_usd": charged}
    result = {"format": FORMAT, "runs": [row], "arms": list(arm_rows(plan, adapted))}
    (run.folder / f"{DRAFT}{RESULT}").write_bytes(msgspec.json.encode(result))


def _write_parquet(db: Connection, table: str, records: Iterable[object], path: Path) -> None:
    lines, longest, count = path.with_suffix(".jsonl"), 0, 0
    try:
        with lines.open("wb") as file:
            for record in records:
                longest = max(longest, file.write(msgspec.json.encode(record) + b"\n"))
                count += 1
        columns = ", ".join(f"\"{name}\": '{kind}'" for name, kind in history.column_types(db, table).items())
        largest = longest + (1 << 20)
        options = f"format = 'newline_delimited', hive_partitioning = false, maximum_object_size = {largest}"
        source = f"FROM read_json({sql_paths([lines])}, columns = {{{columns}}}, {options})"
        group = min(max(ROW_GROUP_BYTES * count // (lines.stat().st_size + 1), 1), ROW_GROUP_ROWS)
        db.execute(f"COPY ({source}) TO {literal(path)} (COMPRESSION zstd, ROW_GROUP_SIZE {group})")
    except duckdb.IOException as error:
        raise OSError(str(error)) from None
    finally:
        lines.unlink(missing_ok=True)


@contextmanager
def tables_of(runs: Sequence[Run], prefix: str = "") -> Iterator[Connection]:
    """Open the tables of these runs alone, as drafted or as published."""
    with closing(history.in_memory()) as db:
        for table in LARGE:
            history.serve_from(db, table, [run.folder / f"{prefix}{table}.parquet" for run in runs])
        history.load_results(db, [run.folder / f"{prefix}{RESULT}" for run in runs])
        yield db


def check_drafts(runs: Sequence[Run]) -> list[Checked]:
    with tables_of(runs, DRAFT) as db:
        named = db.execute("SELECT DISTINCT reused_from FROM trials WHERE reused_from IS NOT NULL").fetchall()
        sources = [source for (run_id,) in named if not (source := Run(runs[0].home, run_id)).damage and source.stored]
        paths = [source.folder / "trials.parquet" for source in sources]
        results = check(db, f"({parquet(paths)})" if paths else "trials")
    if not all(result.success for result in results):
        message = f"{explain(results)}\nThe run is kept out of history. Its files are in {runs[0].folder}."
        for run in runs:
            (run.folder / INVALID).write_text(message)
        raise FailedExpectationsError(message)
    return results


def publish(run: Run, checked: Sequence[Checked], verdicts: Sequence[Verdict]) -> None:
    """Put the drafts in place. result.json goes last: a folder counts as a stored run only while it has one."""
    result = msgspec.json.decode((run.folder / f"{DRAFT}{RESULT}").read_bytes())
    result["expectations"] = [
        {"run_id": run.id, "expectation": c.name, "success": c.success, "checked_rows": c.rows} for c in checked
    ]
    for name in (RESULT, INVALID):
        (run.folder / name).unlink(missing_ok=True)
    for table in LARGE:
        (run.folder / f"{DRAFT}{table}.parquet").replace(run.folder / f"{table}.parquet")
    _write_result(run, result, verdicts)
    (run.folder / f"{DRAFT}{RESULT}").unlink()


def replace_verdicts(run: Run, verdicts: Sequence[Verdict]) -> None:
    _write_result(run, msgspec.json.decode((run.folder / RESULT).read_bytes()), verdicts)
    load(run.home)


def _write_result(run: Run, result: Json, verdicts: Sequence[Verdict]) -> None:
    ours = {"run_id": run.id, "suite": run.plan.suite}
    result["verdicts"] = [ours | msgspec.structs.asdict(verdict) for verdict in verdicts]
    result["reviews"] = [ours | msgspec.structs.asdict(review) for review in run.reviews]
    write_atomically(run.folder / RESULT, msgspec.json.encode(result))


def load(home: Path) -> bool:
    """Bring the DuckDB file up to date. False if another process holds it; the next open then does so."""
    with history.open_history(home, wait=LOAD_PATIENCE) as db:
        return history.is_on_disk(db)


def store_records(records: Sequence[tuple[Run, list[Trial]]]) -> None:
    """Store runs that were recorded elsewhere, by a script or by the proxy.

    They pass the expectations together, or not at all.
    """
    if not records:
        return
    with closing(history.in_memory()) as db:
        for run, trials in records:
            draft(db, run, trials, bare_case_rows(trials), ledger=None)
    checked = check_drafts([run for run, _ in records])
    for run, _ in records:
        publish(run, checked, ())
    load(records[0][0].home)


def standing_verdicts(run: Run) -> list[Verdict]:
    """The verdicts that were stored, if every trial's grade in the draft is as it was then."""
    if not run.stored or run.damage:
        return []
    stored, drafted = (
        f"SELECT arm, case_id, repeat, outcome, reason {parquet([run.folder / f'{prefix}trials.parquet'])}"
        for prefix in ("", DRAFT)
    )
    with closing(duckdb.connect()) as db, suppress(duckdb.Error):
        if not db.execute(f"{drafted} EXCEPT {stored} LIMIT 1").fetchall():
            return list(map(read_verdict, msgspec.json.decode((run.folder / RESULT).read_bytes())["verdicts"]))
    return []


def judge(run: Run, prefix: str = "") -> list[Verdict]:
    """Apply the run's rule to its published tables or, with `DRAFT`, its drafted ones."""
    with tables_of([run], prefix) as db:
        return job_of(run.plan).judge(run, RunTables(db, run, alone=True))
