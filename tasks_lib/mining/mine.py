"""From a repository to a folder of cases."""

import os
import re
import tempfile
from itertools import islice
from pathlib import Path

from msgspec.structs import replace

from pitbird.tasks_lib.cases.folders import case_folders, objects_of, read_metadata
from pitbird.tasks_lib.config.reading import Config
from pitbird.tasks_lib.config.schema import MineSettings
from pitbird.tasks_lib.mining import validation
from pitbird.tasks_lib.mining.history import Commit, open_repo
from pitbird.tasks_lib.mining.selection import Candidate, Mined, Miner
from pitbird.tasks_lib.mining.tags import TAGS
from pitbird.tasks_lib.model import PitbirdError, indented_json, suggest
from pitbird.tasks_lib.system.status import progress_bar
from pitbird.tasks_lib.system.workspace import workspace

NOT_FOUND = re.compile(
    r"([\w./-]+): (?:command )?not found|No module named '?([\w.]+)|Cannot find (?:module|package) '([^']+)"
)


def mine(path: Path, out: Path, settings: MineSettings, config: Config) -> Mined:
    """Adds cases until `out` has `count` (of `tag`, if one is set).

    Those already there, and edits to them, are kept.
    """
    if settings.tag and settings.tag not in TAGS:
        raise PitbirdError("--tag", f"unknown tag {settings.tag!r}", suggest(settings.tag, TAGS))
    if out.is_file():
        raise PitbirdError(out, "this is a file", "Give a folder for the cases.")
    there = [read_metadata(folder) for folder in case_folders(out)] if out.is_dir() else []
    with (
        open_repo(path) as repo,
        workspace(repo.head.commit.hexsha, objects_of(repo)) as store,
        progress_bar(settings.count, unit="cases") as show,
    ):

        def on_progress(mined: Mined) -> None:
            show(len(mined.kept) + mined.already_there, f"{len(mined.dropped):,} commits dropped")

        miner = Miner(repo, settings, config, on_progress)
        result = miner.result
        result.already_there = sum(not settings.tag or settings.tag in metadata.tags for metadata in there)
        wanted = settings.count - result.already_there
        found = miner.candidates(store, {metadata.commit for metadata in there})
        kept: list[Candidate] = []
        for candidate in islice(miner.validated(found, wanted) if settings.test else found, max(wanted, 0)):
            kept.append(candidate)
            result.kept.append(_name(candidate.commit))
            on_progress(result)
        if not kept and not result.already_there:
            raise _nothing_found(path, result, settings)
        _write(kept, out, Path(repo.working_dir))
    return result


def _name(commit: Commit) -> str:
    words = re.findall(r"[a-z0-9]+", commit.message.partition("\n")[0].lower())
    return "-".join([commit.sha[:10], *words[:4]])[:40].rstrip("-")


def _write(kept: list[Candidate], out: Path, repo: Path) -> None:
    """Write the cases beside the target and then move them, so that a crash leaves no half-written case."""
    out.mkdir(parents=True, exist_ok=True)
    relative = os.path.relpath(repo.resolve(), out.resolve() / "case")
    with tempfile.TemporaryDirectory(dir=out, prefix=".") as drafts:
        for candidate in kept:
            folder = Path(drafts, _name(candidate.commit))
            folder.mkdir()
            (folder / "prompt.txt").write_bytes(candidate.commit.message.encode() + b"\n")
            (folder / "reference.diff").write_bytes(candidate.diff)
            (folder / "case.json").write_bytes(indented_json(replace(candidate.metadata, repo=relative)) + b"\n")
        for folder in list(Path(drafts).iterdir()):
            folder.rename(out / folder.name)


def _nothing_found(path: Path, result: Mined, settings: MineSettings) -> PitbirdError:
    counts = "; ".join(f"{count} because {reason}" for reason, count in result.reasons[:4]) or "no commit is in range"
    outputs = [detail for _, reason, detail in result.dropped if reason in validation.MAY_BE_THE_MACHINE]
    if not outputs:
        fix = "Try a larger --max-files, a wider --path or --since, or a full clone."
        if any(reason == validation.PASSES_BEFORE for _, reason, _ in result.dropped):
            fix = "The command seems not to run the commit's tests, or hides their failure. Try {tests} in it."
    elif missing := NOT_FOUND.search(outputs[0]):
        where = "Install it in the repository's .venv or node_modules, put it on PATH, or give --setup."
        fix = f"{''.join(missing.groups(''))} is not visible in the sandbox. {where}"
    else:
        fix = f"Check that `{settings.test}` passes in a clean checkout with no network. It ended with:\n{outputs[0]}"
    return PitbirdError(path, f"no commit makes a case (dropped: {counts})", fix)
