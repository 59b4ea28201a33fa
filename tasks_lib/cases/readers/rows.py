"""Rows that know their place, and those under the header of a sheet."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from functools import lru_cache
from itertools import chain, islice, pairwise
from pathlib import Path

from pitbird.tasks_lib.model import Json, PitbirdError

MAX_ROWS = 1_000_000
MAX_ROW_BYTES = 16 << 20
WHOLE_ROW = "row"  # its name in a template
HEADER_WITHIN = 100  # rows

Line = tuple[int, list[str]]  # of a sheet, with its number
Cells = list[Line]
Row = tuple[str, Json | PitbirdError]

TOTAL = re.compile(r"(grand )?totals?:?", re.I)


@lru_cache(maxsize=4096)
def field_name(header: str) -> str:
    return re.sub(r"[\s-]+", "_", header.strip().lower())


class SheetRow(dict[str, str]):
    """A row whose every value is text, so that a list has to be written as JSON."""


def check_count(path: Path, rows: int) -> None:
    if rows > MAX_ROWS:
        raise PitbirdError(path, f"there are more than {MAX_ROWS:,} rows", "Split the file.")


def header_at(cells: Cells, anchors: Collection[str]) -> int | None:
    """The first of the top rows that has the most of these columns. Rows above it are a title."""
    top = [row for _, row in cells[:HEADER_WITHIN]]
    scores = [(sum(field_name(cell) in anchors for cell in row), sum(map(bool, row)) > 1) for row in top]
    return scores.index(best) if scores and (best := max(scores))[0] else None


def sheet_rows(unit: str, lines: Iterable[Line], anchors: Collection[str]) -> Iterator[Row]:
    """The rows under the header. `unit` is their place, less its number."""
    if not (cells := list(islice(rest := iter(lines), HEADER_WITHIN))):
        return
    if (top := header_at(cells, anchors)) is None:
        widths = [sum(map(bool, row)) for _, row in cells]
        top = next(at for at, width in enumerate(widths) if 2 * width > max(widths))
    header = cells[top][1]
    names = [field_name(cell) for cell in header]
    if twice := next((name for name, count in Counter(names).items() if name and count > 1), None):
        raise PitbirdError(f"{unit} {cells[top][0]}", f"the column {twice!r} appears twice", "Merge the two.")
    nameless = [at for at, name in enumerate(header) if at and not name]  # the first may be pandas' or R's index
    for (line, row), (next_line, _) in pairwise(chain(cells[top + 1 :], rest, [(0, [])])):
        place = f"{unit} {line}"
        if row[0].lower() == header[0].lower() and [field_name(cell) for cell in row] == names:
            continue
        if row[0] == "```" and not any(row[1:]):  # it was pasted from a chat
            continue
        if not next_line and TOTAL.fullmatch(next(filter(None, row))):
            yield (
                place,
                PitbirdError(place, "the last row looks like a total", "Delete it or, if it is data, move it up."),
            )
        elif any(row[at] for at in nameless):
            fix = "Name every column, and put quotes round text that holds the separator."
            yield place, PitbirdError(place, "the row has more cells than the header", fix)
        else:
            yield place, SheetRow((name, cell) for name, cell in zip(header, row, strict=True) if name)
