"""A commit's tests, run after it and before it by turns."""

import json
import re
import shlex
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

from pitbird.tasks_lib.cases.case import Code
from pitbird.tasks_lib.grading.oracle import command_line, run_oracle
from pitbird.tasks_lib.mining import forked_pytest
from pitbird.tasks_lib.sandbox.run import Job, Ran, run_confined
from pitbird.tasks_lib.sandbox.toolchain import search_path
from pitbird.tasks_lib.settings import SandboxSettings
from pitbird.tasks_lib.workspace import Workspace

GRACE_SECONDS, SLOWER = 1, 5  # tests on the parent hang once they take this much longer than on the commit
PYTEST = re.compile(r"(?:(\S*python[\d.]*) -m pytest|(\S*pytest))((?: [^;&|<>$`*?~\n]*)?)")
LOADED_BY_PYTEST = (
    "pytest",
    "_pytest",
    "pluggy",
    "packaging",
    "pygments",
    "iniconfig",
    "tomli",
    "exceptiongroup",
    "attr",
    "py",
)

Turn = tuple[Workspace, bool]  # where to run, and whether the tests should pass there


def take_turns(turns: Sequence[Turn], code: Code, sandbox: SandboxSettings) -> Iterator[Ran]:
    """The caller stops at the first that does not go as it should."""
    if len(turns) > 2 and (forked := _forked(turns, code, sandbox)):
        yield from forked
        return
    patience = sandbox.timeout
    for space, should_pass in turns:
        ran = run_oracle(space, code, sandbox, None if should_pass else patience)
        patience = min(sandbox.timeout, GRACE_SECONDS + SLOWER * ran.seconds) if should_pass else patience
        yield ran


def _forked(turns: Sequence[Turn], code: Code, sandbox: SandboxSettings) -> list[Ran]:
    """Nothing, unless the command is plain pytest and the project is no part of pytest itself."""
    space, plain = turns[0][0], PYTEST.fullmatch(command_line(code))
    ours = (
        path
        for name in LOADED_BY_PYTEST
        for folder in (space.tree, space.tree / "src")
        for path in (folder / name, folder / f"{name}.py")
    )
    if (
        not plain
        or code.setup
        or any(path.exists() for path in ours)
        or not (python := plain[1] or _interpreter_of(plain[2], code))
    ):
        return []
    plan = {"runs": [(str(where.tree), passes) for where, passes in turns], "as_module": bool(plain[1])}
    script, limits = (
        Path(forked_pytest.__file__).resolve(),
        {"timeout": sandbox.timeout, "grace": GRACE_SECONDS, "slower": SLOWER},
    )
    command = f"{python} {shlex.join([str(script), json.dumps(plan | limits)])}{plain[3]}"
    job = Job(
        ("sh", "-c", command),
        space,
        code.repo,
        (script,),
        {"PYTHONPATH": ""},
        timeout=sandbox.timeout * len(turns),
        write=(turns[1][0].tree,),
    )
    whole = run_confined(job, sandbox)
    *ended, rest = re.split(rf"\n{forked_pytest.MARK} (\w+)\n", whole.stdout)
    runs = [
        Ran(int(status != "0"), output, "", "time_limit" if status == "hang" else None, 0)
        for output, status in zip(ended[::2], ended[1::2], strict=True)
    ]
    return [*runs, Ran(1, rest, whole.stderr, whole.limit or "ended", 0)] if runs or whole.limit else []


def _interpreter_of(script: str, code: Code) -> str | None:
    found = shutil.which(script, path=":".join(map(str, search_path(code.repo)))) if "/" not in script else None
    shebang = re.match(rb"#!(/\S*/python[\d.]*)\n", Path(found).read_bytes()) if found else None
    return shebang[1].decode() if shebang else None
