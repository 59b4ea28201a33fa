"""A change, file by file, and whether it strays from what the reference had to touch."""

import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from pitbird.tasks_lib.grading.patches import Hunk, extract
from pitbird.tasks_lib.grading.syntax import Definition, Source
from pitbird.tasks_lib.system.workspace import Entry, Store

NEARBY = 40
DELETED_LINES = 10
REFORMATTED_LINES = 8


@dataclass(frozen=True)
class Edit:
    path: str
    before: str | None
    after: str | None
    entry: Entry | None
    hunks: list[Hunk]

    @property
    def added(self) -> list[str]:
        return [line for hunk in self.hunks for line in hunk.side("+")]

    @property
    def removed(self) -> list[str]:
        return [line for hunk in self.hunks for line in hunk.side("-")]

    @cached_property
    def defined(self) -> dict[int, Definition]:
        """What the file defined before, by the line that each starts on."""
        return {found.lines[0]: found for found in Source(self.path, self.before).definitions()}


def edits_between(space: Store, old: str, new: str) -> dict[str, Edit]:
    changes = space.changes(old, new)
    shas = list({entry.sha for pair in changes.values() for entry in pair if entry and entry.mode != "160000"})
    text = {sha: blob.decode(errors="replace") for sha, blob in zip(shas, space.blobs(shas), strict=True)}
    # One section for each path, in the same order; a path that changes type gets two with one heading.
    sections: dict[str, list[Hunk]] = {}
    for patch in extract(space.diff(old, new, "-U0").decode(errors="replace")):
        sections.setdefault(patch.headers[0], []).extend(patch.hunks)
    return {
        path: Edit(path, before and text.get(before.sha, ""), after and text.get(after.sha, ""), after, hunks)
        for (path, (before, after)), hunks in zip(changes.items(), sections.values(), strict=True)
    }


def _squashed(line: str) -> str:
    return re.sub(r"[\s,;]+", "", line).replace("'", '"')


def _strays(edit: Edit, reference: Edit | None) -> Iterator[tuple[Hunk, list[str]]]:
    """Each hunk, with the lines it removes from parts of the file that the reference leaves alone.

    A part is a definition or, in a file that has none, a paragraph.
    """
    lines = (edit.before or "").split("\n")
    starts = sorted(edit.defined) or [n for n, line in enumerate(lines, 1) if not line.strip()]
    touched: dict[int, list[int]] = {}
    for hunk in reference.hunks if reference else ():
        for number in range(hunk.start or 0, (hunk.start or 0) + max(hunk.old, 1)):
            touched.setdefault(bisect_right(starts, number), []).append(number)

    def related(number: int) -> bool:
        return any(abs(number - other) <= NEARBY for other in touched.get(bisect_right(starts, number), ()))

    for hunk in edit.hunks:
        yield hunk, [line for n, line in enumerate(hunk.side("-"), hunk.start or 0) if line.strip() and not related(n)]


def deleted_unrelated(edits: Mapping[str, Edit], reference: Mapping[str, Edit]) -> str | None:
    """Describe any code that is deleted, not moved or rewritten, from parts that the reference leaves alone."""
    added = [line for edit in edits.values() for line in edit.added]
    kept, words = set(map(_squashed, added)), set(re.findall(r"\w+", "\n".join(added)))
    for path, edit in edits.items():
        theirs = reference.get(path)
        if theirs and theirs.after is None:
            continue
        gone = 0
        for hunk, strays in _strays(edit, theirs):
            lost = [line for line in strays if _squashed(line) not in kept]
            net = min(len(lost), sum(map(_has_text, hunk.side("-"))) - sum(map(_has_text, hunk.side("+"))))
            heads = (edit.defined.get(n) for n, line in enumerate(hunk.side("-"), hunk.start or 0) if line in lost)
            deleted = [found for found in heads if found and found.name and found.name not in words]
            if deleted and edit.after is not None and _are_left_unused(deleted, edit, edits):
                continue
            if edit.after is None and lost:
                return f"it deletes {path}"
            if deleted and net >= 2:
                return f"it deletes `{deleted[0].name}` from {path}"
            if len(_squashed("".join(hunk.side("+")))) < len(_squashed("".join(hunk.side("-")))) / 2:
                gone += max(net, 0)
        if gone >= DELETED_LINES:
            return f"it deletes {gone} lines of {path} that the reference keeps"
    return None


def _are_left_unused(deleted: Sequence[Definition], edit: Edit, edits: Mapping[str, Edit]) -> bool:
    """Whether the change removes the code that used these definitions. Their uses of each other alone do not count."""
    inside = {number for found in deleted for number in found.lines}
    users = "\n".join(
        line
        for other in edits.values()
        for hunk in other.hunks
        for number, line in enumerate(hunk.side("-"), hunk.start or 0)
        if other is not edit or number not in inside
    )
    waiting = list(deleted)
    while freed := [found for found in waiting if _names(found, users)]:
        users = "\n".join(found.node.text() for found in freed)
        waiting = [found for found in waiting if found not in freed]
    return not waiting and not any(_names(found, other.after or "") for found in deleted for other in edits.values())


def _names(found: Definition, text: str) -> bool:
    return bool(re.search(rf"(?<!\w){re.escape(found.name)}(?!\w)", text))


def reformatted(edits: Mapping[str, Edit], reference: Mapping[str, Edit]) -> str | None:
    """Describe any lines that change only in spacing, wrapping or quotes, away from the reference's edits."""
    for path, edit in edits.items():
        moved, count = Counter(edit.added), 0
        rewritten = _squashed("".join(edit.added))
        for _, strays in _strays(edit, reference.get(path)):
            count += sum(not moved[line] and _squashed(line) in rewritten for line in strays)
        length = sum(map(_has_text, (edit.before or "").split("\n")))
        if count >= REFORMATTED_LINES or (count >= 4 and count * 2 >= length):
            return f"it reformats {count} lines of {path} that the change has no need to touch"
    return None


def _has_text(line: str) -> bool:
    return bool(line.strip())
