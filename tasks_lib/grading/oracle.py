"""Running a case's tests or check script on the files in a workspace."""

import re
import shlex
from pathlib import Path

from pitbird.tasks_lib.cases.case import Code
from pitbird.tasks_lib.grading.paths import runnable
from pitbird.tasks_lib.sandbox.run import Job, Ran, run_confined
from pitbird.tasks_lib.settings import SandboxSettings
from pitbird.tasks_lib.workspace import Workspace

SETUP_SECONDS = 900


class SetupError(Exception):
    pass


def prepare(space: Workspace, code: Code, tree: str, sandbox: SandboxSettings) -> None:
    """Check out a tree that no model has touched and run the set-up command, which alone may use the network."""
    space.check_out(tree)
    modules = Path(code.repo) / "node_modules" if code.repo else None
    if modules and modules.is_dir() and not code.setup and not (space.tree / "node_modules").exists():
        (space.tree / "node_modules").symlink_to(modules.resolve())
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
    tests = shlex.join(f"./{path}" if path.startswith("-") else path for path in runnable(code.tests))
    argv = ("sh", "-c", (code.test or "").replace("{tests}", tests))
    return run_confined(Job(argv, space, repo=code.repo, timeout=timeout), sandbox)
