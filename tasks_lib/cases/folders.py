"""Case folders: written ones with a fixture and a check script, and mined ones that point into a repository."""

from collections.abc import Iterator
from functools import cache
from pathlib import Path

import git
from msgspec.structs import replace

from pitbird.tasks_lib.cases.prompts import MAX_PROMPT_BYTES, diff_prompt, shown_files
from pitbird.tasks_lib.cases.readers.json_files import json_rows
from pitbird.tasks_lib.config.project import make_home
from pitbird.tasks_lib.config.reading import Config
from pitbird.tasks_lib.config.user_files import read_text
from pitbird.tasks_lib.config.validate import convert
from pitbird.tasks_lib.model import Case, CodeCase, CommitCase, FixtureCase, Json, PitbirdError, digest
from pitbird.tasks_lib.model.case import REBUILD, Expectations, Proof
from pitbird.tasks_lib.model.settings import Count, Settings
from pitbird.tasks_lib.system.secrets import find_secret
from pitbird.tasks_lib.system.workspace import FILE_MODES, GitError, Store

MAX_FIXTURE_BYTES = 200 << 20

Files = dict[str, bytes | None]  # those that the prompt shows; None for one that does not exist yet


class CaseMetadata(Settings, frozen=True, omit_defaults=True):
    """The fields of case.json."""

    commit: str | None = None
    repo: str = "."
    kind: str | None = None
    files: tuple[str, ...] = ()
    tests: tuple[str, ...] = ()
    tags: tuple[str, ...] = ()
    critical: bool = False
    max_tokens: Count | None = None
    test: str | None = None
    setup: str | None = None
    proof: Proof | None = None
    expects: Expectations | None = None
    parent: str | None = None  # where the change starts, if that is not the commit's own parent


def own_store(config: Config) -> Store:
    """The git folder that keeps fixtures and agents' configuration, so that a resumed run sees the same ones."""
    return Store(make_home(config.root) / "git")


def case_folders(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if path.is_dir() and not path.name.startswith((".", "__")))


def read_metadata(folder: Path) -> CaseMetadata:
    for place, row in json_rows(folder / "case.json") if (folder / "case.json").exists() else ():
        if isinstance(row, PitbirdError):
            raise row
        return convert(row, CaseMetadata, place)
    return CaseMetadata()


def read_case_folders(folder: Path, config: Config) -> Iterator[tuple[str, Case]]:
    repositories = cache(_open)
    for path in case_folders(folder):
        metadata = read_metadata(path)
        instruction = read_text(path / "prompt.txt", MAX_PROMPT_BYTES * 2).replace("\r\n", "\n").strip()
        if not instruction:
            raise PitbirdError(path / "prompt.txt", "the file is empty", "Write the instruction in it.")
        if hit := find_secret(instruction, config.secrets.allow):
            raise hit.refusal(f"{path / 'prompt.txt'}, line {hit.line}")
        if metadata.commit:
            repo = repositories((path / metadata.repo).resolve(), folder)
            case, files = _mined(path, metadata, instruction, repo, config)
        else:
            case, files = _written(path, metadata, instruction, config)
        for name, content in files.items():
            if content and (hit := find_secret(content, config.secrets.allow, name)):
                raise hit.refusal(f"{path}, {name}, line {hit.line}")
        text = {name: _as_text(content) for name, content in files.items()}
        yield str(path), replace(case, messages=({"role": "user", "content": diff_prompt(instruction, text)},))


def _shared_fields(path: Path, metadata: CaseMetadata, instruction: str) -> Json:
    given = {name: getattr(metadata, name) for name in ("max_tokens", "tags", "critical", "files", "setup")}
    return given | {"id": path.name, "messages": (), "instruction": instruction}


def _as_text(content: bytes | None) -> str | None:
    if content is None:
        return None
    return "(binary)\n" if b"\0" in content else content.decode(errors="replace")


def _open(repo: Path, folder: Path) -> git.Repo:
    try:
        return git.Repo(repo)
    except git.GitError:
        fix = "Put it back, correct `repo` in each case.json, or mine again."
        raise PitbirdError(folder, f"the repository these cases were mined from is not at {repo}", fix) from None


