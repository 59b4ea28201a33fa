"""Proving that a commit's tests are an oracle: they fail before it and pass after it, every time."""

import os
from pathlib import Path

import msgspec

from pitbird.tasks_lib.cases.case import Code, Proof
from pitbird.tasks_lib.files import write_whole
from pitbird.tasks_lib.grading.changes import is_hidden
from pitbird.tasks_lib.grading.oracle import SetupError, prepare
from pitbird.tasks_lib.grading.tampering import proof_in
from pitbird.tasks_lib.mining.turns import take_turns
from pitbird.tasks_lib.records import Record, digest
from pitbird.tasks_lib.sandbox.toolchain import search_path
from pitbird.tasks_lib.settings import MineSettings, SandboxSettings
from pitbird.tasks_lib.workspace import workspace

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


def validate(code: Code, commit: str, runs: int, sandbox: SandboxSettings) -> Finding:
    """A commit with no tests of its own has no failing side."""
    with workspace(commit, code.objects) as after, workspace(commit, code.objects) as before:
        hidden = {path: new for path, (_, new) in after.changes(code.start, commit).items() if is_hidden(path, code)}
        sides = [(after, commit), (before, before.replace(code.start, hidden))][: 2 if code.tests else 1]
        try:
            for space, tree in sides:
                prepare(space, code, code.start, sandbox)
                space.move_to(tree)
        except SetupError as error:
            return Finding(SETUP_FAILS, str(error))
        turns, proofs = [(space, space is after) for space, _ in sides] * runs, set()
        for number, ((_, should_pass), ran) in enumerate(zip(turns, take_turns(turns, code, sandbox), strict=False)):
            if ran.limit:
                return Finding(HANGS, ran.tail)
            if (ran.status == 0) != should_pass:
                return Finding(
                    FLAKY if number >= len(sides) else FAILS_AFTER if should_pass else PASSES_BEFORE, ran.tail
                )
            if should_pass:
                proofs.add(proof_in(ran.output))
    return Finding(proof=proofs.pop() if len(proofs) == 1 else None)


class Cache:
    """Findings by commit. Installing a package changes the key, since it can change every finding."""

    def __init__(self, home: Path, repo: str, settings: MineSettings, sandbox: SandboxSettings) -> None:
        folders = [
            place
            for folder in search_path(repo)
            for place in (folder, *folder.parent.glob("lib/python*/site-packages"))
        ]
        installed = [(str(folder), sorted(os.listdir(folder))) for folder in folders if os.access(folder, os.R_OK)]  # noqa: PTH208
        self.folder = (
            home / "mining" / digest(settings.test, settings.setup, settings.stability_runs, sandbox, installed)
        )

    def get(self, commit: str) -> Finding | None:
        path = self.folder / f"{commit}.json"
        return msgspec.json.decode(path.read_bytes(), type=Finding) if path.exists() else None

    def put(self, commit: str, finding: Finding) -> None:
        write_whole(self.folder / f"{commit}.json", msgspec.json.encode(finding))
