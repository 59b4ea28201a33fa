"""Finding an agent's program, and copying the configuration it is to run with."""

import shutil
from collections.abc import Iterator
from pathlib import Path

from msgspec.structs import replace

from pitbird.tasks_lib.agents.clis import mcp_servers
from pitbird.tasks_lib.arms.arm import Arm
from pitbird.tasks_lib.cases.folders import own_store
from pitbird.tasks_lib.config import Config
from pitbird.tasks_lib.errors import PitbirdError, suggest
from pitbird.tasks_lib.sandbox.run import Job, SandboxError, run_confined, working_kind
from pitbird.tasks_lib.sandbox.toolchain import around
from pitbird.tasks_lib.scratch import scratch
from pitbird.tasks_lib.secrets import find_secret
from pitbird.tasks_lib.settings import SandboxSettings
from pitbird.tasks_lib.workspace import workspace

PACKAGES = {"claude": "@anthropic-ai/claude-code", "codex": "@openai/codex"}
MAX_CONFIG_BYTES = 20 << 20
# These folders also hold logins and transcripts, so only the parts that are configuration are taken.
PARTS = {
    ".claude": ("CLAUDE.md", "settings.json", "settings.local.json", "hooks", "agents", "commands", "skills", "rules"),
    ".codex": ("AGENTS.md", "config.toml", "hooks.json", "hooks", "rules", "skills"),
}
IN_A_PROJECT = ("CLAUDE.md", "CLAUDE.local.md", "AGENTS.md", ".mcp.json", *PARTS)


def installed(arm: Arm, config: Config) -> Arm:
    def placed(word: str) -> str:
        path = config.root / Path(word).expanduser() if "\n" not in word and len(word) < 250 else None
        return str(path) if path and path.is_file() and ("/" in word or "." in word) else word

    arm = replace(
        arm,
        executable=arm.executable and placed(arm.executable),
        command=tuple(map(placed, arm.command)),
        version_command=tuple(map(placed, arm.version_command)),
    )
    working_kind(config.sandbox.kind)
    return _configured(replace(arm, cli_version=cli_version(arm, config.sandbox)), config)


def program(arm: Arm, name: str | None = None) -> Path:
    name = name or (arm.command[0] if arm.command else arm.executable or arm.agent or "")
    if not (found := shutil.which(name)):
        install = (
            f"Run `npm install -g {PACKAGES[arm.agent]}`, or set `executable`."
            if arm.agent
            else "Install it, or correct the path."
        )
        raise PitbirdError(f"arm {arm.name}", f"the program {name!r} is not found", install)
    return Path(found).absolute()


def needed_files(argv: tuple[str, ...]) -> tuple[Path, ...]:
    """The program's installation, and each file that its command line names."""
    named = [Path(word) for word in argv[1:] if word.startswith("/") and len(word) < 4000 and Path(word).is_file()]
    return tuple(path for path in (*around(Path(argv[0])), *named) if path.exists())


def cli_version(arm: Arm, sandbox: SandboxSettings) -> str:
    """Asked inside the sandbox, which also proves that the program can start there."""
    argv: tuple[str, ...] = (str(program(arm)), "--version")
    if arm.version_command:
        argv = (str(program(arm, arm.version_command[0])), *arm.version_command[1:])
    try:
        with workspace() as space:
            ran = run_confined(Job(argv, space, read=needed_files(argv), env=arm.env, timeout=60), sandbox)
    except SandboxError as error:
        raise PitbirdError(
            f"arm {arm.name}", f"the sandbox failed ({error})", "See [sandbox] in the configuration guide."
        ) from None
    if ran.status or not ran.output.strip():
        fix = "If it needs files outside its own folder, list them in `read` under [sandbox]."
        raise PitbirdError(f"arm {arm.name}", f"`{' '.join(argv)}` gave no version ({ran.tail or 'no output'})", fix)
    return (ran.stdout.strip() or ran.stderr.strip()).splitlines()[0][:200]


def _configured(arm: Arm, config: Config) -> Arm:
    place = f"arm {arm.name}"
    files = {target: source for written in arm.config for target, source in _config_files(place, written, config)}
    size = sum(source.stat().st_size for source in files.values())
    if size > MAX_CONFIG_BYTES:
        raise PitbirdError(
            place, f"its `config` is over {MAX_CONFIG_BYTES >> 20} MB", "List only the files that the agent reads."
        )
    with scratch() as copy:
        for target, source in files.items():
            if hit := find_secret(source.read_bytes(), config.secrets.allow, target.partition("/")[2]):
                raise hit.refusal(f"{source}, line {hit.line}")
            (copy / target).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(source, copy / target)
        defined = mcp_servers(arm, copy / "work", copy / "home")
        if unknown := next((name for name in arm.mcp_servers if name not in defined), None):
            raise PitbirdError(
                place, f"its `config` defines no MCP server named {unknown!r}", suggest(unknown, defined)
            )
        if not files:
            return arm
        store = own_store(config)
        return replace(
            arm, config_tree=store.add_folder(copy), config_objects=str(store.folder / "objects"), config_bytes=size
        )


def _config_files(place: str, written: str, config: Config) -> Iterator[tuple[str, Path]]:
    """Each file with its place: under home/ if it came from `~`, and else under work/, the trial's own tree."""
    path = config.root / Path(written).expanduser()
    personal = written.startswith("~")
    if (
        path.is_dir()
        and path.name not in PARTS
        and (parts := [path / name for name in IN_A_PROJECT if (path / name).exists()])
    ):
        base = path
    else:
        inside = not personal and path.resolve().is_relative_to(config.root) and path.name not in IN_A_PROJECT
        base, parts = Path.home() if personal else config.root if inside else path.parent, [path]
    parts = [
        inner
        for part in parts
        for inner in ([part / name for name in PARTS[part.name]] if part.name in PARTS else [part])
    ]
    files = [
        file for part in parts for file in (sorted(part.rglob("*")) if part.is_dir() else [part]) if file.is_file()
    ]
    if (
        not files
        or ".." in path.relative_to(base).parts
        or (path.is_dir() and base != path and path.resolve() in (config.root, Path.home()))
    ):
        raise PitbirdError(
            place,
            f"`config` names {written!r}, which holds no agent configuration",
            "Give a file such as CLAUDE.md, or its folder.",
        )
    for file in files:
        relative = file.relative_to(base)
        yield f"{'home' if personal or relative.parts[0] == '.codex' else 'work'}/{relative}", file
