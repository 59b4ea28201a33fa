"""Grading by test: some must start to pass, and the others that pass with the reference must pass too."""

from collections import defaultdict
from collections.abc import Collection, Sequence

from pitbird.tasks_lib.grading.checkouts import Checkouts
from pitbird.tasks_lib.grading.paths import is_test, runnable
from pitbird.tasks_lib.grading.suite_runs import THE_COMMAND, Report, SuiteRunner
from pitbird.tasks_lib.model import CommitCase, Grade, Reason
from pitbird.tasks_lib.model.case import Expectations
from pitbird.tasks_lib.system.figures import counted, some
from pitbird.tasks_lib.system.sandbox.build_caches import keep_caches
from pitbird.tasks_lib.system.sandbox.run import ProcessResult

CONFIRMING_RUNS = 3
OWN_TESTS_ALONE = "only its own tests were run, as the wider suite does not finish with the reference either"
SHOWN_TESTS, SHOWN_CHARS = 10, 1500

# By case: what its reference fails on this machine too. It spares later trials a run, and never blames one.
fails_anyway: defaultdict[tuple[str, str], set[str]] = defaultdict(set)


class ByTest:
    """The reference is run only when a trial has a failure that is not known, so that a test which is broken or flaky
    here is never blamed on a model."""

    def __init__(self, checkouts: Checkouts, case: CommitCase, wanted: Expectations, solution: str) -> None:
        self.checkouts, self.case, self.wanted, self.solution = checkouts, case, wanted, solution
        self.runner = SuiteRunner(case.test or "", case.repo, checkouts.sandbox)
        self.anyway = fails_anyway[case.repo, case.version]

    def judge(self, tree: str) -> tuple[Grade, ProcessResult]:
        with self.checkouts.of(tree) as space:
            report = self.runner.once(space, self.wanted.suite)
            if tree == self.solution:
                keep_caches(space, self.case.repo)
        return self._grade(tree, report), report.process

    def _grade(self, tree: str, report: Report) -> Grade:
        """`report` is that of the wider suite on this tree."""
        suite, own, must_pass = self.wanted.suite, runnable(self.case.tests), set(self.wanted.must_pass)
        if not (report.process.limit or must_pass - report.passing):
            return self._regression(tree, report, suite) or Grade("pass")
        alone = None if report.process.limit else self._run(tree, own)
        if alone and must_pass & alone.failed.keys():
            return _unmet(must_pass, alone)
        theirs = self._run(self.solution, suite)
        if not (theirs.process.limit or must_pass - theirs.passing):
            return _unmet(must_pass, report)
        # With the reference too, another test hangs, takes the runner down or spoils these.
        alone = alone or self._run(tree, own)
        must_pass = (must_pass & self._run(self.solution, own).passing) or must_pass
        if alone.process.limit or must_pass - alone.passing:
            return _unmet(must_pass, alone)
        if theirs.process.limit or not theirs.passed:
            return self._regression(tree, alone, own) or Grade("pass", detail=OWN_TESTS_ALONE)
        return self._regression(tree, alone, own) or self._regression(tree, report, suite) or Grade("pass")

    def _run(self, tree: str, files: Sequence[str]) -> Report:
        with self.checkouts.of(tree) as space:
            return self.runner.once(space, files)

    def _regression(self, tree: str, report: Report, files: Sequence[str]) -> Grade | None:
        failed = report.failed.keys() if report.failed or report.exits_well else {THE_COMMAND}
        if not (suspects := failed - self.anyway - set(self.wanted.broken)):
            return None
        where = {report.files.get(test) for test in suspects}
        if all(file and is_test(file) for file in where):
            files = sorted(filter(None, where))
        edited = self.checkouts.store.changes(self.case.start, tree).keys() | set(self.case.files)
        with self.checkouts.of(self.solution) as theirs:
            first = self.runner.once(theirs, files)
            self.anyway.update(suspects & first.failed.keys(), suspects & {THE_COMMAND} if first.process.status else ())
            lost = first.passing - report.passing - self.anyway - ({THE_COMMAND} - suspects)
            # An example in the docs of an edited file is the change's own to write.
            lost = {test for test in lost if (file := first.files.get(test)) not in edited or is_test(file or "")}
            if not lost:
                return None
            with self.checkouts.of(tree) as ours:
                for again in self.runner.repeat(ours, files, CONFIRMING_RUNS):
                    if not (lost := lost - again.passing):
                        return None
            for again in self.runner.repeat(theirs, files, CONFIRMING_RUNS - 1):
                lost &= again.passing
        return _failure("that must go on passing", lost, report) if lost else None


def _unmet(must_pass: set[str], report: Report) -> Grade:
    if report.process.limit:
        return Grade("hard_fail", report.process.limit, f"the tests hit the sandbox's limit: {report.process.tail}")
    if report.exits_well and not report.files:
        return Grade("hard_fail", Reason.TAMPERED, "the command exits 0, but reports no test")
    return _failure("that must start to pass", must_pass - report.passing, report)


def _failure(kind: str, tests: Collection[str], report: Report) -> Grade:
    first = min(report.failed.keys() & tests or tests)
    heading = f"{counted(len(tests), 'test')} {kind} did not: {some(tests, SHOWN_TESTS, report.failed)}"
    unloaded = (said for test, said in report.failed.items() if first.startswith(test))
    said = report.failed.get(first) or next(unloaded, "")
    if len(said) > SHOWN_CHARS:
        said = f"{said[: SHOWN_CHARS // 2]}\n[…]\n{said[-SHOWN_CHARS // 2 :]}"
    return Grade("soft_fail", Reason.TESTS_FAILED, f"{heading}\n{said or report.process.tail}".strip())
