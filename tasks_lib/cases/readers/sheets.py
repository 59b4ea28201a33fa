"""CSV files, through DuckDB's reader, which works out the separator and copes with ragged rows."""

from collections.abc import Iterator
from pathlib import Path

from pitbird.tasks_lib.cases.readers.rows import MAX_ROW_BYTES, MAX_ROWS, Line, check_count
from pitbird.tasks_lib.config.user_files import text_pieces
from pitbird.tasks_lib.model import PitbirdError
from pitbird.tasks_lib.system.scratch import scratch
from pitbird.tasks_lib.system.sql_text import sql_paths

BATCH = 256
OPTIONS = f"""header = false, all_varchar = true, null_padding = true, quote = '"', escape = '"', comment = '',
    parallel = false, sample_size = -1, hive_partitioning = false, max_line_size = {MAX_ROW_BYTES}"""


def read_sheet(path: Path) -> Iterator[Line]:
    """The rows that hold anything, each with the line on which it starts."""
    with scratch() as folder:
        with (copy := folder / "sheet.csv").open("w", encoding="utf-8") as file:
            file.writelines(text_pieces(path))
        with copy.open("rb") as written:
            empty = [line == b"\n" for line in written]
        at = 0
        for row in _records(copy, path, len(empty)):
            if row == (None,):
                continue
            while at < len(empty) and empty[at]:
                at += 1
            text = [cell or "" for cell in row]
            if any(trimmed := [cell.strip() for cell in text]):
                yield at + 1, trimmed
            at += 1 + sum(cell.count("\n") for cell in text)


def _records(copy: Path, path: Path, lines: int) -> Iterator[tuple[str | None, ...]]:
    import duckdb

    source = f"FROM read_csv({sql_paths([copy])}, {OPTIONS})"
    try:
        with duckdb.connect(config={"memory_limit": "300MB", "temp_directory": str(copy.parent)}) as db:
            if lines > MAX_ROWS:
                check_count(path, db.execute(f"SELECT count(*) {source}").fetchall()[0][0] - 1)
            found = db.execute(source)
            while batch := found.fetchmany(BATCH):
                yield from batch
    except duckdb.Error as error:
        cause = str(error).splitlines()[0].replace(str(copy), path.name)
        fix = 'Check that each " is closed, and doubled inside a cell.'
        raise PitbirdError(path, f"cannot be read as CSV ({cause})", fix) from None
