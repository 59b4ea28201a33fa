"""Which commits become cases, and the reason for every one that is dropped."""

import re
from collections import Counter, deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cache

import git
from msgspec.structs import replace

from pitbird.tasks_lib.cases.folders import CaseMetadata, objects_of
from pitbird.tasks_lib.cases.prompts import MAX_PROMPT_BYTES, shown_files
from pitbird.tasks_lib.config.project import make_home
from pitbird.tasks_lib.config.reading import Config
from pitbird.tasks_lib.config.schema import MineSettings
from pitbird.tasks_lib.grading.paths import is_test, runnable
from pitbird.tasks_lib.mining import validation
from pitbird.tasks_lib.mining.history import Commit, walk, with_diffs
from pitbird.tasks_lib.mining.tags import matches, tags_for
from pitbird.tasks_lib.model import CommitCase
from pitbird.tasks_lib.system.resources import usable_cpus
from pitbird.tasks_lib.system.sandbox.run import working_kind
from pitbird.tasks_lib.system.secrets import find_secret
from pitbird.tasks_lib.system.workspace import Store

MAX_DIFF_LINES, MAX_DIFF_BYTES = 400, 60_000
GIVE_UP_AFTER = 25
EXPOSES_A_SECRET = "it would expose a secret"
NO_TEST = "it brings no test (--untested keeps these)"


@dataclass
class Mined:
    kept: list[str] = field(default_factory=list)
    already_there: int = 0
    dropped: list[tuple[str, str, str]] = field(default_factory=list)  # commit, reason, detail

    @property
    def reasons(self) -> list[tuple[str, int]]:
        return Counter(reason for _, reason, _ in self.dropped).most_common()


@dataclass(frozen=True)
class Candidate:
    commit: Commit
    diff: bytes
    metadata: CaseMetadata


