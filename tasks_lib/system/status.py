"""Status lines, warnings and progress on stderr. A flow on a worker has its log instead."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

from pitbird.tasks_lib.system.text import plain

LINE_SECONDS = 5


@dataclass
class Status:
    verbose: bool = False
    printed: set[str] = field(default_factory=set)


_status: ContextVar[Status] = ContextVar("status")


@contextmanager
def status_output(verbose: bool) -> Iterator[None]:
    """Print each warning once within this block. With `verbose`, print status lines and progress too."""
    token = _status.set(Status(verbose))
    try:
        yield
    finally:
        _status.reset(token)


def print_status(message: str, once: bool = False, always: bool = False) -> None:
    status = _status.get(Status())
    if (always or status.verbose) and message not in status.printed:
        print(plain(message), file=sys.stderr, flush=True)
    if once:
        status.printed.add(message)


def warn(message: str) -> None:
    print_status(f"warning: {message}", once=True, always=True)


@contextmanager
def progress_bar(total: int, done: int = 0, unit: str = "trials") -> Iterator[Callable[[int, str], None]]:
    """Yields a function to call with the count so far and a note. Off a terminal, it prints a line now and then."""
    if not (_status.get(Status()).verbose and sys.stderr.isatty()):
        started = printed = time.monotonic()

        def line(count: int, note: str) -> None:
            nonlocal printed
            if (now := time.monotonic()) - printed > LINE_SECONDS:
                printed = now
                left = (total - count) * (now - started) / max(count - done, 1)
                print_status(f"{count:,} of {total:,} {unit}, {note}" + f", about {left:.0f} s left" * (count > done))

        yield line
        return
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeRemainingColumn

    columns = (BarColumn(20), MofNCompleteColumn(), unit + "  {task.description} ", TimeRemainingColumn(), "left")
    with Progress(
        *columns, console=Console(stderr=True), transient=True, refresh_per_second=4, redirect_stdout=False
    ) as progress:
        task = progress.add_task("", total=total, completed=done)
        yield lambda count, note: progress.update(task, completed=count, description=note)
