"""Finding an agent's program and its version."""

import os
import shutil
from pathlib import Path

import git
from msgspec.structs import replace

from pitbird.tasks_lib.arms.agents.clis import cli_of
from pitbird.tasks_lib.arms.agents.configuration import with_configuration
from pitbird.tasks_lib.arms.agents.own_project import in_its_project, lend_project
from pitbird.tasks_lib.config.reading import Config
from pitbird.tasks_lib.model import AgentArm, PitbirdError
from pitbird.tasks_lib.model.settings import SandboxSettings
from pitbird.tasks_lib.system.sandbox.run import SandboxCommand, SandboxError, run_confined, working_kind
from pitbird.tasks_lib.system.sandbox.toolchain import around, search_path
from pitbird.tasks_lib.system.workspace import workspace


def installed(arm: AgentArm, config: Config) -> AgentArm:
    def placed(word: str) -> str:
        path = config.root / Path(word).expanduser() if "\n" not in word and len(word) < 250 else None
        return str(path) if path and path.is_file() and ("/" in word or "." in word) else word

    command, version = (tuple(map(placed, words)) for words in (arm.command, arm.version_command))
    arm = replace(arm, executable=arm.executable and placed(arm.executable), command=command, version_command=version)
    working_kind(config.sandbox.kind)
    arm = in_its_project(replace(arm, cli_version=_commit_of(config.root)) if arm.command else arm, config)
    return with_configuration(replace(arm, cli_version=cli_version(arm, config.sandbox)), config)


def _commit_of(root: Path) -> str:
    try:
        return str(git.Git(root).describe("--always", "--dirty"))
    except git.GitError:
        return "unversioned"


def program(arm: AgentArm, name: str | None = None) -> Path:
    name = name or (arm.command[0] if arm.command else arm.executable or arm.agent)
    folders = [*map(str, search_path(arm.project) if arm.project else ()), *os.get_exec_path()]
    if not (found := shutil.which(name or "", path=os.pathsep.join(folders))):
        install = cli_of(arm).install
        fix = f"Run `{install}`, or set `executable`." if install else "Install it, or correct the path."
        raise PitbirdError(f"arm {arm.name}", f"the program {name!r} is not found", fix)
    return Path(found).absolute()


def needed_files(argv: tuple[str, ...]) -> tuple[Path, ...]:
    """The program's installation, and each file that its command line names."""
    named = [Path(word) for word in argv[1:] if word.startswith("/") and len(word) < 4000 and Path(word).is_file()]
    return tuple(path for path in (*around(Path(argv[0])), *named) if path.exists())


def cli_version(arm: AgentArm, sandbox: SandboxSettings) -> str:
    """Ask for the version inside the sandbox, which also proves that the program can start there."""
    argv: tuple[str, ...] = (str(program(arm)), *cli_of(arm).version_arguments)
    if arm.command and not arm.version_command:
        return arm.cli_version
    if arm.version_command:
        argv = (str(program(arm, arm.version_command[0])), *arm.version_command[1:])
    try:
        with workspace() as space:
            lend_project(space, arm)
            command = SandboxCommand(argv, space, arm.project, read=needed_files(argv), env=arm.env, timeout=60)
            result = run_confined(command, sandbox)
    except SandboxError as error:
        fix = "See [sandbox] in the configuration guide."
        raise PitbirdError(f"arm {arm.name}", f"the sandbox failed ({error})", fix) from None
    if result.status or not result.output.strip():
        fix = "If it needs files outside its own folder, list them in `read` under [sandbox]."
        raise PitbirdError(f"arm {arm.name}", f"`{' '.join(argv)}` gave no version ({result.tail or 'no output'})", fix)
    return (result.stdout.strip() or result.stderr.strip()).splitlines()[0][:200]
