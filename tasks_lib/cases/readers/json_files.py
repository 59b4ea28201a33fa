"""JSON Lines and JSON arrays, read a row at a time."""

import json
import re
from collections.abc import Iterator
from itertools import count
from pathlib import Path

from pitbird.tasks_lib.cases.readers.rows import MAX_ROW_BYTES, Row, check_count
from pitbird.tasks_lib.config.user_files import text_pieces
from pitbird.tasks_lib.config.validate import MAX_DEPTH, too_deep
from pitbird.tasks_lib.model import Json, PitbirdError

LONG_LINE = 1 << 18
BETWEEN = re.compile(r"(?:[\s,\ufeff\x1a]+|(?:#|//)[^\n]*\n)*")
HALF_PAIR = re.compile(r"\\u[dD][89a-fA-F]")


class Cursor:
    """A place in a file. It holds only the text that has been looked at, from there on."""

    def __init__(self, path: Path) -> None:
        self._pieces, self._text, self._at, self.line = text_pieces(path), "", 0, 1

    def _hold(self, size: int) -> None:
        if (missing := self._at + size - len(self._text)) > 0:
            pieces = []
            while missing > 0 and (piece := next(self._pieces, None)) is not None:
                pieces.append(piece)
                missing -= len(piece)
            if pieces:
                self._text, self._at = "".join([self._text[self._at :], *pieces]), 0

    def ahead(self, size: int) -> str:
        self._hold(size)
        return self._text[self._at : self._at + size]

    def rest_of_line(self) -> int:
        """Its length, or 0 if it is long or has no end."""
        self._hold(LONG_LINE)
        return max(self._text.find("\n", self._at, self._at + LONG_LINE) + 1 - self._at, 0)

    def advance(self, size: int) -> None:
        self.line += self._text.count("\n", self._at, self._at + size)
        self._at = min(self._at + size, len(self._text))

    def skip_line(self) -> None:
        while not (size := self.rest_of_line()) and self.ahead(1):
            self.advance(LONG_LINE)
        self.advance(size)

    def next_character(self) -> str:
        """Skip white space, commas and comments. At the end of the file it is empty."""
        while start := self.ahead(2):
            if (between := BETWEEN.match(self._text, self._at)) and between[0]:
                self.advance(len(between[0]))
            elif start.startswith(("#", "//")):
                self.skip_line()
            else:
                break
        return start[:1]


def json_rows(path: Path) -> Iterator[Row]:
    """Read objects, one after another or in an array. One that cannot be read comes as its error."""
    cursor, decoder, line = Cursor(path), json.JSONDecoder(object_pairs_hook=_no_repeats), 1
    cursor.advance(is_array := cursor.next_character() == "[")
    for rows in count(1):
        if not (first := cursor.next_character()):
            break
        place = f"{path}, line {(line := cursor.line)}"
        if is_array and first == "]":
            cursor.advance(1)
            if not cursor.next_character():
                return
            yield place, PitbirdError(place, "not valid JSON (more follows the array)", "Put all rows in one array.")
            continue
        check_count(path, rows)
        try:
            value, source = _decode(decoder, cursor)
            cursor.advance(len(source))
            yield place, _checked(value, source, place)
        except (ValueError, RecursionError) as error:
            too_nested = isinstance(error, RecursionError)
            problem = f"nested more than {MAX_DEPTH} deep" if too_nested else getattr(error, "msg", error)
            if (further := getattr(error, "lineno", 1) - 1) > 0:
                problem = f"{problem}, seen at line {line + further}"
            fix = "Write each row as one JSON object, with plain double quotes."
            yield place, PitbirdError(place, f"not valid JSON ({problem})", fix)
            cursor.skip_line()
    if is_array:
        fix = "End it with ]."
        raise PitbirdError(f"{path}, line {line}", "the array is never closed, so the file may be cut off", fix)


def _decode(decoder: json.JSONDecoder, cursor: Cursor) -> tuple[object, str]:
    """One value and its text. It is decoded from a slice, as an error costs time for all the text before it."""
    size = cursor.rest_of_line() or 4096
    while True:
        piece = cursor.ahead(size)
        try:
            value, length = decoder.raw_decode(piece)
            return value, piece[:length]
        except json.JSONDecodeError as error:
            cut_short = error.pos >= len(piece.rstrip()) - 6 or error.msg.startswith("Unterminated")
            if not cut_short or len(piece) < size:
                raise
            if size > MAX_ROW_BYTES:
                raise ValueError(f"the row is over {MAX_ROW_BYTES >> 20} MB") from None
            size = min(size * 4, MAX_ROW_BYTES + 1)


def _no_repeats(pairs: list[tuple[str, object]]) -> Json:
    found = dict(pairs)
    if len(found) < len(pairs):
        names = [name for name, _ in pairs]
        raise ValueError(f"the key {next(name for name in found if names.count(name) > 1)!r} appears twice")
    return found


def _checked(value: object, source: str, place: str) -> Json | PitbirdError:
    if not isinstance(value, dict):
        return PitbirdError(place, "the row is not a JSON object", 'Write it as {"field": ...}.')
    if source.count("{") + source.count("[") > MAX_DEPTH and too_deep(value):
        return PitbirdError(place, f"nested more than {MAX_DEPTH} deep", "Flatten it.")
    if HALF_PAIR.search(source) and re.search("[\ud800-\udfff]", json.dumps(value, ensure_ascii=False)):
        return PitbirdError(place, "a \\u escape is half of a surrogate pair", "Remove it.")
    return value
