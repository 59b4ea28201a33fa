"""Unified diffs."""

from collections.abc import Iterator
from itertools import pairwise

from pitbird.tasks_lib.grading.forms.file_edit import FileEdit, Replacement
from pitbird.tasks_lib.grading.patches import NO_FILE, FilePatch, Hunk, blocks, parse


def read(reply: str) -> Iterator[FileEdit]:
    for block in blocks(reply):
        yield from (_edit(block.at, patch) for patch in parse(block))


def _edit(at: int, patch: FilePatch) -> FileEdit:
    paths = patch.paths or [""]
    edit = FileEdit(at, paths[0], list(map(_replacement, patch.hunks)), patch=patch)
    edit.mode = patch.name("new file mode ") or patch.name("new mode ")
    edit.creates = patch.name("--- ") == NO_FILE or bool(patch.name("new file mode "))
    edit.deletes = patch.name("+++ ") == NO_FILE or bool(patch.name("deleted file mode "))
    edit.moved_to = paths[-1] if paths[-1] != paths[0] else None
    unended = {line[:1] for hunk in patch.hunks for line, then in pairwise(hunk.lines) if then.startswith("\\")}
    edit.final_newline = unended == {"-"} if unended else None
    return edit


def _replacement(hunk: Hunk) -> Replacement:
    lines = [(line[:1].strip() or " ", line[1:].rstrip("\r")) for line in hunk.lines if not line.startswith("\\")]
    heading = hunk.header.lstrip("@").partition("@@")[2].strip()
    return Replacement(lines, hunk.start, [heading] if heading else [])
