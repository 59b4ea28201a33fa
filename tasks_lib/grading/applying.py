"""From the edits in a model's reply to a tree: as they are written if git takes them, and else repaired."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Literal

from pitbird.tasks_lib.grading import patches
from pitbird.tasks_lib.grading.drafts import after_final_heading, without_drafts
from pitbird.tasks_lib.grading.forms import edits_in
from pitbird.tasks_lib.grading.forms.file_edit import FileEdit
from pitbird.tasks_lib.grading.lone_function import with_function
from pitbird.tasks_lib.grading.paths import is_doc, is_test
from pitbird.tasks_lib.grading.placing import NoPlaceError
from pitbird.tasks_lib.grading.rewriting import rewritten
from pitbird.tasks_lib.grading.syntax import Source
from pitbird.tasks_lib.model import CodeCase, CommitCase, Reason, Reply
from pitbird.tasks_lib.system.workspace import Entry, GitError, Workspace

MAX_PATCH_BYTES, MAX_REPAIRED_HUNKS = 4 << 20, 500


class BadPatchError(Exception):
    def __init__(self, reason: Reason, detail: str) -> None:
        self.reason, self.detail = reason, detail


def applied(space: Workspace, case: CodeCase, reply: Reply) -> tuple[str, Literal["as_written", "repaired"] | None]:
    if len(reply.edits or reply.text) > MAX_PATCH_BYTES:
        raise BadPatchError(Reason.TOO_LARGE, f"the change is over {MAX_PATCH_BYTES >> 20} MB")
    try:
        if reply.edits is not None:
            return space.apply(case.start, reply.edits) if reply.edits else case.start, None
        text = reply.text.encode(errors="replace").decode()
        try:
            return _from_text(space, case, text)
        except BadPatchError as error:
            if error.reason not in (Reason.NO_DIFF, Reason.WILL_NOT_APPLY) or not (tree := _rebuilt(space, case, text)):
                raise
            return tree, "repaired"
    except GitError as error:
        if re.search(r"No space left|quota exceeded|unable to (read|write)|failed to read", str(error)):
            raise
        raise BadPatchError(Reason.WILL_NOT_APPLY, " ".join(str(error).replace("error: ", "").split())[:300]) from None


def _from_text(space: Workspace, case: CodeCase, text: str) -> tuple[str, Literal["as_written", "repaired"]]:
    if not (written := edits_in(text, case.files)):
        raise BadPatchError(Reason.NO_DIFF, "the reply holds no diff, edit block or named file")
    paths = (path for e in written for path in (e.path, e.moved_to or "", *(e.patch.paths if e.patch else ())))
    if outside := next((path for path in paths if patches.leaves_workspace(path) or "\0" in path), None):
        raise BadPatchError(Reason.LEAVES_WORKSPACE, f"the diff names {outside!r}")
    if len({edit.path for edit in written}) == len(written) and (tree := _as_written(space, case.start, written)):
        return tree, "as_written"
    if sum(len(edit.replacements) or 1 for edit in written) > MAX_REPAIRED_HUNKS:
        raise BadPatchError(Reason.TOO_LARGE, f"it needs repair, and has over {MAX_REPAIRED_HUNKS} hunks")
    files = Files(space, case)
    by_path = defaultdict(list)
    for edit in after_final_heading(text, [files.located(edit) for edit in written]):
        by_path[edit.path].append(edit)
    final = {path: without_drafts(edits, files.text(path)) for path, edits in by_path.items()}
    if sum(map(len, final.values())) == len(written) > len(final) and (tree := _as_written(space, case.start, written)):
        return tree, "as_written"
    return space.replace(case.start, files.after(final)), "repaired"


def _rebuilt(space: Workspace, case: CodeCase, text: str) -> str | None:
    if not (isinstance(case, CommitCase) and case.rebuilt_from and case.reference) or patches.extract(text):
        return None
    path = case.files[0]
    written = with_function(Source(path, Files(space, case).text(path)), case.reference, text)
    return written and space.with_text(case.start, path, written)


def _as_written(space: Workspace, start: str, edits: Sequence[FileEdit]) -> str | None:
    found = [edit.patch for edit in edits if edit.patch]
    prefixed = all((patch.name("+++ ") or "b/").lstrip('"').startswith(("b/", patches.NO_FILE)) for patch in found)
    try:
        whole = prefixed and len(found) == len(edits) and patches.as_written(found)
        return space.apply(start, whole) if whole else None
    except GitError:
        return None


class Files:
    """The files that a case starts from."""

    def __init__(self, space: Workspace, case: CodeCase) -> None:
        self.space, self.case = space, case

    @cached_property
    def entries(self) -> dict[str, Entry]:
        return self.space.entries(self.case.start)

    def text(self, path: str) -> str | None:
        entry = self.entries.get(path)
        return next(self.space.blobs([entry.sha])).decode(errors="surrogateescape") if entry else None

    def located(self, edit: FileEdit) -> FileEdit:
        """Correct a path that lacks a folder or has one too many, if just one file can be meant."""
        path, known = edit.path.removeprefix("./"), self.case.files
        if not path:
            sources = [name for name in known or self.entries if not (is_test(name) or is_doc(name))]
            return replace(edit, path=sources[0]) if len(sources) == 1 else edit
        for names in () if path in self.entries or path in known else (known, () if edit.creates else self.entries):
            if found := [name for name in names if name.endswith(f"/{path}") or path.endswith(f"/{name}")]:
                is_new = edit.creates and found[0] in self.entries
                return replace(edit, path=path if found[1:] or is_new else found[0])
        return replace(edit, path=path)

    def after(self, edits: dict[str, list[FileEdit]]) -> dict[str, Entry | None]:
        """The entries that change. An edit to a test or to docs that fits nowhere is left out, if another fits."""
        changed: dict[str, Entry | None] = {}
        problems = {}
        for path, of_file in edits.items():
            try:
                changed |= self._changed(path, of_file)
            except NoPlaceError as error:
                problems[path] = f"{path}: {error}" if path else "an edit does not name its file"
        fatal = [problem for path, problem in problems.items() if not (changed and (is_test(path) or is_doc(path)))]
        if fatal:
            raise BadPatchError(Reason.WILL_NOT_APPLY, "; ".join(fatal)[:300])
        return changed

    def _changed(self, path: str, edits: list[FileEdit]) -> dict[str, Entry | None]:
        if not path:
            raise NoPlaceError
        if (text := rewritten(self.text(path), edits)) is None:
            return {path: None}
        sha = self.space.add_blob(text.encode(errors="surrogateescape"))
        mode = edits[-1].mode or (self.entries[path].mode if path in self.entries else "100644")
        return {path: None} | {edits[-1].moved_to or path: Entry(mode, sha)}
