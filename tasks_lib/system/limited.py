"""Running a generator in a process of its own, so that input which would take all memory is an error and no crash."""

import gc
import pickle
import resource
import signal
import subprocess
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import redirect_stdout
from typing import Any, BinaryIO, TypeVar

Item = TypeVar("Item")
BATCH = 64


def limited(memory: int, produce: Callable[..., Iterable[Item]], *arguments: object) -> Iterator[Item]:
    """Yield what `produce` does, and raise what it raises. MemoryError stands for a process that died."""
    command, pipe = [sys.executable, "-P", "-m", __name__], subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, start_new_session=True) as child:
        assert child.stdin
        assert child.stdout
        try:
            pickle.dump((memory, produce, arguments), child.stdin)
            child.stdin.close()
            while isinstance(sent := pickle.load(child.stdout), list):
                yield from sent
        except (EOFError, pickle.UnpicklingError):
            raise MemoryError from None
        finally:
            child.kill()
    if sent:
        raise sent


def allow_seconds(seconds: float) -> None:
    """In that process, raise TimeoutError after this much more processor time. 0 lifts the limit."""
    signal.setitimer(signal.ITIMER_PROF, seconds)


def _time_is_up(*_: object) -> None:
    raise TimeoutError


def _serve(out: BinaryIO) -> None:
    memory, produce, arguments = pickle.load(sys.stdin.buffer)
    ceiling = resource.getrlimit(resource.RLIMIT_DATA)[1]
    resource.setrlimit(resource.RLIMIT_DATA, (memory if ceiling < 0 else min(memory, ceiling), ceiling))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    signal.signal(signal.SIGPROF, _time_is_up)
    batch: list[Any] = []
    ending = None
    try:
        for item in produce(*arguments):
            batch.append(item)
            if len(batch) == BATCH:
                out.write(pickle.dumps(batch))
                batch = []
    except Exception as error:
        ending = error
    out.write(pickle.dumps(batch) + pickle.dumps(ending))


if __name__ == "__main__":
    with sys.stdout.buffer as answers, redirect_stdout(sys.stderr):
        gc.freeze()
        gc.set_threshold(100_000)
        _serve(answers)
