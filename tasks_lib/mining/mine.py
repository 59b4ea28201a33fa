"""From a repository to a folder of cases."""

import os
import tempfile
from pathlib import Path

from msgspec.structs import replace

from pitbird.tasks_lib.cases.folders import case_folders, objects_of, read_metadata
from pitbird.tasks_lib.config.reading import Config
from pitbird.tasks_lib.config.schema import MineSettings
from pitbird.tasks_lib.config.user_files import read_text
from pitbird.tasks_lib.mining import related, validation
from pitbird.tasks_lib.mining.commits import CommitMiner
from pitbird.tasks_lib.mining.head import advice, usual_command
from pitbird.tasks_lib.mining.history import open_repo
from pitbird.tasks_lib.mining.progress import Candidate, Mined
from pitbird.tasks_lib.mining.rebuild import FunctionMiner
from pitbird.tasks_lib.mining.tags import TAGS
from pitbird.tasks_lib.mining.workshop import Workshop
from pitbird.tasks_lib.model import PitbirdError, indented_json, suggest
from pitbird.tasks_lib.model.case import REBUILD
from pitbird.tasks_lib.system.figures import counted
from pitbird.tasks_lib.system.sandbox.run import working_kind
from pitbird.tasks_lib.system.status import print_status, progress_bar
from pitbird.tasks_lib.system.workspace import workspace


class NothingMinedError(PitbirdError):
    mined: Mined


def mine(path: Path, out: Path, settings: MineSettings, config: Config) -> Mined:
    """Adds cases until `out` has `count` (of `tag`, if one is set).

    Those already there, and edits to them, are kept.
    """
    if settings.tag and settings.tag not in TAGS:
        raise PitbirdError("--tag", f"unknown tag {settings.tag!r}", suggest(settings.tag, TAGS))
    if out.is_file():
        raise PitbirdError(out, "this is a file", "Give a folder for the cases.")
    there = list(map(_existing, case_folders(out))) if out.is_dir() else []
    with open_repo(path) as repo, workspace(repo.head.commit.hexsha, objects_of(repo)) as store:
        if settings.test is None:
            tests = related.test_files(store, repo.head.commit.hexsha)
            settings = replace(settings, test=usual_command(Path(repo.working_dir).resolve(), tests))
            print_status(f"Testing with `{settings.test}`." if settings.test else "No test command was found.")
        already = sum(not settings.tag or settings.tag in case.metadata.tags for case in there)
        with progress_bar(settings.count, already, unit="cases") as show:
            shop = Workshop(repo, store, settings, config, Mined(show, settings.test or None, already))
            try:
                _gather(shop, there)
            finally:
                shop.pool.shutdown(cancel_futures=True)
        if not shop.result.count:
            error = NothingMinedError(path, *_why_nothing(shop))
            error.mined = shop.result
            raise error
        _write(shop.result.kept, out, Path(repo.working_dir))
    return shop.result


def _existing(folder: Path) -> Candidate:
    prompt, diff = (
        read_text(file) if file.exists() else "" for file in (folder / "prompt.txt", folder / "reference.diff")
    )
    return Candidate(folder.name, "", prompt, diff.encode(), read_metadata(folder))


def _gather(shop: Workshop, there: list[Candidate]) -> None:
    settings, result = shop.settings, shop.result
    if result.count >= settings.count:
        return
    if settings.test:
        working_kind(shop.config.sandbox.kind)
        shop.try_head()
    if settings.tag != REBUILD:
        CommitMiner(shop, [case for case in there if case.metadata.kind != REBUILD]).mine()
    if not settings.test:
        return
    head = shop.head.result()
    if head.room is not None and result.kept:
        limit = f"{settings.suite_seconds:g} s (--suite-seconds)"
        result.notes.append(
            f"The whole suite takes over {limit}, so a trial runs its own tests and the nearest others."
        )
    if result.count < settings.count and (settings.tag == REBUILD or (settings.fill and not settings.tag)):
        if head.problem:
            result.notes.append(
                f"Nothing was filled in, as no test passes on HEAD. {advice(head.problem, settings.test)}"
            )
        else:
            FunctionMiner(shop, {case.name for case in there}).mine()


def _write(kept: list[Candidate], out: Path, repo: Path) -> None:
    """Write the cases beside the target and then move them, so that a crash leaves no half-written case."""
    out.mkdir(parents=True, exist_ok=True)
    relative = os.path.relpath(repo.resolve(), out.resolve() / "case")
    with tempfile.TemporaryDirectory(dir=out, prefix=".") as drafts:
        for candidate in kept:
            folder = Path(drafts, candidate.name)
            folder.mkdir()
            (folder / "prompt.txt").write_bytes(candidate.prompt.encode() + b"\n")
            (folder / "reference.diff").write_bytes(candidate.diff)
            (folder / "case.json").write_bytes(indented_json(replace(candidate.metadata, repo=relative)) + b"\n")
        for folder in list(Path(drafts).iterdir()):
            folder.rename(out / folder.name)


def _why_nothing(shop: Workshop) -> tuple[str, str]:
    result, test = shop.result, shop.settings.test or ""
    if test and (output := shop.head.result().problem):
        return f"no test passes on HEAD with `{test}`", f"{advice(output, test)}\n--test names another command."
    examples = {dropped.reason: dropped.subject for dropped in reversed(result.dropped)}
    counts = "; ".join(f'{n} because {reason}, such as "{examples[reason][:60]}"' for reason, n in result.reasons[:4])
    outputs = [dropped.detail for dropped in result.dropped if dropped.reason in validation.MAY_BE_THE_MACHINE]
    if outputs:
        fix = advice(outputs[0], test)
    elif validation.PASSES_BEFORE in examples:
        fix = "The command seems not to run the commit's tests, or hides their failure. Try {tests} in it."
    else:
        fill = "--fill, " * (bool(test) and not shop.settings.fill)
        fix = f"Try {fill}a larger --max-files, a wider --path or --since, or a full clone."
    return f"no commit makes a case (dropped: {counts or 'no commit is in range'})", fix


def summary(mined: Mined, out: Path) -> str:
    rebuilt = sum(case.metadata.kind == REBUILD for case in mined.kept)
    kinds = f" ({counted(len(mined.kept) - rebuilt, 'commit')} and {counted(rebuilt, 'function')} to rebuild)" * bool(
        rebuilt
    )
    beside = f", beside {mined.already_there} already there" * bool(mined.already_there)
    return f"Mined {len(mined.kept)} cases into {out}{kinds}{beside}."
