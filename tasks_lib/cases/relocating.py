"""Finding the files of a stored case after the project has moved."""

from contextlib import suppress
from pathlib import Path

import git
from msgspec.structs import replace

from pitbird.tasks_lib.cases.folders import objects_of, own_store, read_metadata
from pitbird.tasks_lib.config.reading import Config
from pitbird.tasks_lib.model import CodeCase, CommitCase, PitbirdError
from pitbird.tasks_lib.system.workspace import GitError, workspace


def relocated(case: CodeCase, folder: Path, config: Config) -> CodeCase:
    """The case, with its files where they are today. `folder` is where it was read from."""
    moved: list[CodeCase]
    if isinstance(case, CommitCase):
        places = map(_if_repository, ((folder / read_metadata(folder).repo).resolve(), Path(case.repo)))
        moved = [replace(case, objects=objects_of(repo), repo=str(repo.working_dir)) for repo in places if repo]
    else:
        store = own_store(config)
        if not store.has(case.start) and (folder / "fixture").is_dir():
            store.add_folder((folder / "fixture").resolve())
        moved = [replace(case, objects=str(store.folder / "objects"))]
    for found in moved:
        with workspace(case.start, found.objects) as space, suppress(GitError):
            space.git("ls-tree", case.start)
            return found
    fix = f"Put {'its repository' if case.repository else 'its fixture'} back as it was, or start a new run."
    raise PitbirdError(folder, "the files that this case began with are not found, so no reply could be graded", fix)


def _if_repository(path: Path) -> git.Repo | None:
    with suppress(git.GitError):
        return git.Repo(path)
    return None
