"""Where a project keeps its config and its results."""

import re
from pathlib import Path

CONFIG = "pitbird.toml"
HOME = ".pitbird"


def find_root() -> Path:
    """The nearest folder, from here upwards, that has a pitbird.toml; else this one."""
    here = Path.cwd()
    return next((folder for folder in (here, *here.parents) if (folder / CONFIG).is_file()), here)


def make_home(root: Path) -> Path:
    """The results folder. It ignores itself, so that replies are never committed by accident."""
    home = root / HOME
    if not (home / ".gitignore").exists():
        home.mkdir(mode=0o700, parents=True, exist_ok=True)
        (home / ".gitignore").write_text("*\n")
    return home


def slug(name: str) -> str:
    """A name that is safe as one part of a path."""
    return re.sub(r"[^\w.-]+", "-", name).strip(".-")[:80] or "unnamed"
