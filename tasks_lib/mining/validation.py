"""Proving that a commit's tests are an oracle: some fail before it and pass after it, every time."""

import os
from collections.abc import Callable, Sequence
from itertools import chain
from pathlib import Path
from typing import NamedTuple, TypeVar

import msgspec

from pitbird.tasks_lib.config.schema import MineSettings
from pitbird.tasks_lib.grading.checkouts import Checkouts, SetupError
from pitbird.tasks_lib.grading.oracles import CommitTests
from pitbird.tasks_lib.grading.paths import is_source, is_test
from pitbird.tasks_lib.grading.suite_runs import THE_COMMAND, Report, SuiteRunner, makes_changes
from pitbird.tasks_lib.grading.tampering import proof_in
from pitbird.tasks_lib.model import CommitCase, Record, digest
from pitbird.tasks_lib.model.case import Expectations, Proof
from pitbird.tasks_lib.model.settings import SandboxSettings
from pitbird.tasks_lib.system.files import write_atomically
from pitbird.tasks_lib.system.sandbox.toolchain import search_path
from pitbird.tasks_lib.system.workspace import Workspace

GRACE_SECONDS, SLOWER = 1, 5  # how much longer tests may take to fail than to pass
FAILS_AFTER = "its tests fail on the commit itself"
SETUP_FAILS = "the set-up command fails"
HANGS = "its tests hang or outgrow the sandbox's limits"
PASSES_BEFORE = "its tests pass without the change"
FLAKY = "its tests are flaky"
MAY_BE_THE_MACHINE = (FAILS_AFTER, SETUP_FAILS, HANGS)

Kept = TypeVar("Kept", bound=Record)


class Finding(Record, frozen=True):
    dropped: str | None = None
    output: str = ""
    proof: Proof | None = None
    expects: Expectations | None = None


class Validator(NamedTuple):
    """`usual_seconds` is what one test file took on today's code."""

    runner: SuiteRunner
    runs: int
    usual_seconds: float

    def validate(self, checkouts: Checkouts, commit: str, files: Sequence[str], has_tests: bool) -> Finding:
        """Run these tests before it and after it. A commit with no tests of its own has no failing side."""
        try:
            if has_tests:
                return self._both_sides(checkouts, commit, files)
            with checkouts.of(commit) as space:
                return finding_from(list(self.runner.repeat(space, files, self.runs)), [])
        except SetupError as error:
            return Finding(SETUP_FAILS, str(error))

    def _both_sides(self, checkouts: Checkouts, commit: str, files: Sequence[str]) -> Finding:
        start, waited = _tests_alone(checkouts, commit), self.patience(self.usual_seconds * len(files))
        with checkouts.of(start) as parent:
            change = _laid_aside(parent, start, commit) if makes_changes(files[0]) else {}
            failing = self.runner.repeat(parent, files, self.runs, waited, change)
            before = [next(failing)]
            if before[0].exits_well and not before[0].failed:
                return Finding(PASSES_BEFORE)
            if before[0].files and change:
                # Tests that pass with the change made in place need no start of their own. A build step would.
                reports = [*before, *failing]
                before, after = reports[: self.runs], reports[self.runs :]
                if len(after) == self.runs and (found := finding_from(after, before)).expects:
                    return found
            with checkouts.of(commit) as space:
                passing = self.runner.repeat(space, files, self.runs)
                after = [next(passing)]
                seconds = after[0].process.seconds
                if before[-1].process.limit and after[0].passing and seconds > waited / 2:  # slow, and no hang
                    failing = self.runner.repeat(parent, files, self.runs, self.patience(seconds))
                    before = [next(failing)]
                if (first := finding_from(after, before[:1])).dropped:
                    return first
                return finding_from([*after, *passing], [*before, *failing], FLAKY)

    def patience(self, seconds: float) -> float:
        """How long to wait for tests that fail, if they pass in this time."""
        return min(self.runner.sandbox.timeout, GRACE_SECONDS + SLOWER * seconds)


def _laid_aside(space: Workspace, start: str, commit: str) -> dict[str, str | None]:
    """Write the files that the commit changes beside the workspace's. Returns each one's place, and where it is."""
    changes = space.changes(start, commit)
    entries = {path: new for path, (_, new) in changes.items() if new}
    aside: dict[str, str | None] = {str(space.tree / path): None for path in changes}
    contents = space.blobs(entry.sha for entry in entries.values()) if entries else ()
    for number, ((path, entry), content) in enumerate(zip(entries.items(), contents, strict=True)):
        (file := space.home / f".change-{number}").write_bytes(content)
        file.chmod(int(entry.mode[-3:], 8))
        aside[str(space.tree / path)] = str(file)
    return aside


def _tests_alone(checkouts: Checkouts, commit: str) -> str:
    """The parent's tree, with all of the commit that a model is not asked for."""
    store, case = checkouts.store, checkouts.case
    assert isinstance(case, CommitCase)
    tests = CommitTests(case)
    changes = store.changes(case.start, commit).items()
    hidden = {path: new for path, (_, new) in changes if tests.hides(path) or not is_source(path)}
    return tests.with_own_tests(store, store.replace(case.start, hidden), commit)


def finding_from(after: Sequence[Report], before: Sequence[Report], reason: str | None = None) -> Finding:
    """`reason` takes the place of the usual ones, for when no test starts to pass."""
    if stopped := next((report for report in (*after, *before) if report.process.limit), None):
        return Finding(HANGS, stopped.process.tail)
    steady = set.intersection(*(report.passing for report in after))
    starts = steady.difference(*(report.passing for report in before)) if before else set()
    if any(report.exits_well and not report.failed for report in before):
        starts = set()  # a name that is new in each run, or a test that was skipped, shows no failure
    # An example in a source file's docs is part of the answer, and no test of it.
    tests = {test for test in starts - {THE_COMMAND} if is_test(after[0].files.get(test) or "tests/")}
    if not steady or (before and not tests and (THE_COMMAND not in starts or any(r.failed for r in before))):
        has_failed = after[0].failed or not steady
        return Finding(reason or (FAILS_AFTER if has_failed else PASSES_BEFORE), after[0].cause if has_failed else "")
    if not after[0].files:
        proofs = {proof_in(report.process.output) for report in after}
        return Finding(proof=proofs.pop() if len(proofs) == 1 else None)
    broken = set(chain.from_iterable(report.failed for report in after))
    return Finding(expects=Expectations(tuple(sorted(tests or starts)), tuple(sorted(broken))))


class Cache:
    """What was found before. Installing a package changes the key, since it can change every finding."""

    def __init__(self, home: Path, repo: str, settings: MineSettings, sandbox: SandboxSettings) -> None:
        paths = search_path(repo)
        folders = [place for folder in paths for place in (folder, *folder.parent.glob("lib/python*/site-packages"))]
        installed = [(str(folder), sorted(os.listdir(folder))) for folder in folders if os.access(folder, os.R_OK)]  # noqa: PTH208
        key = digest(settings.test, settings.setup, settings.stability_runs, settings.suite_seconds, sandbox, installed)
        self.folder = home / "mining" / key

    def get(self, name: str, kind: type[Kept], find: Callable[[], Kept]) -> Kept:
        path = self.folder / f"{name}.json"
        return msgspec.json.decode(path.read_bytes(), type=kind) if path.exists() else find()

    def put(self, name: str, found: Record) -> None:
        if not (path := self.folder / f"{name}.json").exists():
            write_atomically(path, msgspec.json.encode(found))
