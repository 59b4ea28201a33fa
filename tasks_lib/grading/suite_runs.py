"""Running a repository's tests in a workspace, and reading which of them passed."""

import re
import shlex
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from pitbird.tasks_lib.grading.runners import RUNNERS
from pitbird.tasks_lib.grading.runners.runner import HOOKS, Request, Result
from pitbird.tasks_lib.model.settings import SandboxSettings
from pitbird.tasks_lib.system.sandbox.run import ProcessResult, SandboxCommand, run_confined
from pitbird.tasks_lib.system.text import COLOUR
from pitbird.tasks_lib.system.workspace import Workspace

ERROR = re.compile(r"^\W*(?:Caused by: )?(?:\w*Error\b|error\b|panic:).*", re.M)
THE_COMMAND = "the test command as a whole"


@dataclass
class Report:
    """One run of the tests. A name that several tests share passes only if none of them fails."""

    process: ProcessResult
    passed: set[str] = field(default_factory=set)
    failed: dict[str, str] = field(default_factory=dict)  # with what each said
    files: dict[str, str | None] = field(default_factory=dict)  # of every test, the skipped ones too

    def add(self, result: Result) -> None:
        self.files[result.test] = result.file or self.files.get(result.test)
        if result.status == "failed":
            self.failed.setdefault(result.test, COLOUR.sub("", result.message).strip())
            self.passed.discard(result.test)
        elif result.status == "passed" and result.test not in self.failed:
            self.passed.add(result.test)

    @property
    def exits_well(self) -> bool:
        return not (self.process.status or self.process.limit)

    @property
    def cause(self) -> str:
        """The first failure and what it said or, with none, the first error in the output and its end."""
        for test, said in self.failed.items():
            return f"{test}\n{said if len(said) < 700 else f'{said[:300]} … {said[-400:]}'}"
        error, tail = ERROR.search(COLOUR.sub("", self.process.output)), self.process.tail
        return f"{error[0].strip()[:300]}\n{tail}" if error and error[0] not in tail else tail

    @property
    def passing(self) -> set[str]:
        """The tests that passed, and among them the command if it exits with 0."""
        return self.passed | {THE_COMMAND} if self.exits_well else self.passed


def filled_in(command: str, files: Iterable[str]) -> str:
    return command.replace("{tests}", shlex.join(f"./{path}" if path.startswith("-") else path for path in files))


def needs_files(command: str, tests: Sequence[str]) -> bool:
    return any(runner.needs_files(command, tests) for runner in RUNNERS)


def makes_changes(test_file: str) -> bool:
    return any(runner.makes_changes and test_file.endswith(runner.suffixes) for runner in RUNNERS)


@dataclass(frozen=True)
class SuiteRunner:
    command: str
    repo: str
    sandbox: SandboxSettings

    def once(self, space: Workspace, files: Sequence[str], timeout: float | None = None) -> Report:
        """Run these test files or, given none, the whole suite."""
        return next(self.repeat(space, files, 1, timeout))

    def repeat(
        self,
        space: Workspace,
        files: Sequence[str],
        runs: int,
        timeout: float | None = None,
        change: Mapping[str, str | None] | None = None,
    ) -> Iterator[Report]:
        """Run them as often as the caller goes on asking, up to `runs` times. `timeout` is for each run.

        Any reports past that number are from after `change`.
        """
        while runs > 0:
            folder = Path(tempfile.mkdtemp(dir=space.home, prefix=".reports-"))
            reports = self._start(space, Request(self.command, space.tree, folder, files, runs, change or {}), timeout)
            runs, change = 0 if reports[-1].process.limit else runs - len(reports), None
            yield from reports

    def _start(self, space: Workspace, request: Request, timeout: float | None) -> list[Report]:
        env: dict[str, str] = {}
        adjusted, most = request, request.runs * (2 if request.change else 1)
        for runner in RUNNERS:
            env |= runner.environment(request)
            adjusted = adjusted._replace(command=runner.adjusted(adjusted))
        argv = ("sh", "-c", filled_in(adjusted.command, request.files))

        def runs_begun() -> int:
            return min(1 + len(list(request.reports.glob("*"))), most) if most > 1 else 1

        command = SandboxCommand(argv, space, self.repo, (HOOKS,), env, timeout=timeout, timeouts_earned=runs_begun)
        process = run_confined(command, self.sandbox)
        runs, output = {0: Report(process)}, COLOUR.sub("", process.output)
        for result in (result for runner in RUNNERS for result in runner.read(request, output)):
            runs.setdefault(result.run, Report(process)).add(result)
        *earlier, last = [*runs.values(), *[Report(process)] * bool(process.limit and runs[0].files and most > 1)]
        ended = (replace(process, status=int(bool(report.failed)), limit=None) for report in earlier)
        return [*(replace(report, process=its) for report, its in zip(earlier, ended, strict=True)), last]