class Miner:
    def __init__(
        self, repo: git.Repo, settings: MineSettings, config: Config, on_progress: Callable[[Mined], None]
    ) -> None:
        self.repo, self.settings, self.config, self.on_progress = repo, settings, config, on_progress
        self.result = Mined()
        self._file_problem = cache(self._file_problem_of)

    def drop(self, commit: Commit, reason: str, detail: str = "") -> None:
        self.result.dropped.append((commit.sha, reason, detail))

    def tests_of(self, commit: Commit) -> tuple[str, ...]:
        tests = tuple(change.path for change in commit.changes if is_test(change.path) and not change.deleted)
        return tests if runnable(tests) else ()

    def plausible(self, known: set[str | None]) -> Iterator[Commit]:
        for commit in walk(self.repo, self.settings):
            if reason := self._shape_problem(commit):
                self.drop(commit, reason)
            elif commit.sha not in known:
                yield commit

    def _shape_problem(self, commit: Commit) -> str | None:
        settings, files = self.settings, commit.files
        problems = {
            "it is a merge": len(commit.parents) > 1,
            "it has no parent (a root commit, or the end of a shallow clone)": not commit.parents,
            "it changes no file": not files,
            f"it changes more than {settings.max_files} files": len(files) > settings.max_files,
            "it touches nothing under --path": settings.paths and not matches(files, settings.paths),
            "it changes a link, a submodule or a file with an unprintable name": not all(
                change.ordinary and change.path.isprintable() for change in commit.changes
            ),
            "it has no message": not commit.message,
            "it changes only tests": settings.test and all(map(is_test, files)),
            NO_TEST: settings.test and not settings.untested and not self.tests_of(commit),
        }
        return next((reason for reason, applies in problems.items() if applies), None)

    def candidates(self, store: Store, known: set[str | None]) -> Iterator[Candidate]:
        settings = self.settings
        for commit, diff in with_diffs(store, self.plausible(known), batch=min(max(settings.count, 8), 200)):
            own_tests = self.tests_of(commit)
            tests = own_tests if settings.test else ()
            shown = shown_files(commit.files, bool(tests))
            blobs = {one.path: one.old_blob for one in commit.changes if one.old_blob and one.path in shown}
            size = sum(self.repo.odb.info(bytes.fromhex(blob)).size for blob in blobs.values())
            tags = tags_for(commit.message, commit.files, bool(own_tests), size, settings.sensitive)
            if settings.tag and settings.tag not in tags:
                self.drop(commit, f"it is not {settings.tag}")
            elif problem := _diff_problem(diff, size) or self._exposure(commit, diff, blobs):
                self.drop(commit, *problem)
            else:
                kind = "tested" if tests else "untested"
                metadata = CaseMetadata(commit.sha, "", kind, commit.files, tests, tags)
                yield Candidate(commit, diff, replace(metadata, test=settings.test, setup=settings.setup))

    def _exposure(self, commit: Commit, diff: bytes, blobs: dict[str, str]) -> tuple[str, str] | None:
        for path, blob in blobs.items():
            if problem := self._file_problem(path, blob):
                return problem
        sections = zip(commit.files, re.split(rb"(?m)^diff --git ", diff)[1:], strict=True)
        diffs = ((path, f"its diff of {path}", section) for path, section in sections)
        for path, place, text in (("", "its message", commit.message.encode()), *diffs):
            if hit := find_secret(text, self.config.secrets.allow, path):
                return EXPOSES_A_SECRET, f"{place}, line {hit.line} ({hit.kind}; allow with {hit.mark})"
        return None

    def _file_problem_of(self, path: str, blob: str) -> tuple[str, str] | None:
        content = self.repo.odb.stream(bytes.fromhex(blob)).read()
        if not _is_text(content):
            return "it is binary, or not UTF-8", path
        if hit := find_secret(content, self.config.secrets.allow, path):
            return EXPOSES_A_SECRET, f"{path}, line {hit.line} ({hit.kind}; allow with {hit.mark})"
        return None

    def validated(self, candidates: Iterator[Candidate], wanted: int) -> Iterator[Candidate]:
        """Validate in parallel, and yield in history's order, so that timing never changes which cases come out."""
        settings, sandbox, root = self.settings, self.config.sandbox, str(self.repo.working_dir)
        working_kind(sandbox.kind)
        cache = validation.Cache(make_home(self.config.root), root, settings, sandbox)

        def check(candidate: Candidate) -> validation.Finding:
            metadata, commit = candidate.metadata, candidate.commit
            shared = {name: getattr(metadata, name) for name in ("files", "setup", "test", "tests")}
            shared |= {"objects": objects_of(self.repo), "start": commit.parents[0], "repo": root}
            case = CommitCase(commit.sha, (), instruction=commit.message, **shared)
            return cache.get(commit.sha) or validation.validate(case, commit.sha, settings.stability_runs, sandbox)

        workers, kept, suspect = usable_cpus() + 1, 0, 0  # one spare, for while another waits on git
        pool = ThreadPoolExecutor(workers)
        queue: deque[tuple[Candidate, Future[validation.Finding]]] = deque()
        try:
            while kept < wanted and (kept or suspect < GIVE_UP_AFTER):
                while len(queue) < min(4 * workers, wanted - kept) and (candidate := next(candidates, None)):
                    queue.append((candidate, pool.submit(check, candidate)))
                if not queue:
                    return
                candidate, future = queue.popleft()
                finding = future.result()
                suspect += finding.dropped in validation.MAY_BE_THE_MACHINE
                if kept or finding.dropped not in validation.MAY_BE_THE_MACHINE:
                    cache.put(candidate.commit.sha, finding)
                if finding.dropped:
                    self.drop(candidate.commit, finding.dropped, finding.output)
                    self.on_progress(self.result)
                else:
                    kept += 1
                    yield Candidate(candidate.commit, candidate.diff, replace(candidate.metadata, proof=finding.proof))
        finally:
            pool.shutdown(cancel_futures=True)


def _is_text(content: bytes) -> bool:
    return b"\0" not in content and content.decode(errors="ignore").encode() == content


def _diff_problem(diff: bytes, shown_bytes: int) -> tuple[str, str] | None:
    if b"\nBinary files " in diff or not _is_text(diff):
        return "it is binary, or not UTF-8", ""
    if len(diff) > MAX_DIFF_BYTES or diff.count(b"\n+") + diff.count(b"\n-") > MAX_DIFF_LINES:
        return f"its diff is over {MAX_DIFF_LINES} lines or {MAX_DIFF_BYTES // 1000} KB", ""
    if b"\n@@ " not in diff:
        return "it changes no text", ""
    if shown_bytes > MAX_PROMPT_BYTES:
        return f"its files are over {MAX_PROMPT_BYTES // 1000} KB", ""
    return None
