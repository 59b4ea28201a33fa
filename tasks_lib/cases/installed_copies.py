"""Finding today's code in the packages that an agent can read, where it would give a mined case's answer away."""

from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from pitbird.tasks_lib.grading.patches import extract
from pitbird.tasks_lib.model import CommitCase
from pitbird.tasks_lib.system.sandbox.toolchain import search_path

TELLING_CHARS = 20  # shorter lines are found anywhere


def installed_answers(case: CommitCase) -> tuple[Path, ...]:
    """The installed packages in which a file has most of the lines that the reference adds to it."""
    folders = [found for path in search_path(case.repo) for found in path.parent.glob("lib*/python*/site-packages")]
    found = set()
    for patch in extract(case.reference or ""):
        removed = {line.strip() for hunk in patch.hunks for line in hunk.side("-")}
        added = {line.strip() for hunk in patch.hunks for line in hunk.side("+")} - removed - {""}
        telling = {line for line in added if len(line) >= TELLING_CHARS} or added
        for package, copy in _copies(folders, patch.paths[-1]) if telling else ():
            lines = {line.strip() for line in copy.read_text(errors="replace").splitlines()}
            if len(telling & lines) > len(telling) / 2:
                found.add(package)
    return tuple(sorted(found))


def _copies(folders: list[Path], path: str) -> Iterator[tuple[Path, Path]]:
    """Find installed copies of a file, which lack the folders, such as src/, above its package."""
    parts = PurePosixPath(path).parts
    for folder in folders:
        for start in range(len(parts)):
            if (copy := folder.joinpath(*parts[start:])).is_file():
                yield folder / parts[start], copy
