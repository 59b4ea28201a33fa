"""CSV files, through DuckDB's reader, which works out the separator and copes with ragged rows."""

from pathlib import Path

from pitbird.tasks_lib.cases.readers.rows import MAX_ROW_BYTES, MAX_ROWS, Cells, check_count
from pitbird.tasks_lib.config.user_files import read_text
from pitbird.tasks_lib.model import PitbirdError
from pitbird.tasks_lib.system.scratch import scratch
from pitbird.tasks_lib.system.sql_text import sql_paths

OPTIONS = f"""header = false, all_varchar = true, null_padding = true, quote = '"', escape = '"', comment = '',
    parallel = false, sample_size = -1, hive_partitioning = false, max_line_size = {MAX_ROW_BYTES}"""


def read_sheet(path: Path) -> Cells:
    """The rows that hold anything, each with the line on which it starts."""
    import duckdb

    lines = read_text(path).replace("\r\n", "\n").replace("\r", "\n").split("\n")
    with scratch() as folder, duckdb.connect() as db:
        (copy := folder / "sheet.csv").write_text("\n".join(lines), encoding="utf-8")
        try:
            found = db.execute(f"FROM read_csv({sql_paths([copy])}, {OPTIONS}) LIMIT {MAX_ROWS + 2}").fetchall()
        except duckdb.Error as error:
            cause = str(error).splitlines()[0].replace(str(copy), path.name)
            fix = 'Check that each " is closed, and doubled inside a cell.'
            raise PitbirdError(path, f"cannot be read as CSV ({cause})", fix) from None
    check_count(path, len(found) - 1)
    cells: Cells = []
    at = 0
    for row in found:
        if row == (None,):
            continue
        while at < len(lines) and not lines[at]:
            at += 1
        text = [cell or "" for cell in row]
        if any(trimmed := [cell.strip() for cell in text]):
            cells.append((at + 1, trimmed))
        at += 1 + sum(cell.count("\n") for cell in text)
    return cells
