"""Telling a reply's final edits from its drafts."""

import re
from collections.abc import Sequence

from pitbird.tasks_lib.grading.forms.file_edit import FileEdit
from pitbird.tasks_lib.grading.patches import blocks
from pitbird.tasks_lib.grading.placing import NoPlaceError, Splice
from pitbird.tasks_lib.grading.rewriting import rewritten, splices_of

FINAL = re.compile(r"\bfinal(,? \w+)? (answer|diff|patch|version)( is( \w+)*)?\W*$", re.I)


def after_final_heading(reply: str, edits: list[FileEdit]) -> list[FileEdit]:
    """Only what follows a line such as "The final diff:", if that goes over a file again."""
    prose = ((at, line) for block in blocks(reply) if not block.fenced for at, line in enumerate(block.lines, block.at))
    heading = max((at for at, line in prose if FINAL.search(line[-200:])), default=0)
    before, after = {edit.path for edit in edits if edit.at < heading}, [edit for edit in edits if edit.at > heading]
    return after if before & {edit.path for edit in after} else edits


def without_drafts(edits: Sequence[FileEdit], text: str | None) -> list[FileEdit]:
    """Of the edits to one file, drop those that a later one writes again, and earlier diffs that fit nowhere."""
    if not edits[1:]:
        return list(edits)
    kept: list[tuple[FileEdit, list[Splice]]] = []
    for edit in edits:
        try:
            splices = splices_of(edit, text)
        except NoPlaceError:
            splices = []  # it may build on an earlier edit
        kept = [(earlier, theirs) for earlier, theirs in kept if not _redoes(splices, theirs, edit.is_a_step)]
        kept.append((edit, splices))
    final: list[FileEdit] = []
    for edit, _ in kept[:-1]:
        try:
            text = rewritten(text, [edit])
        except NoPlaceError:
            if not edit.is_a_step:
                continue
        final.append(edit)
    return [*final, edits[-1]]


def _redoes(later: list[Splice], earlier: list[Splice], is_a_step: bool) -> bool:
    """Two steps may each add their own lines in one place, where two diffs are two tries at it."""
    if is_a_step:
        return any(
            one == other or max(one.start, other.start) < min(one.end, other.end) for one in later for other in earlier
        )
    return any(
        one.start == other.start or (one.start < other.end and other.start < one.end)
        for one in later
        for other in earlier
    )
