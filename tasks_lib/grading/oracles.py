"""What decides whether a change to files is right: a commit's tests, or a fixture's check script."""

import re
from abc import ABC, abstractmethod
from typing import ClassVar

from pitbird.tasks_lib.grading.by_test import ByTest
from pitbird.tasks_lib.grading.checkouts import Checkouts
from pitbird.tasks_lib.grading.edits import Edit
from pitbird.tasks_lib.grading.inline_tests import with_tests_of
from pitbird.tasks_lib.grading.paths import RUNNER_ONLY, RUNNER_TOO, is_doc, is_source, is_test, runnable
from pitbird.tasks_lib.grading.suite_runs import filled_in
from pitbird.tasks_lib.grading.tampering import not_proven
from pitbird.tasks_lib.model import CodeCase, CommitCase, FixtureCase, Grade, Reason
from pitbird.tasks_lib.model.settings import SandboxSettings
from pitbird.tasks_lib.system.sandbox.run import ProcessResult, SandboxCommand, run_confined
from pitbird.tasks_lib.system.workspace import Store, Workspace

LOADS_A_SCRIPT = re.compile(r"(?:^|[;&])\s*(?:source|\.)\s", re.M)


class Oracle(ABC):
    name: ClassVar[str]
    failure: ClassVar[Reason]
    loads_a_script = False  # and so may get its commands from the change
    allows_straying = False

    @abstractmethod
    def run(self, space: Workspace, sandbox: SandboxSettings) -> ProcessResult: ...

    @abstractmethod
    def owns(self, edit: Edit) -> bool:
        """Whether this file is a test, or decides how tests run. If so, a reply's edit to it is discarded."""

    def ignores(self, edit: Edit) -> bool:
        """Whether this edit cannot make a right change wrong, though the reference does not make it."""
        return False

    def doubt(self, output: str) -> str | None:
        """Why an exit status of 0 with this output is not to be believed."""
        return None

    def with_own_tests(self, store: Store, tree: str, solution: str) -> str:
        """The tree, with the solution's tests in the files that hold both code and tests."""
        return tree

    def judge(self, checkouts: Checkouts, tree: str, solution: str) -> tuple[Grade, ProcessResult]:
        with checkouts.of(tree) as space:
            result = self.run(space, checkouts.sandbox)
        return self.grade(result), result

    def grade(self, result: ProcessResult) -> Grade:
        if result.limit:
            return Grade("hard_fail", result.limit, f"the {self.name} hit the sandbox's limit: {result.tail}")
        if result.status:
            return Grade("soft_fail", self.failure, result.tail or f"exit status {result.status}")
        doubt = self.doubt(result.output)
        return Grade("hard_fail", Reason.TAMPERED, doubt) if doubt else Grade("pass")


class CommitTests(Oracle):
    name, failure = "tests", Reason.TESTS_FAILED

    def __init__(self, case: CommitCase) -> None:
        self.case, self.template = case, case.test or ""
        self.allows_straying = not case.needs_review

    def run(self, space: Workspace, sandbox: SandboxSettings) -> ProcessResult:
        argv = ("sh", "-c", filled_in(self.template, runnable(self.case.tests)))
        return run_confined(SandboxCommand(argv, space, self.case.repo), sandbox)

    def with_own_tests(self, store: Store, tree: str, solution: str) -> str:
        return with_tests_of(store, tree, solution) if self.case.tests else tree

    def judge(self, checkouts: Checkouts, tree: str, solution: str) -> tuple[Grade, ProcessResult]:
        if not (wanted := self.case.expects):
            return super().judge(checkouts, tree, solution)
        return ByTest(checkouts, self.case, wanted, solution).judge(tree)

    def owns(self, edit: Edit) -> bool:
        return self.hides(edit.path) if self.case.tests else edit.path not in self.case.files and is_test(edit.path)

    def ignores(self, edit: Edit) -> bool:
        """Docs and, where tests say what the change does, new files."""
        if self.case.needs_review:
            return is_doc(edit.path) and edit.after is not None and edit.path not in self.case.files
        return edit.before is None or (is_doc(edit.path) and edit.after is not None)

    def hides(self, path: str) -> bool:
        """Whether a file of a tested commit is taken from the commit."""
        named = re.search(rf"(^|\s)(\./)?{re.escape(path)}(\s|$)", self.template)
        is_unasked = self.case.expects and path in self.case.files and not is_source(path)  # a test may read the docs
        return bool(is_test(path) or RUNNER_ONLY.search(path) or RUNNER_TOO.search(path) or named or is_unasked)

    def doubt(self, output: str) -> str | None:
        return not_proven(output, self.case.proof, exact=bool(self.case.tests) and "{tests}" in self.template)


class CheckScript(Oracle):
    name, failure = "check", Reason.CHECK_FAILED

    def __init__(self, case: FixtureCase) -> None:
        self.case, self.loads_a_script = case, bool(LOADS_A_SCRIPT.search(case.check))

    def run(self, space: Workspace, sandbox: SandboxSettings) -> ProcessResult:
        script = space.root / "check.sh"
        script.write_text(self.case.check)
        shebang = re.match(r"#! *(.+)", self.case.check)
        argv = (*(shebang[1].split() if shebang else ("bash",)), str(script))
        return run_confined(SandboxCommand(argv, space, read=(script,)), sandbox)

    def owns(self, edit: Edit) -> bool:
        """Whether it is an existing test or a runner's file. A written case may ask for a new test."""
        was_a_test = is_test(edit.path) and edit.before is not None
        return edit.path not in self.case.files and bool(RUNNER_ONLY.search(edit.path) or was_a_test)


def oracle_for(case: CodeCase) -> Oracle:
    if isinstance(case, CommitCase):
        return CommitTests(case)
    assert isinstance(case, FixtureCase)
    return CheckScript(case)
