"""A whole file in a fence, under its name."""

import re
from collections.abc import Iterator
from itertools import pairwise

from pitbird.tasks_lib.grading.forms.file_edit import FileEdit, path_alone, path_in
from pitbird.tasks_lib.grading.patches import blocks

ANOTHER_FORM = re.compile(r"@@|diff --git |\*\*\* (Begin Patch|\w+ File:)|[<-]{5,9} ?SEARCH")
COMMENT = re.compile(r"(#|//|--|/\*|<!--) ")
NOT_A_FILE = ("diff", "patch", "console", "output")


def read(reply: str) -> Iterator[FileEdit]:
    """The name is in the fence's own line, in a comment at the top, or in the line above."""
    for before, block in pairwise(blocks(reply)):
        lines = [line.rstrip("\r") for line in block.lines]
        if not (block.fenced and lines) or block.info in NOT_A_FILE or any(map(ANOTHER_FORM.match, lines)):
            continue
        above = next((line for line in reversed(before.lines) if line.strip()), "")
        path = path_in(re.split(r"[ :=]", block.info)[-1]) or path_in(above)
        if not path and (comment := COMMENT.match(lines[0])):
            path, lines = path_alone(lines[0][comment.end() :].removesuffix("*/")), lines[1:]
        if path:
            yield FileEdit(block.at, path, whole=lines)
