"""A commit's tests, run after it and before it by turns."""

import dataclasses
import json
import re
import shlex
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

from pitbird.tasks_lib.grading.oracles import CommitTests
from pitbird.tasks_lib.mining import forked_pytest
from pitbird.tasks_lib.model import CommitCase, Reason
from pitbird.tasks_lib.model.settings import SandboxSettings
from pitbird.tasks_lib.system.sandbox.run import ProcessResult, SandboxCommand, run_confined
from pitbird.tasks_lib.system.sandbox.toolchain import search_path
from pitbird.tasks_lib.system.workspace import Workspace

GRACE_SECONDS, SLOWER = 1, 5  # tests on the parent hang once they take this much longer than on the commit
PYTEST = re.compile(r"(?:(\S*python[\d.]*) -m pytest|(\S*pytest))((?: [^;&|<>$`*?~\n]*)?)")
LOADED_BY_PYTEST = "pytest _pytest pluggy packaging pygments iniconfig tomli exceptiongroup attr py"

Turn = tuple[Workspace, bool]  # where to run, and whether the tests should pass there


def take_turns(turns: Sequence[Turn], case: CommitCase, sandbox: SandboxSettings) -> Iterator[ProcessResult]:
    """The caller stops at the first that does not go as it should."""
    if len(turns) > 2 and (forked := _forked(turns, case, sandbox)):
        yield from forked
        return
    patience = sandbox.timeout
    for space, should_pass in turns:
        result = CommitTests(case).run(space, sandbox, None if should_pass else patience)
        patience = min(sandbox.timeout, GRACE_SECONDS + SLOWER * result.seconds) if should_pass else patience
        yield result


def _forked(turns: Sequence[Turn], case: CommitCase, sandbox: SandboxSettings) -> list[ProcessResult]:
    """Run the turns in forks of one pytest. Empty unless the command is plain pytest on another project."""
    space, plain = turns[0][0], PYTEST.fullmatch(CommitTests(case).command_line)
    modules = [folder / name for name in LOADED_BY_PYTEST.split() for folder in (space.tree, space.tree / "src")]
    shadows_pytest = any(module.exists() or module.with_suffix(".py").exists() for module in modules)
    if not plain or case.setup or shadows_pytest or not (python := plain[1] or _interpreter_of(plain[2], case)):
        return []
    plan = {"runs": [(str(where.tree), passes) for where, passes in turns], "as_module": bool(plain[1])}
    script = Path(forked_pytest.__file__).resolve()
    limits = {"timeout": sandbox.timeout, "grace": GRACE_SECONDS, "slower": SLOWER}
    command = f"{python} {shlex.join([str(script), json.dumps(plan | limits)])}{plain[3]}"
    forking = SandboxCommand(("sh", "-c", command), space, case.repo, read=(script,), env={"PYTHONPATH": ""})
    forking = dataclasses.replace(forking, timeout=sandbox.timeout * len(turns), write=(turns[1][0].tree,))
    whole = run_confined(forking, sandbox)
    *ended, rest = re.split(rf"\n{forked_pytest.MARK} (\w+)\n", whole.stdout)
    runs = [
        ProcessResult(int(status != "0"), output, "", Reason.TIME_LIMIT if status == "hang" else None, 0)
        for output, status in zip(ended[::2], ended[1::2], strict=True)
    ]
    return [*runs, ProcessResult(1, rest, whole.stderr, whole.limit or "ended", 0)] if runs or whole.limit else []


def _interpreter_of(script: str, case: CommitCase) -> str | None:
    found = shutil.which(script, path=":".join(map(str, search_path(case.repo)))) if "/" not in script else None
    shebang = re.match(rb"#!(/\S*/python[\d.]*)\n", Path(found).read_bytes()) if found else None
    return shebang[1].decode() if shebang else None
