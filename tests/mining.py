"""Mining a repository and grading edits to it, with no command line."""

import sys
from pathlib import Path

from pitbird.tasks_lib.cases.suite import read_suite
from pitbird.tasks_lib.config.reading import Config
from pitbird.tasks_lib.config.schema import MineSettings
from pitbird.tasks_lib.grading.changes import grade_change
from pitbird.tasks_lib.mining.mine import mine
from pitbird.tasks_lib.model import Reply
from pitbird.tasks_lib.model.settings import SandboxSettings
from pitbird.tasks_lib.system.workspace import Entry, workspace

PYTEST = f"{sys.executable} -m pytest -q --disable-plugin-autoload -p no:cacheprovider {{tests}}"


def mined(repo, sandbox=(), **settings):
    """The cases by the first line of their prompts, and the reason for each subject that was dropped."""
    config, out = Config(repo.path.parent, sandbox=SandboxSettings(**dict(sandbox))), repo.path.parent / "cases"
    result = mine(repo.path, out, MineSettings(**{"stability_runs": 1} | settings), config)
    cases = {case.instruction.partition("\n")[0]: case for case in read_suite(Path(out), config).values()}
    return cases, {dropped.subject: dropped.reason for dropped in result.dropped}


def graded(case, files, **sandbox):
    """The grade of a reply that leaves these files so."""
    with workspace(case.start, case.objects) as space:
        entries = {path: text and Entry("100644", space.add_blob(text.encode())) for path, text in files.items()}
        edits = space.diff(case.start, space.replace(case.start, entries))
    return grade_change(case, Reply(edits=edits), SandboxSettings(**sandbox))


def reference_passes(case):
    return grade_change(case, case.reference_reply, SandboxSettings()).outcome == "pass"