def objects_of(repo: git.Repo) -> str:
    return str(Path(repo.common_dir).resolve() / "objects")


def content_at(commit: git.Commit, path: str) -> bytes | None:
    try:
        entry = commit.tree / path
    except KeyError:
        return None
    return bytes(entry.data_stream.read()) if entry.type == "blob" else None


def _mined(
    path: Path, metadata: CaseMetadata, instruction: str, repo: git.Repo, config: Config
) -> tuple[CodeCase, Files]:
    reference = read_text(path / "reference.diff")
    if reference.partition("\n")[0].endswith("\r"):  # a checkout on Windows converted the whole file
        reference = reference.replace("\r\n", "\n")
    objects, names = objects_of(repo), shown_files(metadata.files, bool(metadata.tests))
    try:
        commit = repo.commit(metadata.parent or metadata.commit)
        commit = commit if metadata.parent or metadata.kind == REBUILD else commit.parents[0]
        start, files = commit.tree.hexsha, {name: content_at(commit, name) for name in names}
    except (ValueError, IndexError, git.BadName, git.BadObject):
        fix = "Fetch the full history: `git fetch --unshallow`, or `fetch-depth: 0` in CI."
        raise PitbirdError(path, f"the repository lacks commit {metadata.commit} or its parent", fix) from None
    own = {name: getattr(metadata, name) for name in ("test", "tests", "proof", "expects")}
    if metadata.kind == REBUILD:
        own["rebuilt_from"] = start
        store, start = without_the_function(repo, start, reference, path, config)
        entries, objects = store.entries(start, names), str(store.folder / "objects")
        files = dict(zip(entries, store.blobs(entry.sha for entry in entries.values()), strict=True))
    own |= _shared_fields(path, metadata, instruction) | {"repo": str(repo.working_dir)}
    return CommitCase(**own, objects=objects, start=start, reference=reference), files


def without_the_function(repo: git.Repo, tree: str, reference: str, path: Path, config: Config) -> tuple[Store, str]:
    """The tree that a rebuild case starts from. It is in no commit, so a store of pitbird's keeps what differs."""
    objects = objects_of(repo)
    store = Store(make_home(config.root) / "rebuild" / digest(objects), [objects], sha256=len(tree) == 64)
    try:
        return store, store.apply(tree, reference.encode(), "--reverse")
    except GitError:
        fix = "Put it back as it was, or delete the case and mine again."
        raise PitbirdError(path / "reference.diff", "it does not lead to the case's commit", fix) from None


def _written(path: Path, metadata: CaseMetadata, instruction: str, config: Config) -> tuple[CodeCase, Files]:
    fixture = path / "fixture"
    if not (path / "check.sh").is_file():
        raise PitbirdError(path, "there is no check.sh", "Add a script that exits 0 when the work is done.")
    if sum(file.lstat().st_size for file in fixture.rglob("*")) > MAX_FIXTURE_BYTES:
        fix = "Keep only what the case needs."
        raise PitbirdError(fixture, f"the fixture is over {MAX_FIXTURE_BYTES >> 20} MB", fix)
    store = own_store(config)
    try:
        start = store.add_folder(fixture.resolve()) if fixture.is_dir() else store.sha("mktree")
    except GitError as error:
        raise PitbirdError(fixture, f"cannot be read ({error})", "Keep only ordinary files in it.") from None
    entries = {name: entry for name, entry in store.entries(start).items() if entry.mode in FILE_MODES}
    files: Files = dict(zip(entries, store.blobs(entry.sha for entry in entries.values()), strict=True))
    check = read_text(path / "check.sh").replace("\r\n", "\n")
    if not check.strip():
        raise PitbirdError(path / "check.sh", "the script is empty, so it would pass anything", "Write the check.")
    reference = read_text(path / "reference.diff") if (path / "reference.diff").exists() else None
    shared, objects = _shared_fields(path, metadata, instruction), str(store.folder / "objects")
    return FixtureCase(**shared, objects=objects, start=start, reference=reference, check=check), files
