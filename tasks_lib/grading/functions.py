"""`python` checks: a user's own function, run in processes of its own under a time limit."""

import asyncio
import hashlib
import os
import re
import signal
import subprocess
import sys
from asyncio.subprocess import Process
from collections import defaultdict, deque
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import msgspec

from pitbird.tasks_lib.model import Arm, Json, PitbirdError, Record, Reply
from pitbird.tasks_lib.model.case import CheckFunction
from pitbird.tasks_lib.model.settings import SandboxSettings
from pitbird.tasks_lib.system.resources import usable_cpus

WORKER = Path(__file__).resolve().with_name("function_worker.py")
NAMED = re.compile(r"(.+\.py):([^\W\d]\w*)")
MAY_HOLD_A_KEY = re.compile(r"KEY|TOKEN|SECRET|PASSWORD|AUTH|CREDENTIAL|^PITBIRD_|^PREFECT_", re.I)
LOADING_SECONDS = 120
GATHERING_SECONDS, LARGEST_BATCH = 0.02, 32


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


class Question(NamedTuple):
    line: bytes
    returned: asyncio.Future[Returned]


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
        self.waiting: defaultdict[CheckFunction, deque[Question]] = defaultdict(deque)
        self.idle: defaultdict[CheckFunction, list[Process]] = defaultdict(list)
        self.senders: defaultdict[CheckFunction, list[asyncio.Task[None]]] = defaultdict(list)
        self.cpus = usable_cpus()
        self.cores = asyncio.Semaphore(self.cpus)

    def _command(self, function: CheckFunction) -> list[str]:
        return [str(self.python), str(WORKER), function.file, function.name, function.source_hash]

    def prove(self, function: CheckFunction) -> None:
        """Check that the function loads, and takes a reply and a row."""
        answer = subprocess.run(self._command(function), input=_line({}, LOADING_SECONDS), **self.options).stdout
        if error := _returned(answer).error:
            fix = f"It must load under {self.python}, and take the reply and the row."
            raise PitbirdError(function, f"the check cannot be loaded ({error})", fix)

    async def call(self, function: CheckFunction, reply: Reply, row: Json | None) -> Returned:
        line = _line({"reply": reply.text, "tool_calls": reply.tool_calls, "row": row or {}}, self.seconds)
        question = Question(line, asyncio.get_running_loop().create_future())
        self.waiting[function].append(question)
        senders = self.senders[function] = [sender for sender in self.senders[function] if not sender.done()]
        if len(senders) < self.cpus:
            senders.append(asyncio.create_task(self._send_waiting(function)))
        return await question.returned

    async def _send_waiting(self, function: CheckFunction) -> None:
        """Waking a process costs more than most checks do, so replies go to it in batches."""
        await asyncio.sleep(GATHERING_SECONDS)
        async with self.cores:
            while waiting := self.waiting[function]:
                batch = deque(waiting.popleft() for _ in range(min(len(waiting), LARGEST_BATCH)))
                try:
                    await self._send(function, batch)
                except OSError as error:
                    _give(batch.popleft(), Returned(error=str(error)))
                waiting.extendleft(reversed(batch))

    async def _send(self, function: CheckFunction, batch: deque[Question]) -> None:
        """Take each question out of the batch as it is answered, until the process ends."""
        if self.idle[function]:
            process = self.idle[function].pop()
        else:
            command = self._command(function)
            process = await asyncio.create_subprocess_exec(*command, stdin=subprocess.PIPE, **self.options)
            if (loaded := await _ask(process, _line({}, LOADING_SECONDS), LOADING_SECONDS)).error:
                await _end(process)
                _give(batch.popleft(), loaded)
        unsent = b"".join(question.line for question in batch)
        while batch and process.returncode is None:
            returned, unsent = await _ask(process, unsent, self.seconds), b""
            _give(batch.popleft(), returned)
        if process.returncode is None:
            self.idle[function].append(process)

    async def aclose(self) -> None:
        senders = [sender for senders in self.senders.values() for sender in senders if sender.cancel()]
        await asyncio.gather(*senders, return_exceptions=True)
        while self.idle:
            await asyncio.gather(*map(_end, self.idle.popitem()[1]))


def _give(question: Question, returned: Returned) -> None:
    if not question.returned.done():
        question.returned.set_result(returned)


def _line(question: Json, seconds: float) -> bytes:
    return msgspec.json.encode(question | {"seconds": seconds}) + b"\n"


def _returned(answer: bytes) -> Returned:
    return msgspec.json.decode(answer, type=Returned) if answer else Returned(error="its process ended")


async def _ask(process: Process, lines: bytes, seconds: float) -> Returned:
    """Send any lines, and read the next answer."""
    assert process.stdin
    assert process.stdout
    answer = b""
    try:
        async with asyncio.timeout(seconds):
            process.stdin.write(lines)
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
