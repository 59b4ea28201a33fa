"""Files of records (JSON Lines, a JSON array, or a sheet) as rows that know their place."""

import json
import re
from collections import Counter
from collections.abc import Collection, Iterator
from functools import lru_cache
from pathlib import Path

from pitbird.tasks_lib.config.user_files import read_text
from pitbird.tasks_lib.config.validate import MAX_DEPTH, too_deep
from pitbird.tasks_lib.model import Json, PitbirdError

MAX_ROWS = 1_000_000
MAX_ROW_BYTES = 16 << 20
WHOLE_ROW = "row"  # its name in a template
HEADER_WITHIN = 100  # rows

Cells = list[tuple[int, list[str]]]
Row = tuple[str, Json | PitbirdError]

BETWEEN = re.compile(r"(?:[\s,\ufeff\x1a]+|(?:#|//)[^\n]*)*")
TOTAL = re.compile(r"(grand )?totals?:?", re.I)
HALF_PAIR = re.compile(r"\\u[dD][89a-fA-F]")


@lru_cache(maxsize=4096)
def field_name(header: str) -> str:
    return re.sub(r"[\s-]+", "_", header.strip().lower())


class SheetRow(dict[str, str]):
    """A row whose every value is text, so that a list has to be written as JSON."""


def check_count(path: Path, rows: int) -> None:
    if rows > MAX_ROWS:
        raise PitbirdError(path, f"there are more than {MAX_ROWS:,} rows", "Split the file.")


def _no_repeats(pairs: list[tuple[str, object]]) -> Json:
    found = dict(pairs)
    if len(found) < len(pairs):
        names = [name for name, _ in pairs]
        raise ValueError(f"the key {next(name for name in found if names.count(name) > 1)!r} appears twice")
    return found


def json_rows(path: Path) -> Iterator[Row]:
    """Read objects, one after another or in an array. One that cannot be read comes as its error."""
    text = read_text(path).replace("\r\n", "\n").replace("\r", "\n")
    decoder = json.JSONDecoder(object_pairs_hook=_no_repeats)

    def skip(position: int) -> int:
        return match.end() if (match := BETWEEN.match(text, position)) else position

    at, line, counted, rows = skip(0), 1, 0, 0
    array = text.startswith("[", at)
    at = skip(at + array)
    while at < len(text) and not (array and text[at] == "]" and skip(at + 1) == len(text)):
        line, counted, rows = line + text.count("\n", counted, at), at, rows + 1
        place = f"{path}, line {line}"
        check_count(path, rows)
        try:
            value, end = _decode(decoder, text, at)
            yield place, _checked(value, text[at:end], place)
        except (ValueError, RecursionError) as error:
            too_nested = isinstance(error, RecursionError)
            problem = f"nested more than {MAX_DEPTH} deep" if too_nested else getattr(error, "msg", error)
            if (further := getattr(error, "lineno", 1) - 1) > 0:
                problem = f"{problem}, seen at line {line + further}"
            fix = "Write each row as one JSON object, with plain double quotes."
            yield place, PitbirdError(place, f"not valid JSON ({problem})", fix)
            end = text.find("\n", at) + 1 or len(text)
        at = skip(end)
    if array and at >= len(text):
        fix = "End it with ]."
        raise PitbirdError(f"{path}, line {line}", "the array is never closed, so the file may be cut off", fix)


def _decode(decoder: json.JSONDecoder, text: str, at: int) -> tuple[object, int]:
    """Decode one value from a slice, since an error costs time in proportion to the text before it."""
    end = text.find("\n", at) + 1 or len(text)
    size = min(end - at, 4096) if end - at > MAX_ROW_BYTES >> 8 else end - at
    while True:
        piece = text[at : at + size]
        try:
            value, length = decoder.raw_decode(piece)
            return value, at + length
        except json.JSONDecodeError as error:
            cut_short = error.pos >= len(piece.rstrip()) - 6 or error.msg.startswith("Unterminated")
            if not cut_short or at + size >= len(text):
                raise
            if size > MAX_ROW_BYTES:
                raise ValueError(f"the row is over {MAX_ROW_BYTES >> 20} MB") from None
            size = min(size * 4, MAX_ROW_BYTES + 1)


def _checked(value: object, source: str, place: str) -> Json | PitbirdError:
    if not isinstance(value, dict):
        return PitbirdError(place, "the row is not a JSON object", 'Write it as {"field": ...}.')
    if source.count("{") + source.count("[") > MAX_DEPTH and too_deep(value):
        return PitbirdError(place, f"nested more than {MAX_DEPTH} deep", "Flatten it.")
    if HALF_PAIR.search(source) and re.search("[\ud800-\udfff]", json.dumps(value, ensure_ascii=False)):
        return PitbirdError(place, "a \\u escape is half of a surrogate pair", "Remove it.")
    return value


def header_at(cells: Cells, anchors: Collection[str]) -> int | None:
    """The first of the top rows that has the most of these columns. Rows above it are a title."""
    top = [row for _, row in cells[:HEADER_WITHIN]]
    scores = [(sum(field_name(cell) in anchors for cell in row), sum(map(bool, row)) > 1) for row in top]
    return scores.index(best) if scores and (best := max(scores))[0] else None


def sheet_rows(unit: str, cells: Cells, anchors: Collection[str]) -> Iterator[Row]:
    """The rows under the header. `unit` is their place, less its number."""
    if not cells:
        return
    if (top := header_at(cells, anchors)) is None:
        widths = [sum(map(bool, row)) for _, row in cells[:HEADER_WITHIN]]
        top = next(at for at, width in enumerate(widths) if 2 * width > max(widths))
    header = cells[top][1]
    names = [field_name(cell) for cell in header]
    if twice := next((name for name, count in Counter(names).items() if name and count > 1), None):
        raise PitbirdError(f"{unit} {cells[top][0]}", f"the column {twice!r} appears twice", "Merge the two.")
    nameless = [at for at, name in enumerate(header) if at and not name]  # the first may be pandas' or R's index
    for line, row in cells[top + 1 :]:
        place = f"{unit} {line}"
        if row[0].lower() == header[0].lower() and [field_name(cell) for cell in row] == names:
            continue
        if row[0] == "```" and not any(row[1:]):  # it was pasted from a chat
            continue
        if line == cells[-1][0] and TOTAL.fullmatch(next(filter(None, row))):
            yield (
                place,
                PitbirdError(place, "the last row looks like a total", "Delete it or, if it is data, move it up."),
            )
        elif any(row[at] for at in nameless):
            fix = "Name every column, and put quotes round text that holds the separator."
            yield place, PitbirdError(place, "the row has more cells than the header", fix)
        else:
            yield place, SheetRow((name, cell) for name, cell in zip(header, row, strict=True) if name)
