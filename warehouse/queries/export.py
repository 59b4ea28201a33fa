"""A run's trials, for other programs."""

from pathlib import Path

from pitbird.tasks_lib.model import Json
from pitbird.tasks_lib.system.sql_text import literal
from pitbird.warehouse.history import Connection, column_types, rows

CONTROLS = r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x{9f}]"


def _trials(run_id: str) -> str:
    return f"FROM trials WHERE run_id = {literal(run_id)} ORDER BY arm, case_id, repeat"


def graded_answers(db: Connection, run_id: str) -> list[Json]:
    return rows(db, f"SELECT arm, case_id, repeat, outcome, reason, detail, answer, seconds {_trials(run_id)}")


def copy_to_parquet(db: Connection, run_id: str, out: Path) -> None:
    db.execute(f"COPY ({_trials(run_id)}) TO {literal(out.resolve())} (FORMAT parquet)")


def copy_to_csv(db: Connection, run_id: str, out: Path) -> None:
    types = column_types(db, "trials")
    columns = ", ".join(_inert(name, kind) if "VARCHAR" in kind else f'"{name}"' for name, kind in types.items())
    db.execute(f"COPY (SELECT {columns} {_trials(run_id)}) TO {literal(out.resolve())} (FORMAT csv)")


def _inert(column: str, kind: str) -> str:
    """Put an apostrophe before text that starts with = + - or @, which a spreadsheet would run."""
    text = f"to_json({column})::VARCHAR" if kind != "VARCHAR" else column
    return (
        rf"regexp_replace(regexp_replace({text}, '{CONTROLS}', chr(65533), 'g'), '^(\s*[=+@-]|[\t\r])', "
        rf"'''\1') AS {column}"
    )
