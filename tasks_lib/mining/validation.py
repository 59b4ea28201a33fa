"""Proving that a commit's tests are an oracle: they fail before it and pass after it, every time."""

import os
from pathlib import Path

import msgspec

from pitbird.tasks_lib.config.schema import MineSettings
from pitbird.tasks_lib.grading.oracles import CommitTests, SetupError, set_up
from pitbird.tasks_lib.grading.tampering import proof_in
from pitbird.tasks_lib.mining.turns import take_turns
from pitbird.tasks_lib.model import CommitCase, Record, digest
from pitbird.tasks_lib.model.case import Proof
from pitbird.tasks_lib.model.settings import SandboxSettings
from pitbird.tasks_lib.system.files import write_atomically
from pitbird.tasks_lib.system.sandbox.toolchain import search_path
from pitbird.tasks_lib.system.workspace import workspace

FAILS_AFTER = "its tests fail on the commit itself"
SETUP_FAILS = "the set-up command fails"
HANGS = "its tests hang or outgrow the sandbox's limits"
PASSES_BEFORE = "its tests pass without the change"
FLAKY = "its tests are flaky"
MAY_BE_THE_MACHINE = (FAILS_AFTER, SETUP_FAILS, HANGS)


class Finding(Record, frozen=True):
    dropped: str | None = None
    output: str = ""
    proof: Proof | None = None


def validate(case: CommitCase, commit: str, runs: int, sandbox: SandboxSettings) -> Finding:
    """Run its tests after it and before it. A commit with no tests of its own has no failing side."""
    with workspace(commit, case.objects) as after, workspace(commit, case.objects) as before:
        changes, tests = after.changes(case.start, commit), CommitTests(case)
        hidden = {path: new for path, (_, new) in changes.items() if tests.hides(path)}
        sides = [(after, commit), (before, before.replace(case.start, hidden))][: 2 if case.tests else 1]
        try:
            for space, tree in sides:
                set_up(space, case, case.start, sandbox)
                space.move_to(tree)
        except SetupError as error:
            return Finding(SETUP_FAILS, str(error))
        turns, proofs = [(space, space is after) for space, _ in sides] * runs, set()
        for number, ((_, should_pass), result) in enumerate(zip(turns, take_turns(turns, case, sandbox), strict=False)):
            if result.limit:
                return Finding(HANGS, result.tail)
            if (result.status == 0) != should_pass:
                first_time = FAILS_AFTER if should_pass else PASSES_BEFORE
                return Finding(FLAKY if number >= len(sides) else first_time, result.tail)
            if should_pass:
                proofs.add(proof_in(result.output))
    return Finding(proof=proofs.pop() if len(proofs) == 1 else None)


class Cache:
    """Findings by commit. Installing a package changes the key, since it can change every finding."""

    def __init__(self, home: Path, repo: str, settings: MineSettings, sandbox: SandboxSettings) -> None:
        paths = search_path(repo)
        folders = [place for folder in paths for place in (folder, *folder.parent.glob("lib/python*/site-packages"))]
        installed = [(str(folder), sorted(os.listdir(folder))) for folder in folders if os.access(folder, os.R_OK)]  # noqa: PTH208
        key = digest(settings.test, settings.setup, settings.stability_runs, sandbox, installed)
        self.folder = home / "mining" / key

    def get(self, commit: str) -> Finding | None:
        path = self.folder / f"{commit}.json"
        return msgspec.json.decode(path.read_bytes(), type=Finding) if path.exists() else None

    def put(self, commit: str, finding: Finding) -> None:
        write_atomically(self.folder / f"{commit}.json", msgspec.json.encode(finding))
