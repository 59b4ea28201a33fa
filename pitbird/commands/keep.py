"""`pitbird keep`: turning a past failure into a case that guards against its return."""

import os
import shutil
from pathlib import Path

import msgspec
from msgspec.structs import replace

from pitbird.tasks_lib.cases.fields import CASE_FIELDS, to_case
from pitbird.tasks_lib.cases.files import read_case_file
from pitbird.tasks_lib.cases.folders import read_metadata
from pitbird.tasks_lib.cases.readers.rows import field_name
from pitbird.tasks_lib.cases.tables import CaseTables
from pitbird.tasks_lib.config.user_files import read_text
from pitbird.tasks_lib.jobs import job_of
from pitbird.tasks_lib.model import Case, CodeCase, Json, PitbirdError, PromptCase, indented_json, suggest
from pitbird.tasks_lib.runs.folder import Run
from pitbird.tasks_lib.system.files import write_atomically

TAG = "regression"


def keep(run: Run, case_id: str, target: Path, critical: bool, more: Json) -> Path:
    """Copy a case into a folder of cases or a .jsonl file. `more` adds to its checks."""
    if not (case := run.cases.get(case_id)):
        raise PitbirdError(run.id, f"it has no case {case_id!r}", suggest(case_id, run.cases))
    case = replace(case, tags=tuple(dict.fromkeys([*case.tags, TAG])), critical=critical or case.critical)
    if isinstance(case, CodeCase):
        return _keep_folder(run, case, target)
    checks = job_of(run.plan).checks_to_keep(run, case)
    for name, value in more.items():
        if value not in (None, ()):
            checks[name] = value if isinstance(value, str) else [*checks.get(name, ()), *value]
    if not checks:
        fix = "Add --expected, --required or --forbidden."
        raise PitbirdError(case_id, "it has no check, so it could never fail", fix)
    path = target if target.suffix else target / "cases.jsonl"
    if path.suffix != ".jsonl":
        raise PitbirdError(path, "cases are added only to JSON Lines", "Give a .jsonl file or a folder.")
    if path.exists() and any(
        to_case(row.fields, row.place).id == case.id for row in read_case_file(path, CaseTables())
    ):
        raise PitbirdError(path, f"it has the case {case.id!r} already", "Edit it there.")
    row = {name: value for name, value in msgspec.to_builtins(case).items() if name in CASE_FIELDS}
    columns = case.row if isinstance(case, PromptCase) and case.row else {}  # for its `python` check
    row |= {name: value for name, value in columns.items() if field_name(name) not in CASE_FIELDS}
    before = read_text(path).rstrip() + "\n" if path.exists() else ""
    line = msgspec.json.format(msgspec.json.encode(row | checks), indent=0)
    write_atomically(path, before.lstrip().encode() + line + b"\n")
    return path


def _keep_folder(run: Run, case: Case, target: Path) -> Path:
    source, path = run.home.parent / (run.plan.source or "") / case.id, target / case.id
    if target.suffix or path.exists() or not source.is_dir():
        fix = "Give a folder that lacks this case, and keep the original in place."
        raise PitbirdError(path, f"{source} cannot be copied here", fix)
    metadata = replace(read_metadata(source), tags=case.tags, critical=case.critical)
    if metadata.commit:
        metadata = replace(metadata, repo=os.path.relpath((source / metadata.repo).resolve(), path.resolve()))
    shutil.copytree(source, path, symlinks=True)
    write_atomically(path / "case.json", indented_json(metadata) + b"\n")
    return path
