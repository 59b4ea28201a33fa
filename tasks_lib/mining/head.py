"""Finding the test command and trying it on today's code, which shows whether it works here and how long it takes."""

import posixpath
import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from msgspec.structs import replace

from pitbird.tasks_lib.grading.checkouts import Checkouts, SetupError
from pitbird.tasks_lib.grading.runners import RUNNERS
from pitbird.tasks_lib.grading.suite_runs import Report, SuiteRunner, needs_files
from pitbird.tasks_lib.model import Record
from pitbird.tasks_lib.system.sandbox.build_caches import keep_caches
from pitbird.tasks_lib.system.workspace import Workspace

SAMPLED_FILES = 8
NOT_FOUND = re.compile(
    r"([\w./-]+): (?:command )?not found|No module named '?([\w.]+)|Cannot find (?:module|package) '([^']+)"
    r"|cannot load such file -- (\S+)|no matching package named `([^`]+)|(\S+): module lookup disabled"
)


class Head(Record, frozen=True):
    """How the tests of today's code went."""

    problem: str | None = None  # the output, if no test passes
    file_seconds: float = 0  # what one test file takes
    room: int | None = None  # how many test files fit in a trial's time, if the whole suite does not
    needs_files: bool = False  # the whole suite runs only with its files named
    fatal: tuple[str, ...] = ()  # test files that keep the runner from running any test


def usual_command(root: Path, tests: Mapping[str, Sequence[str]]) -> str | None:
    """`tests` are the test files by language."""
    likely = ((runner, files) for language, files in tests.items() for runner in RUNNERS if language in runner.suffixes)
    return next(filter(None, (runner.usual_command(root, files) for runner, files in likely)), None)


def language_tested(command: str, tests: Mapping[str, Sequence[str]]) -> str | None:
    named = (runner.suffixes[0] for runner in RUNNERS if re.search(runner.named_by, command))
    return next((language for language in named if language in tests), next(iter(tests), None))


def try_head(
    checkouts: Checkouts, runner: SuiteRunner, tests: Sequence[str], seconds: float, on_warm: Callable[[float], None]
) -> Head:
    try:
        with checkouts.of(checkouts.case.start) as space:
            first = runner.once(space, _typical(tests)[:1])
            keep_caches(space, runner.repo)
            on_warm(first.process.seconds)
            head = _timed(space, runner, tests, seconds, first)
            keep_caches(space, runner.repo)
            return replace(head, file_seconds=first.process.seconds)
    except SetupError as error:
        return Head(str(error))


def _typical(tests: Sequence[str]) -> Sequence[str]:
    """Some files of the folder that has the most."""
    folders = Counter(map(posixpath.dirname, tests))
    usual = [test for test in tests if posixpath.dirname(test) == folders.most_common(1)[0][0]]
    return usual[len(usual) // (2 * SAMPLED_FILES) :: max(len(usual) // SAMPLED_FILES, 1)][:SAMPLED_FILES]


def _timed(space: Workspace, runner: SuiteRunner, tests: Sequence[str], seconds: float, first: Report) -> Head:
    if first.exits_well and not first.files:
        return Head()
    whole = runner.once(space, tests if needs_files(runner.command, tests) else (), seconds)
    if first.passed and not (whole.passed or whole.process.limit):
        return Head(fatal=tuple(_fatal(space, runner, tests)), needs_files=True)
    if not whole.process.limit:
        return Head(None if first.passing or whole.passing else _cause(whole))
    sample = _typical(tests)
    some = runner.once(space, sample) if first.passing or not first.process.limit else first
    room = 0 if some.process.limit else int(len(sample) * seconds / some.process.seconds)
    return Head(None if first.passing or some.passing else _cause(first), room=min(room, len(tests) * 3 // 4))


def _fatal(space: Workspace, runner: SuiteRunner, tests: Sequence[str]) -> list[str]:
    if not tests or runner.once(space, tests).passed:
        return []
    half = len(tests) // 2
    return [*_fatal(space, runner, tests[:half]), *_fatal(space, runner, tests[half:])] if half else list(tests)


def _cause(report: Report) -> str:
    limit = f"(ended by the sandbox: {report.process.limit})" if report.process.limit else ""
    return f"{report.cause}\n{limit}".strip()


def missing_in(output: str) -> str | None:
    where = "Install it in the repository's .venv or node_modules, put it on PATH, or give --setup."
    missing = NOT_FOUND.search(output)
    return missing and f"{''.join(missing.groups(''))} is not visible in the sandbox. {where}"


def advice(output: str, command: str) -> str:
    check = f"Check that `{command}` passes in a clean checkout with no network. It ended with:\n{output}"
    return missing_in(output) or check
