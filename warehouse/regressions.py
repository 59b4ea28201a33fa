"""Turning a past failure into a case that guards against its return."""

import os
import shutil
from pathlib import Path

import msgspec
from msgspec.structs import replace

from pitbird.tasks_lib.cases.case import Case, Checks, ExpectedCall
from pitbird.tasks_lib.cases.files import read_case_file
from pitbird.tasks_lib.errors import PitbirdError, suggest
from pitbird.tasks_lib.files import read_text, write_whole
from pitbird.tasks_lib.grading.tools import arguments_of
from pitbird.tasks_lib.records import Key
from pitbird.warehouse.runs import Run
from pitbird.warehouse.sheets import read_sheet

TAG = "regression"


def keep(run: Run, case_id: str, target: Path, critical: bool, more: Checks) -> Path:
    """Into the folder `target`, which is then a suite; or into a .jsonl file. `more` adds to the case's checks."""
    if not (case := run.cases.get(case_id)):
        raise PitbirdError(run.id, f"it has no case {case_id!r}", suggest(case_id, run.cases))
    case = replace(case, tags=tuple(dict.fromkeys([*case.tags, TAG])), critical=critical or case.critical)
    if case.code:
        return _keep_folder(run, case, target)
    checks = msgspec.to_builtins(case.checks or _as_the_primary_did(run, case))
    for name, value in msgspec.to_builtins(more).items():
        checks[name] = value if name == "expected" else [*checks.get(name, ()), *value]
    if not checks:
        raise PitbirdError(
            case_id, "it has no check, so it could never fail", "Add --expected, --required or --forbidden."
        )
    path = target if target.suffix else target / "cases.jsonl"
    if path.suffix != ".jsonl":
        raise PitbirdError(path, "cases are added only to JSON Lines", "Give a .jsonl file or a folder.")
    if path.exists() and any(known.id == case.id for _, known in read_case_file(path, read_sheet)):
        raise PitbirdError(path, f"it has the case {case.id!r} already", "Edit it there.")
    row = {
        name: value
        for name, value in msgspec.to_builtins(case).items()
        if name not in ("checks", "options", "recorded")
    }
    before = read_text(path).rstrip() + "\n" if path.exists() else ""
    write_whole(
        path, before.lstrip().encode() + msgspec.json.format(msgspec.json.encode(row | checks), indent=0) + b"\n"
    )
    return path


def _as_the_primary_did(run: Run, case: Case) -> Checks:
    with run.journal() as journal:
        reply = journal.reply(Key(run.plan.baseline or "", case.id, 1)) if run.plan.rule == "gate" else None
    return Checks(
        tool_call=tuple(ExpectedCall(call.name, arguments_of(call)) for call in reply.tool_calls) if reply else ()
    )


def _keep_folder(run: Run, case: Case, target: Path) -> Path:
    from pitbird.tasks_lib.cases.folders import read_about

    source, path = run.home.parent / (run.plan.source or "") / case.id, target / case.id
    if target.suffix or path.exists() or not source.is_dir():
        raise PitbirdError(
            path,
            f"{source} cannot be copied here",
            "Give a folder that lacks this case, and keep the original in place.",
        )
    about = replace(read_about(source), tags=case.tags, critical=case.critical)
    if about.commit:
        about = replace(about, repo=os.path.relpath((source / about.repo).resolve(), path.resolve()))
    shutil.copytree(source, path, symlinks=True)
    write_whole(path / "case.json", msgspec.json.format(msgspec.json.encode(about)) + b"\n")
    return path
