"""Running a case's tests or check script on the files in a workspace."""

import os
import re
import shlex
from pathlib import Path

from pitbird.tasks_lib.cases.case import Code
from pitbird.tasks_lib.grading.paths import runnable
from pitbird.tasks_lib.sandbox.run import Job, Ran, run_confined
from pitbird.tasks_lib.settings import SandboxSettings
from pitbird.tasks_lib.workspace import Workspace

SETUP_SECONDS = 900
INSTALLED = (".venv", "venv", "node_modules")


class SetupError(Exception):
    pass


def prepare(space: Workspace, code: Code, tree: str, sandbox: SandboxSettings) -> None:
    """Check out a tree that no model has touched and run the set-up command, which alone may use the network."""
    space.check_out(tree)
    for name in INSTALLED if code.repo and not code.setup else ():
        if Path(code.repo or "", name).is_dir() and not os.path.lexists(space.tree / name):
            (space.tree / name).symlink_to(Path(code.repo or "", name))
    if code.setup:
        job = Job(("sh", "-c", code.setup), space, repo=code.repo, network=True, timeout=SETUP_SECONDS)
        ran = run_confined(job, sandbox)
        if ran.status or ran.limit:
            raise SetupError(f"the set-up command failed: {ran.tail}")


def run_oracle(space: Workspace, code: Code, sandbox: SandboxSettings, timeout: float | None = None) -> Ran:
    if code.check is not None:
        script = space.root / "check.sh"
        script.write_text(code.check)
        shebang = re.match(r"#! *(.+)", code.check)
        argv = (*(shebang[1].split() if shebang else ("bash",)), str(script))
        return run_confined(Job(argv, space, repo=code.repo, read=(script,), timeout=timeout), sandbox)
    return run_confined(Job(("sh", "-c", command_line(code)), space, repo=code.repo, timeout=timeout), sandbox)


def command_line(code: Code) -> str:
    tests = shlex.join(f"./{path}" if path.startswith("-") else path for path in runnable(code.tests))
    return (code.test or "").replace("{tests}", tests)
