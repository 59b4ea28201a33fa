"""A user's own SQL."""

from pathlib import Path
from typing import Any

import duckdb

from pitbird.tasks_lib.model import PitbirdError
from pitbird.tasks_lib.runs.damage import LARGE
from pitbird.warehouse.history import DAMAGED, FILE, SMALL, VIEWS, is_on_disk, open_history

READS = (duckdb.StatementType.SELECT, duckdb.StatementType.EXPLAIN, duckdb.StatementType.COPY)


def query(home: Path, sql: str, limit: int | None = None) -> tuple[list[str], list[tuple[Any, ...]]]:
    """The names of the columns, and the rows."""
    with open_history(home) as db:
        held = home.is_dir() and not is_on_disk(db)
        try:
            if not is_on_disk(db) and any(statement.type not in READS for statement in db.extract_statements(sql)):
                problem = "another process holds it" if held else "there is none yet"
                fix = "Close it there." if held else "Make a run first."
                raise PitbirdError(home / FILE, f"{problem}, so a change would be lost", fix)
            result = db.execute(sql)
            if result is None or not result.description:
                return [], []
            return [column[0] for column in result.description], result.fetchmany(limit) if limit else result.fetchall()
        except duckdb.Error as error:
            if DAMAGED.search(str(error)) and isinstance(error, duckdb.IOException | duckdb.SerializationException):
                raise
            yours = " Your own tables are out of reach while another process holds the file." * held
            fix = f"The tables are {', '.join((*LARGE, *SMALL, *VIEWS))}.{yours}"
            raise PitbirdError("sql", str(error).rstrip(".\n"), fix) from None
