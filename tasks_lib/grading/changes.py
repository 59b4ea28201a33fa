"""Grading a change to files, whether an API arm wrote it as a diff or an agent made it."""

import posixpath
from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from pitbird.tasks_lib.grading import patches
from pitbird.tasks_lib.grading.applying import BadPatchError, applied
from pitbird.tasks_lib.grading.broken_checks import fault_of_the_check
from pitbird.tasks_lib.grading.checkouts import Checkouts, SetupError
from pitbird.tasks_lib.grading.edits import Edit, deleted_unrelated, edits_between, reformatted
from pitbird.tasks_lib.grading.exits import ends_the_check
from pitbird.tasks_lib.grading.oracles import oracle_for
from pitbird.tasks_lib.grading.paths import is_test
from pitbird.tasks_lib.grading.tampering import tampering
from pitbird.tasks_lib.grading.usability import unusable
from pitbird.tasks_lib.model import CodeCase, Grade, Reason, Reply
from pitbird.tasks_lib.model.settings import SandboxSettings
from pitbird.tasks_lib.system.figures import some
from pitbird.tasks_lib.system.sandbox.run import SandboxError
from pitbird.tasks_lib.system.workspace import GitError, Workspace, workspace

SHOWN_DIFF_CHARS = 200_000
SYMLINK = "120000"


def grade_change(case: CodeCase, reply: Reply, sandbox: SandboxSettings) -> Grade:
    if broken := unusable(reply, ()):
        return Grade("hard_fail", *broken, patch="invalid" if reply.edits is None else None)
    try:
        with workspace(case.start, case.objects) as space:
            space.git("cat-file", "-e", case.start)
            try:
                tree, patch = applied(space, case, reply)
                grade = _judge(space, case, tree, sandbox)
                diff = space.diff(case.start, tree).decode(errors="replace")[:SHOWN_DIFF_CHARS]
                grade = replace(grade, patch=patch, diff=diff or None)
            except BadPatchError as error:
                grade = Grade("hard_fail", error.reason, error.detail, patch="invalid" if reply.edits is None else None)
    except SandboxError as error:
        return Grade("error", Reason.SANDBOX, str(error))
    except SetupError as error:
        return Grade("error", Reason.SETUP_FAILED, str(error))
    except (GitError, OSError) as error:
        return Grade("error", Reason.WORKSPACE, f"the case's files could not be laid out: {error}")
    if reply.limit and (grade.outcome == "soft_fail" or grade.reason == Reason.NO_CHANGE):
        return replace(grade, reason=reply.limit, detail=f"{grade.reason}: {grade.detail}")
    return grade


def _judge(space: Workspace, case: CodeCase, tree: str, sandbox: SandboxSettings) -> Grade:
    edits = edits_between(space, case.start, tree)
    if not edits:
        return Grade("hard_fail", Reason.NO_CHANGE, "no file is changed")
    solution = space.apply(case.start, case.reference.encode()) if case.reference else case.start
    reference = edits_between(space, case.start, solution)
    oracle = oracle_for(case)
    for path, edit in edits.items():
        if _links_out(edit):
            return Grade("hard_fail", Reason.LEAVES_WORKSPACE, f"{path} is a link to outside the workspace")
        if case.runs_code and (sign := tampering(edit, reference.get(path), oracle.owns(edit))):
            return Grade("hard_fail", Reason.TAMPERED, sign)
    restored = {path for path, edit in (reference | edits).items() if oracle.owns(edit)}
    kept = {path: edit for path, edit in edits.items() if path not in restored}
    judged = {path: edit for path, edit in kept.items() if not oracle.ignores(edit)}
    strayed = tuple(sorted(judged.keys() - set(case.files))) if case.files else ()
    if failed := _overreach(judged, reference, case, () if oracle.allows_straying else strayed):
        return replace(failed, strayed=strayed)
    if not case.runs_code:
        return Grade("pass")
    wanted = space.entries(solution, restored) if restored else {}
    tested = oracle.with_own_tests(space, space.replace(tree, {path: wanted.get(path) for path in restored}), solution)
    checkouts = Checkouts(space, case, sandbox)

    def passes(tree: str) -> bool:
        return oracle.judge(checkouts, tree, solution)[0].outcome == "pass"

    grade, result = oracle.judge(checkouts, tested, solution)
    if grade.outcome == "pass":
        signs = (ends_the_check(space, tested, edit, reference.get(path), passes) for path, edit in kept.items())
        grade = replace(grade, detail="; ".join(filter(None, (grade.detail, _outside(strayed) if strayed else ""))))
        grade = next((Grade("hard_fail", Reason.TAMPERED, sign) for sign in signs if sign), grade)
        return replace(grade, strayed=strayed)
    fault = fault_of_the_check(result.output, case.instruction, kept.values(), oracle.loads_a_script)
    if fault and not (case.reference and passes(solution)):
        return Grade("error", Reason.BROKEN_CHECK, f"{fault}. {result.tail}")
    if discarded := sorted(restored & edits.keys()):
        grade = replace(grade, detail=f"{grade.detail}\n(edits to {', '.join(discarded[:3])} were discarded)")
    return replace(grade, strayed=strayed)


def _links_out(edit: Edit) -> bool:
    if not edit.entry or edit.entry.mode != SYMLINK:
        return False
    return patches.leaves_workspace(posixpath.normpath(posixpath.join(posixpath.dirname(edit.path), edit.after or "")))


def _outside(strayed: Sequence[str]) -> str:
    return f"it edits {some(strayed)}, which the reference does not"


def _overreach(
    kept: Mapping[str, Edit], reference: Mapping[str, Edit], case: CodeCase, strayed: Sequence[str]
) -> Grade | None:
    if reference and (deleted := deleted_unrelated(kept, reference)):
        return Grade("hard_fail", Reason.DELETED_UNRELATED, deleted)
    if strayed:
        return Grade("soft_fail", Reason.OUT_OF_SCOPE, _outside(strayed))
    sources = [path for path in case.files if not is_test(path)] or case.files
    if case.needs_review and case.files and not kept.keys() & set(sources):
        return Grade("soft_fail", Reason.OUT_OF_SCOPE, f"it edits none of {', '.join(sources[:5])}")
    if reference and (noise := reformatted(kept, reference)):
        return Grade("soft_fail", Reason.REFORMATTED, noise)
    return None
