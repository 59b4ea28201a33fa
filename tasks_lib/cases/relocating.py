"""Finding the files of a stored case after the project has moved."""

from contextlib import suppress
from pathlib import Path

import git
from msgspec.structs import replace

from pitbird.tasks_lib.cases.folders import objects_of, own_store, read_metadata, without_the_function
from pitbird.tasks_lib.config.reading import Config
from pitbird.tasks_lib.model import CodeCase, CommitCase, PitbirdError
from pitbird.tasks_lib.system.workspace import GitError, workspace


def relocated(case: CodeCase, folder: Path, config: Config) -> CodeCase:
    """The case, with its files where they are today. `folder` is where it was read from."""
    moved: list[CodeCase]
    if isinstance(case, CommitCase):
        places = map(_if_repository, ((folder / read_metadata(folder).repo).resolve(), Path(case.repo)))
        moved = [
            replace(case, objects=_objects(case, at, folder, config), repo=str(at.working_dir)) for at in places if at
        ]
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


def _objects(case: CommitCase, repo: git.Repo, folder: Path, config: Config) -> str:
    if not case.rebuilt_from:
        return objects_of(repo)
    with suppress(PitbirdError):
        return str(
            without_the_function(repo, case.rebuilt_from, case.reference or "", folder, config)[0].folder / "objects"
        )
    return case.objects


def _if_repository(path: Path) -> git.Repo | None:
    with suppress(git.GitError):
        return git.Repo(path)
    return None
