"""Giving a workspace what is installed in the user's checkout, without letting it change that."""

import os
import re
import shutil
from pathlib import Path

import git

from pitbird.tasks_lib.system.workspace import Workspace

LINKED = re.compile(r"\.?venv/|vendor/bundle/")
PACKAGES = re.compile(r"(.*/)?node_modules/")
GENERATED = re.compile(r"(.*/)?(_*version_*\.py|[^/]+\.so|Cargo\.lock|Gemfile\.lock)")
TOOL_CACHES = (".cache", ".vite", ".vite-temp", ".vitest", ".tmp")


def link_dependencies(space: Workspace, repo: str) -> None:
    root = Path(repo).resolve()
    for name in _untracked(root):
        source, target = root / name, space.tree / name
        parent = space.tree if LINKED.fullmatch(name) else target.parent
        if os.path.lexists(target) or not parent.is_dir() or target.resolve() != target:
            continue
        if LINKED.fullmatch(name):
            target.parent.mkdir(exist_ok=True)
            target.symlink_to(source)
            space.lent.append(source)
        elif PACKAGES.fullmatch(name):
            _link_packages(source, target, root, space.tree)
            space.lent.append(source)
            space.overlaid.append(source)
        elif GENERATED.fullmatch(name) and source.is_file():
            shutil.copy2(source, target)


def _untracked(root: Path) -> list[str]:
    """Folders end in a slash, and so do links to them."""
    try:
        names = git.Git(root).ls_files("--others", "--directory", "-z").split("\0") if root.is_dir() else []
    except git.GitError:
        names = []
    names = [name.rstrip("/") for name in (*names, "vendor/bundle") if name]
    return [f"{name}{'/' * (root / name).is_dir()}" for name in names]


def _link_packages(source: Path, target: Path, root: Path, tree: Path) -> None:
    """Make a folder of links, in which tools can write. A package of the repository itself is the workspace's copy."""
    target.mkdir()
    for entry in source.iterdir():
        real = entry.resolve()
        if entry.name.startswith("@") and entry.is_dir():
            _link_packages(entry, target / entry.name, root, tree)
        elif real.is_relative_to(root) and "node_modules" not in real.relative_to(root).parts:
            (target / entry.name).symlink_to(tree / real.relative_to(root))
        elif entry.name not in TOOL_CACHES:
            (target / entry.name).symlink_to(entry)
