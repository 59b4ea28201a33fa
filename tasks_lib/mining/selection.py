"""Which commits could become cases, and the reason for each one that cannot."""

import re
from collections.abc import Collection, Iterator
from functools import cache
from typing import NamedTuple

from msgspec.structs import replace

from pitbird.tasks_lib.cases.folders import CaseMetadata
from pitbird.tasks_lib.cases.prompts import MAX_PROMPT_BYTES, shown_files
from pitbird.tasks_lib.grading import inline_tests
from pitbird.tasks_lib.grading.edits import Edit
from pitbird.tasks_lib.grading.patches import extract
from pitbird.tasks_lib.grading.paths import CHANGELOG, is_source, is_test, runnable
from pitbird.tasks_lib.mining.history import Change, Commit, walk, with_diffs
from pitbird.tasks_lib.mining.messages import changelog_entry, says_nothing
from pitbird.tasks_lib.mining.progress import Candidate, Dropped
from pitbird.tasks_lib.mining.pull_requests import joined
from pitbird.tasks_lib.mining.tags import matches, tags_for
from pitbird.tasks_lib.mining.workshop import Workshop, is_text

MAX_DIFF_LINES, MAX_DIFF_BYTES = 400, 60_000  # of the files that a model is to change
MAX_FILES, MAX_WHOLE_DIFF_BYTES = 100, 1 << 20  # with tests and docs
NO_TEST = "it brings no test (--untested keeps these)"
NOT_TEXT = "it is binary, or not UTF-8"


class Selected(NamedTuple):
    commit: Commit
    candidate: Candidate


