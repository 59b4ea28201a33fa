"""SEARCH/REPLACE blocks, each under its file's name."""

import re
from collections.abc import Iterator
from difflib import SequenceMatcher

from pitbird.tasks_lib.grading.forms.file_edit import FileEdit, Replacement, path_in

OPENING, DIVIDER = re.compile(r"[<-]{5,9} ?SEARCH>?\s*"), re.compile(r"={5,9}\s*")
CLOSING = re.compile(r"[>+]{5,9} ?REPLACE\s*")
MOST_MATCHED = 1000  # lines, past which finding those that stay the same is slow
LINES_ABOVE = 3  # where its name may be


def read(reply: str) -> Iterator[FileEdit]:
    """A block with no name is for the same file as the one before."""
    lines, path, start, ended = [line.rstrip("\r") for line in reply.split("\n")], "", None, 0
    for at, line in enumerate(lines):
        if OPENING.fullmatch(line):
            start = at
        elif start is not None and CLOSING.fullmatch(line):
            above = [line for line in lines[ended:start] if line.strip()][-LINES_ABOVE:]
            path = next(filter(None, map(path_in, reversed(above))), path)
            body = lines[start + 1 : at]
            dividers = [n for n, line in enumerate(body) if DIVIDER.fullmatch(line)]
            # Others may underline a title, on both sides. With no middle one it is unreadable, and so fits nowhere.
            middle = dividers[len(dividers) // 2] if len(dividers) % 2 else None
            old, new = (lines[start:at], []) if middle is None else (body[:middle], body[middle + 1 :])
            yield FileEdit(start, path, [_replacement(old, new)], is_a_step=True)
            start, ended = None, at + 1


def _replacement(old: list[str], new: list[str]) -> Replacement:
    lines, whole = [], [("replace", 0, len(old), 0, len(new))]
    steps = SequenceMatcher(None, old, new).get_opcodes() if len(old) + len(new) <= MOST_MATCHED else whole
    for kind, start, end, new_start, new_end in steps:
        lines += [(" " if kind == "equal" else "-", line) for line in old[start:end]]
        lines += [("+", line) for line in new[new_start:new_end] if kind != "equal"]
    return Replacement(lines, at_the_end=not old)
