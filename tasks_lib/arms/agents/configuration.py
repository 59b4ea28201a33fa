"""Copying the configuration that an agent is to run with."""

import shutil
from collections.abc import Iterator
from pathlib import Path

from msgspec.structs import replace

from pitbird.tasks_lib.arms.agents.clis import CLIS, cli_of
from pitbird.tasks_lib.cases.folders import own_store
from pitbird.tasks_lib.config.reading import Config
from pitbird.tasks_lib.model import AgentArm, PitbirdError, suggest
from pitbird.tasks_lib.system.scratch import scratch
from pitbird.tasks_lib.system.secrets import find_secret

MAX_CONFIG_BYTES = 20 << 20
FOLDERS = {cli.folder.name: cli.folder for cli in CLIS.values() if cli.folder}
IN_A_PROJECT = (*(name for cli in CLIS.values() for name in cli.project_files), *FOLDERS)


def with_configuration(arm: AgentArm, config: Config) -> AgentArm:
    place = f"arm {arm.name}"
    files = {target: source for written in arm.config for target, source in _config_files(place, written, config)}
    size = sum(source.stat().st_size for source in files.values())
    if size > MAX_CONFIG_BYTES:
        fix = "List only the files that the agent reads."
        raise PitbirdError(place, f"its `config` is over {MAX_CONFIG_BYTES >> 20} MB", fix)
    with scratch() as copy:
        for target, source in files.items():
            if hit := find_secret(source.read_bytes(), config.secrets.allow, target.partition("/")[2]):
                raise hit.refusal(f"{source}, line {hit.line}")
            (copy / target).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(source, copy / target)
        defined = cli_of(arm).mcp_servers(arm, copy / "work", copy / "home")
        if unknown := next((name for name in arm.mcp_servers if name not in defined), None):
            fix = suggest(unknown, defined)
            raise PitbirdError(place, f"its `config` defines no MCP server named {unknown!r}", fix)
        if not files:
            return arm
        store = own_store(config)
        tree, objects = store.add_folder(copy), str(store.folder / "objects")
        return replace(arm, config_tree=tree, config_objects=objects, config_bytes=size)


def _config_files(place: str, written: str, config: Config) -> Iterator[tuple[str, Path]]:
    """Each file with its place: under home/ if it came from `~`, and else under work/, the trial's own tree."""
    path = config.root / Path(written).expanduser()
    personal = written.startswith("~")
    parts = [path / name for name in IN_A_PROJECT if path.is_dir() and (path / name).exists()]
    if parts and path.name not in FOLDERS:
        base = path
    else:
        inside = not personal and path.resolve().is_relative_to(config.root) and path.name not in IN_A_PROJECT
        base, parts = Path.home() if personal else config.root if inside else path.parent, [path]
    parts = [inner for part in parts for inner in _configuration_in(part)]
    found = (file for part in parts for file in (sorted(part.rglob("*")) if part.is_dir() else [part]))
    files = [file for file in found if file.is_file()]
    too_wide = path.is_dir() and base != path and path.resolve() in (config.root, Path.home())
    if not files or too_wide or ".." in path.relative_to(base).parts:
        fix = "Give a file such as CLAUDE.md, or its folder."
        raise PitbirdError(place, f"`config` names {written!r}, which holds no agent configuration", fix)
    for file in files:
        relative = file.relative_to(base)
        folder = FOLDERS.get(relative.parts[0])
        yield f"{'home' if personal or (folder and folder.in_home) else 'work'}/{relative}", file


def _configuration_in(path: Path) -> list[Path]:
    return [path / name for name in FOLDERS[path.name].parts] if path.name in FOLDERS else [path]
