"""Compiled dependencies, kept from runs of the repository's own code and lent to every workspace."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

import platformdirs

from pitbird.tasks_lib.model import digest
from pitbird.tasks_lib.system.sandbox.toolchain import search_path
from pitbird.tasks_lib.system.workspace import Workspace

FOLDERS = {"GOCACHE": "go-build", "CARGO_TARGET_DIR": "cargo-target", "PYTHONPYCACHEPREFIX": "bytecode"}
LARGE_BYTES = 16_000  # tools rewrite their small files in place, and replace the large ones


def cache_variables(space: Workspace, repo: str) -> dict[str, str]:
    names = [name for name in FOLDERS if not name.startswith("PYTHON") or _lacks_bytecode(repo)]
    return {name: str(space.home / ".cache" / FOLDERS[name]) for name in names} | {"CARGO_INCREMENTAL": "0"}


@cache
def _lacks_bytecode(repo: str) -> bool:
    """uv installs none, and Python cannot write it in the sandbox, so each start would compile pytest again."""
    found = (path for folder in search_path(repo) for path in folder.parent.glob("lib*/python*/site-packages/pluggy"))
    return any(not (package / "__pycache__").exists() for package in found)


def _store(repo: str) -> Path:
    return platformdirs.user_cache_path("pitbird") / digest(repo)


def _files(source: Path, target: Path) -> Iterator[tuple[str, str]]:
    """Each file of the caches in `source`, and its place in `target`."""
    for name in FOLDERS.values():
        for folder, _, files in os.walk(source / name):
            there = os.path.join(target, os.path.relpath(folder, source))
            yield from ((os.path.join(folder, file), os.path.join(there, file)) for file in files)


def lend_caches(space: Workspace, repo: str) -> None:
    """The store is read-only to the workspace, so nothing that is built there reaches another."""
    if (store := _store(repo)).is_dir():
        space.lent.append(store)
    for source, target in _files(store, space.home / ".cache"):
        with suppress(FileNotFoundError):
            os.makedirs(os.path.dirname(target), exist_ok=True)
            (os.symlink if os.path.getsize(source) > LARGE_BYTES else shutil.copy2)(source, target)


def _is_kept(source: str, target: str) -> bool:
    """Bytecode keeps its name when a package is upgraded."""
    return os.path.exists(target) and not (
        target.endswith(".pyc") and os.path.getmtime(source) > os.path.getmtime(target)
    )


def keep_caches(space: Workspace, repo: str) -> None:
    """Keep what a run with no model's edit has built, less the repository's own code, which holds the answers."""
    own = os.fsencode(space.tree)
    with suppress(OSError):  # a cache that cannot be written costs only time
        for source, target in _files(space.home / ".cache", _store(repo)):
            if os.path.islink(source) or not os.path.isfile(source) or _is_kept(source, target):
                continue
            if own not in Path(source).read_bytes():
                os.makedirs(os.path.dirname(target), exist_ok=True)
                os.replace(shutil.copy2(source, f"{target}.{uuid.uuid4().hex}"), target)
