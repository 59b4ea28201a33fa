"""What every test runner has: how it is found, how it is asked for a report, and how that is read."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import ClassVar, Literal, NamedTuple

HOOKS = Path(__file__).resolve().with_name("hooks")
MAX_REPORT_BYTES = 64 << 20


class Result(NamedTuple):
    """One test in one run. `run` counts from 0, where a runner repeats the tests by itself."""

    test: str
    status: Literal["passed", "failed", "skipped"]
    file: str | None = None
    message: str = ""
    run: int = 0


class Request(NamedTuple):
    """One start of a test command."""

    command: str  # with {tests}, if it has that
    tree: Path
    reports: Path  # an empty folder
    files: Sequence[str]  # none for the whole suite
    runs: int = 1  # how often the tests are wanted; a runner may give just one
    change: Mapping[str, str | None] = {}  # files to move in or delete, after which a runner may give as many again

    @property
    def unnamed_files(self) -> Sequence[str]:
        """The files to run, where the command has no place for them."""
        return () if "{tests}" in self.command else self.files


class Runner(ABC):
    suffixes: ClassVar[tuple[str, ...]]  # of its test files
    named_by: ClassVar[str]  # a pattern that its commands match
    makes_changes: ClassVar[bool] = False  # whether it acts on a request's `change`

    @abstractmethod
    def usual_command(self, root: Path, tests: Sequence[str]) -> str | None:
        """The command for a checkout that has these test files, if it seems to use this runner."""

    def needs_files(self, command: str, tests: Sequence[str]) -> bool:
        """Whether the whole suite runs only when {tests} names every file."""
        return False

    def adjusted(self, request: Request) -> str:
        """The command, with what the environment cannot say."""
        return request.command

    def environment(self, request: Request) -> dict[str, str]:
        return {}

    @abstractmethod
    def read(self, request: Request, output: str) -> Iterable[Result]:
        """Nothing, if the command did not start this runner."""


def text_of(path: Path) -> str:
    """The text of an ordinary file, and else none. The code under test could have put a link or a pipe there."""
    usable = path.is_file() and path.resolve() == path and path.stat().st_size <= MAX_REPORT_BYTES
    return path.read_text(errors="replace") if usable else ""


def reports(request: Request, pattern: str) -> Iterator[str]:
    return filter(None, map(text_of, sorted(request.reports.glob(pattern))))


def in_tree(request: Request, path: str) -> str:
    return path.removeprefix(f"{request.tree}/").removeprefix("./")
