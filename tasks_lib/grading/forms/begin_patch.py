"""The `*** Begin Patch` format of OpenAI's models."""

import re
from collections.abc import Iterator

from pitbird.tasks_lib.grading.forms.file_edit import FileEdit, Replacement
from pitbird.tasks_lib.grading.patches import HUNK

HEADER = re.compile(r"\*\*\* (Add|Update|Delete) File: *(.+)")


def read(reply: str) -> Iterator[FileEdit]:
    lines = [line.rstrip("\r") for line in reply.split("\n")]
    for at, line in enumerate(lines):
        if header := HEADER.match(line):
            edit = FileEdit(at, header[2].strip(), creates=header[1] == "Add", deletes=header[1] == "Delete")
            _read_body(edit, map(lines.__getitem__, range(at + 1, len(lines))))
            yield edit


def _read_body(edit: FileEdit, lines: Iterator[str]) -> None:
    parts = [Replacement()]
    for line in lines:
        if line.startswith("*** Move to:"):
            edit.moved_to = line.partition(":")[2].strip()
        elif line.startswith("*** End of File"):
            parts[-1].at_the_end = True
        elif numbered := HUNK.match(line):
            parts += [Replacement()] * bool(parts[-1].lines)
            parts[-1].line = int(numbered[1]) if numbered[1] else None
            parts[-1].under += filter(None, [line[numbered.end() :].strip("@ ")])
        elif line[:1] in ("", " ", "+", "-"):
            parts[-1].lines.append((line[:1] or " ", line[1:]))
        else:
            break
    edit.replacements = [part for part in parts if any(marker != " " for marker, _ in part.lines)]
    for part in edit.replacements:
        while part.lines[-1] == (" ", ""):
            part.lines.pop()
        part.at_the_end |= not part.under and all(marker == "+" for marker, _ in part.lines)
