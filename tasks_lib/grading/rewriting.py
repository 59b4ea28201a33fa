"""A file's text after a model's edits to it."""

import re
from collections.abc import Sequence

from pitbird.tasks_lib.grading.forms.file_edit import FileEdit
from pitbird.tasks_lib.grading.placing import NoPlaceError, Splice, Text

ELISION = re.compile(r"\W*((\.\.\.|…).*\b(rest|existing|unchanged|same)\b|(rest of|existing code|remaining)\b)", re.I)
SMALL_FILE, LEAST_KEPT = 10, 0.5


def lines_of(text: str | None) -> list[str]:
    return text.removesuffix("\n").split("\n") if text else []


def splices_of(edit: FileEdit, text: str | None) -> list[Splice]:
    lines = lines_of(text)
    if text is None and any(marker != "+" and line for part in edit.replacements for marker, line in part.lines):
        raise NoPlaceError("there is no such file")
    if edit.whole is not None:
        _check_whole(edit.whole, lines)
        return [Splice(0, len(lines), tuple(edit.whole))]
    if edit.deletes or edit.creates or text is None:
        if edit.deletes and text is None:
            raise NoPlaceError("there is no such file")
        new = (line for part in edit.replacements for marker, line in part.lines if marker != "-")
        return [Splice(0, len(lines), tuple(new))]
    return Text(lines).splices(edit.replacements)


def _check_whole(new: Sequence[str], old: Sequence[str]) -> None:
    """Refuse an excerpt, which would delete the rest of the file."""
    had = {line.strip() for line in old}
    is_short = len(old) > SMALL_FILE and len(new) < LEAST_KEPT * len(old)
    if is_short or any(ELISION.match(line[:500]) and line.strip() not in had for line in new):
        raise NoPlaceError("the reply gives a part of it, and no diff")


def rewritten(text: str | None, edits: Sequence[FileEdit]) -> str | None:
    """Apply the edits in turn. None is no file. New lines end as the file's own do."""
    for edit in edits:
        lines, ending = lines_of(text), "\r" if "\r\n" in (text or "") else ""
        for start, end, new in reversed(splices_of(edit, text)):
            lines[start:end] = [line + ending for line in new]
        ends = (not text or text.endswith("\n")) if edit.final_newline is None else edit.final_newline
        joined = "\n".join(lines)
        text = None if edit.deletes else f"{joined}\n" if ends and lines else joined.removesuffix("\r")
    return text
