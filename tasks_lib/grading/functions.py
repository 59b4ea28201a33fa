"""`python` checks: a user's own function, run in processes of its own under a time limit."""

import asyncio
import hashlib
import os
import re
import signal
import subprocess
import sys
from asyncio.subprocess import Process
from collections import defaultdict
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path

import msgspec

from pitbird.tasks_lib.model import Arm, Json, PitbirdError, Record, Reply
from pitbird.tasks_lib.model.case import CheckFunction
from pitbird.tasks_lib.model.settings import SandboxSettings
from pitbird.tasks_lib.system.resources import usable_cpus

WORKER = Path(__file__).resolve().with_name("function_worker.py")
NAMED = re.compile(r"(.+\.py):([^\W\d]\w*)")
MAY_HOLD_A_KEY = re.compile(r"KEY|TOKEN|SECRET|PASSWORD|AUTH|CREDENTIAL|^PITBIRD_|^PREFECT_", re.I)
LOADING_SECONDS = 120


class Returned(Record, frozen=True):
    passed: bool = False
    reason: str = ""
    error: str | None = None


def find_function(written: object, folders: Collection[Path], root: Path) -> CheckFunction:
    """FILE:FUNCTION, with the file in the first of `folders` that has it."""
    if not (named := NAMED.fullmatch(str(written).strip().removeprefix("file://"))):
        raise PitbirdError("python", f"{str(written)[:80]!r} is not FILE:FUNCTION", "Write it as checks.py:is_right.")
    if not (path := next((folder / named[1] for folder in folders if os.path.isfile(folder / named[1])), None)):  # noqa: PTH113
        raise PitbirdError("python", f"there is no file {named[1]}", f"Give its path from {root}.")
    source_hash = hashlib.sha256(path.read_bytes().replace(b"\r\n", b"\n")).hexdigest()[:16]
    return CheckFunction(os.path.relpath(path, root), named[2], source_hash)


class CheckFunctions:
    """The processes of one run. They get no key of its arms, and no variable whose name suggests one."""

    def __init__(self, root: Path, sandbox: SandboxSettings, arms: Iterable[Arm]) -> None:
        keys = {name for arm in arms for name in arm.secret_variables}
        self.seconds = min(sandbox.check_timeout, sandbox.timeout)
        self.python = next(filter(Path.exists, (root / ".venv/bin/python", root / "venv/bin/python")), sys.executable)
        env = {
            name: value for name, value in os.environ.items() if name not in keys and not MAY_HOLD_A_KEY.search(name)
        }
        self.options: Json = {"cwd": root, "env": env | {"PYTHONUTF8": "1"}, "start_new_session": True}
        self.options |= {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        self.idle: defaultdict[CheckFunction, list[Process]] = defaultdict(list)
        self.cores = asyncio.Semaphore(usable_cpus())

    def _command(self, function: CheckFunction) -> list[str]:
        return [str(self.python), str(WORKER), function.file, function.name, function.source_hash]

    def prove(self, function: CheckFunction) -> None:
        """Check that the function loads, and takes a reply and a row."""
        answer = subprocess.run(self._command(function), input=_line({}, LOADING_SECONDS), **self.options).stdout
        if error := _returned(answer).error:
            fix = f"It must load under {self.python}, and take the reply and the row."
            raise PitbirdError(function, f"the check cannot be loaded ({error})", fix)

    async def call(self, function: CheckFunction, reply: Reply, row: Json | None) -> Returned:
        question = {"reply": reply.text, "tool_calls": reply.tool_calls, "row": row or {}}
        async with self.cores:
            if self.idle[function]:
                process = self.idle[function].pop()
            else:
                process = await asyncio.create_subprocess_exec(
                    *self._command(function), stdin=subprocess.PIPE, **self.options
                )
                if (loaded := await _ask(process, {}, LOADING_SECONDS)).error:
                    await _end(process)
                    return loaded
            returned = await _ask(process, question, self.seconds)
            if process.returncode is None:
                self.idle[function].append(process)
            return returned

    async def aclose(self) -> None:
        while self.idle:
            await asyncio.gather(*map(_end, self.idle.popitem()[1]))


def _line(question: Json, seconds: float) -> bytes:
    return msgspec.json.encode(question | {"seconds": seconds}) + b"\n"


def _returned(answer: bytes) -> Returned:
    return msgspec.json.decode(answer, type=Returned) if answer else Returned(error="its process ended")


async def _ask(process: Process, question: Json, seconds: float) -> Returned:
    assert process.stdin
    assert process.stdout
    answer = b""
    try:
        async with asyncio.timeout(seconds):
            process.stdin.write(_line(question, seconds))
            answer = await process.stdout.readline()
        return _returned(answer)
    except TimeoutError:
        return Returned(error=f"it gave no result within {seconds:g} s (`check_timeout` under [sandbox])")
    finally:
        if not answer:
            await _end(process)


async def _end(process: Process) -> None:
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    await process.wait()