class Selector:
    def __init__(self, shop: Workshop) -> None:
        self.shop, self.settings = shop, shop.settings
        self._file_problem, self._tests_of = cache(self._file_problem_of), cache(self._tests_in)

    def drop(self, commit: Commit, reason: str, detail: str = "") -> None:
        self.shop.result.drop(Dropped(commit.sha, self.shop.printable(commit.subject), reason, detail))

    def content(self, blob: str | None) -> bytes:
        return bytes(self.shop.repo.odb.stream(bytes.fromhex(blob)).read()) if blob else b""

    def _tests_in(self, commit: Commit) -> tuple[str, ...]:
        tests = tuple(change.path for change in commit.changes if change.new_blob and self._changes_tests(change))
        return tests if runnable(tests) else ()

    def _changes_tests(self, change: Change) -> bool:
        if is_test(change.path) or not inline_tests.may_hold_tests(change.path):
            return is_test(change.path)
        texts = (self.content(blob).decode(errors="replace") for blob in (change.old_blob, change.new_blob))
        before, after = (inline_tests.split(change.path, text)[1] for text in texts)
        return bool(after) and before != after

    def _plausible(self, known: Collection[str | None]) -> Iterator[Commit]:
        commits = walk(self.shop.repo, self.settings.since)
        for commit in joined(self.shop.repo, commits, self.drop) if self.settings.test else commits:
            if reason := self._shape_problem(commit):
                self.drop(commit, reason)
            elif commit.sha not in known:
                yield commit

    def _shape_problem(self, commit: Commit) -> str | None:
        settings, files = self.settings, commit.files
        sources = sum(map(is_source, files))
        problems = {
            "it is a merge": len(commit.parents) > 1,
            "it has no parent (a root commit, or the end of a shallow clone)": not commit.parents,
            "it changes no file": not files,
            f"it changes more than {settings.max_files} files of source": sources > settings.max_files,
            f"it changes more than {MAX_FILES} files in all": len(files) > max(MAX_FILES, settings.max_files),
            "it touches nothing under --path": settings.paths and not matches(files, settings.paths),
            "it changes a link, a submodule or a file with an unprintable name": not all(
                change.ordinary and change.path.isprintable() for change in commit.changes
            ),
            "it changes only tests": settings.test and all(map(is_test, files)),
            "it changes no source": settings.test and not sources and any(map(is_test, files)),
        }
        reason = next((reason for reason, applies in problems.items() if applies), None)
        return reason or (NO_TEST if settings.test and not (settings.untested or self._tests_of(commit)) else None)

    def selected(self, known: Collection[str | None]) -> Iterator[Selected]:
        batch = min(max(self.settings.count, 8), 200)
        for commit, diff in with_diffs(self.shop.store, self._plausible(known), batch):
            found = self._candidate(commit, diff)
            if isinstance(found, Candidate):
                yield Selected(commit, found)
            else:
                self.drop(commit, *found)

    def _candidate(self, commit: Commit, diff: bytes) -> Candidate | tuple[str, str]:
        settings, own_tests = self.settings, self._tests_of(commit)
        tests = own_tests if settings.test else ()
        shown = shown_files(commit.files, bool(tests))
        blobs = {one.path: one.old_blob for one in commit.changes if one.old_blob and one.path in shown}
        size = sum(self.shop.repo.odb.info(bytes.fromhex(blob)).size for blob in blobs.values())
        sections = dict(zip(commit.files, re.split(rb"(?m)^(?=diff --git )", diff)[1:], strict=False))
        if problem := _diff_problem(diff, b"".join(sections.get(path, b"") for path in shown), size):
            return problem, ""
        logs = (one for one in commit.changes if CHANGELOG.search(one.path) and one.path not in shown)
        entry = changelog_entry(_as_edit(one, sections[one.path]) for one in logs)
        if says_nothing(commit.message) and not entry:
            return "its message says nothing of the task", ""
        task = "\n\n".join(filter(None, (commit.message, entry and f"The changelog says:\n{entry}")))
        tags = tags_for(task, commit.files, bool(own_tests), size, settings.sensitive)
        if settings.tag and settings.tag not in tags:
            return f"it is not {settings.tag}", ""
        if exposed := self._exposure(task, sections, blobs):
            return exposed
        kind, parent = "tested" if tests else "untested", commit.parents[0] if commit.is_two else None
        metadata = CaseMetadata(commit.sha, "", kind, commit.files, tests, tags, parent=parent)
        metadata = replace(metadata, test=settings.test or None, setup=settings.setup)
        name = "-".join([commit.sha[:10], *re.findall(r"[a-z0-9]+", commit.subject.lower())[:4]])[:40].rstrip("-")
        return Candidate(name, commit.subject, task, diff, metadata)

    def _exposure(self, task: str, sections: dict[str, bytes], blobs: dict[str, str]) -> tuple[str, str] | None:
        in_files = (self._file_problem(path, blob) for path, blob in blobs.items())
        in_diff = (self.shop.secret_in(text, path, f"its diff of {path}") for path, text in sections.items())
        found = next(filter(None, in_files), None) or self.shop.secret_in(task.encode(), "", "its message")
        return found or next(filter(None, in_diff), None)

    def _file_problem_of(self, path: str, blob: str) -> tuple[str, str] | None:
        content = self.content(blob)
        return self.shop.secret_in(content, path, path) if is_text(content) else (NOT_TEXT, path)


def _as_edit(change: Change, section: bytes) -> Edit:
    hunks = [hunk for patch in extract(section.decode()) for hunk in patch.hunks]
    return Edit(change.path, change.old_blob and "", change.new_blob and "", None, hunks)


def _diff_problem(whole: bytes, asked: bytes, shown_bytes: int) -> str | None:
    if b"\nBinary files " in whole or not is_text(whole):
        return NOT_TEXT
    if len(asked) > MAX_DIFF_BYTES or asked.count(b"\n+") + asked.count(b"\n-") > MAX_DIFF_LINES:
        return f"its diff is over {MAX_DIFF_LINES} lines or {MAX_DIFF_BYTES // 1000} KB"
    if len(whole) > MAX_WHOLE_DIFF_BYTES:
        return f"its diff is over {MAX_WHOLE_DIFF_BYTES >> 20} MB with its tests and docs"
    if b"\n@@ " not in asked:
        return "it changes no text"
    if shown_bytes > MAX_PROMPT_BYTES:
        return f"its files are over {MAX_PROMPT_BYTES // 1000} KB"
    return None
