"""Running one command in a sandbox, within limits on time, memory and output."""

import json
import os
import selectors
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import psutil

from pitbird.tasks_lib.model import PitbirdError, Reason
from pitbird.tasks_lib.model.settings import SandboxSettings
from pitbird.tasks_lib.system.sandbox.build_caches import cache_variables
from pitbird.tasks_lib.system.sandbox.toolchain import outermost, programs_named, readable, search_path, tool_variables
from pitbird.tasks_lib.system.text import COLOUR
from pitbird.tasks_lib.system.workspace import Workspace, python_path, workspace

HERE = Path(__file__).resolve().parent
STARTED = b"pitbird:started\n"
RELAY_SOCKET = "/run/relay"
MAX_PROCESSES = 512
MAX_FILE_BLOCKS = 2 << 20  # 1 GB, in the 512-byte blocks of sh's ulimit
OFFLINE = {"GOPROXY": "off", "CARGO_NET_OFFLINE": "true"}  # they fail at once, and say what is missing
DEVICES = ("/dev/null", "/dev/zero", "/dev/urandom", "/dev/random")


class SandboxError(Exception):
    """The sandbox itself failed, which says nothing of the code in it."""


class RelayAddress(NamedTuple):
    """One server of pitbird's that the command may reach, as 127.0.0.1:port."""

    port: int
    socket: Path


@dataclass(frozen=True)
class SandboxCommand:
    argv: tuple[str, ...]
    space: Workspace
    repo: str | None = None
    read: tuple[Path, ...] = ()
    env: Mapping[str, str] = field(default_factory=dict)
    stdin: bytes = b""
    network: bool = False
    relay: RelayAddress | None = None
    timeout: float | None = None
    timeouts_earned: Callable[[], int] = lambda: 1  # more than one, for a command that repeats its work
    hide: tuple[Path, ...] = ()  # inside what may be read; only bubblewrap can


@dataclass(frozen=True)
class ProcessResult:
    status: int
    stdout: str
    stderr: str
    limit: str | None
    seconds: float

    @property
    def output(self) -> str:
        return self.stdout + self.stderr

    @property
    def tail(self) -> str:
        return "\n".join(
            COLOUR.sub("", part[-5000:])[-700:].strip() for part in (self.stdout, self.stderr) if part.strip()
        )


def run_confined(command: SandboxCommand, settings: SandboxSettings) -> ProcessResult:
    try:
        kind = working_kind(settings.kind)
    except PitbirdError as error:
        raise SandboxError(str(error)) from None
    return _run(kind, command, settings)


@cache
def working_kind(wanted: str) -> str:
    """The sandbox to use, proved by running something in it."""
    problems = []
    for kind in ("bubblewrap", "landlock") if wanted == "auto" else (wanted,):
        try:
            with workspace() as space:
                _run(kind, SandboxCommand(("true",), space), SandboxSettings())
            return kind
        except SandboxError as error:
            problems.append(f"{kind}: {error}")
    unconfined = 'To run models\' code unconfined, set kind = "none" under [sandbox].'
    fix = f"Install bubblewrap, or use Linux 6.7 or later. {unconfined}"
    raise PitbirdError("sandbox", f"none works here ({'; '.join(problems)})", fix)


def _run(kind: str, command: SandboxCommand, settings: SandboxSettings) -> ProcessResult:
    space, path = command.space, search_path(command.repo)
    named = programs_named(command.argv[2]) if command.argv[:2] == ("sh", "-c") else ()
    private = (Path.home().resolve(), Path.cwd(), *([Path(command.repo).resolve()] if command.repo else []))
    extra = {*command.read, *space.lent, *(Path(folder) for folder in settings.read if os.path.exists(folder))}
    read = outermost({*readable(tuple(path), named, private), *extra})
    env = tool_variables() | cache_variables(space, command.repo) if command.repo else tool_variables()
    env |= {} if command.network else OFFLINE
    env |= {
        "PATH": os.pathsep.join(map(str, [space.tree / ".venv/bin", space.tree / "node_modules/.bin", *path])),
        "HOME": str(space.home),
        "TMPDIR": str(space.tmp),
        "PYTHONPATH": python_path(space.tree),
        "PYTHONHASHSEED": "0",
        "LANG": "C.UTF-8",
        "UV_NO_SYNC": "1",
        "CI": "true",
        "DO_NOT_TRACK": "1",
        **command.env,
    }
    # The marker tells a sandbox that failed to start from a command that exits 1.
    script = f'ulimit -c 0; ulimit -f {MAX_FILE_BLOCKS}; echo {STARTED.decode().strip()} >&2; exec "$@"'
    shell = ["/bin/sh", "-c", script, "sh", *command.argv]
    wrapper = _bubblewrap(command, read) if kind == "bubblewrap" else _supervisor(command, read, kind == "landlock")
    (space.root / "stdin").write_bytes(command.stdin)
    try:
        with (space.root / "stdin").open("rb") as stdin:
            piped: dict[str, Any] = {"stdin": stdin, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
            process = subprocess.Popen([*wrapper, *shell], cwd=space.tree, env=env, start_new_session=True, **piped)
    except OSError as error:
        raise SandboxError(str(error)) from None
    started, timeout = time.monotonic(), command.timeout or settings.timeout
    with process:
        try:
            stdout, stderr, limit = _watch(process, lambda: started + timeout * command.timeouts_earned(), settings)
        finally:
            process.terminate()
    if STARTED not in stderr:
        raise SandboxError(stderr.decode(errors="replace").strip().rpartition("\n")[2] or "it did not start")
    out, err = (stream.replace(STARTED, b"", 1).decode(errors="replace") for stream in (stdout, stderr))
    here, seconds = f"{space.tree}/", time.monotonic() - started
    return ProcessResult(process.returncode, out.replace(here, ""), err.replace(here, ""), limit, seconds)


def _bubblewrap(command: SandboxCommand, read: list[Path]) -> list[str]:
    if not (program := shutil.which("bwrap")):
        raise SandboxError("bwrap is not installed")
    space = command.space
    argv = [program, "--unshare-all", "--die-with-parent", "--new-session", "--cap-drop", "ALL", "--proc", "/proc"]
    argv += ["--dev", "/dev", "--bind", str(space.tmp), "/tmp", "--bind", str(space.tmp), "/dev/shm"]
    bridge = []
    if command.network:
        argv.append("--share-net")
    elif command.relay:
        read = [*read, HERE / "bridge.py"]
        argv += ["--ro-bind", str(command.relay.socket), RELAY_SOCKET]
        python = os.path.realpath(sys.executable)
        bridge = [python, "-IS", str(HERE / "bridge.py"), RELAY_SOCKET, str(command.relay.port)]
    for path in outermost(set(read)):
        argv += ["--ro-bind", str(path), str(path)]
    for path in space.overlaid if _can_overlay(program, tuple(space.overlaid)) else ():
        argv += ["--overlay-src", str(path), "--tmp-overlay", str(path)]
    for path in command.hide:
        argv += ["--tmpfs", str(path)] if os.path.isdir(path) else ["--ro-bind", os.devnull, str(path)]
    for path in (space.tree, space.home, space.tmp):
        argv += ["--bind", str(path), str(path)]
    return [*argv, "--remount-ro", "/", "--chdir", str(space.tree), "--", *bridge]


@cache
def _can_overlay(program: str, folders: tuple[Path, ...]) -> bool:
    """It takes bubblewrap 0.11, Linux 5.11, and a file system that allows it."""
    mounts = [word for path in folders for word in ("--overlay-src", str(path), "--tmp-overlay", str(path))]
    probe = [program, "--unshare-all", "--ro-bind", "/", "/", *mounts, "true"]
    return bool(folders) and not subprocess.run(probe, capture_output=True).returncode


def _supervisor(command: SandboxCommand, read: list[Path], confine: bool) -> list[str]:
    space = command.space
    rules = {
        "confine": confine,
        "parent": os.getpid(),
        "read": [*map(str, read), *filter(os.path.exists, ("/proc", "/sys/devices/system/cpu", "/sys/fs/cgroup"))],
        "write": [*map(str, (space.tree, space.home, space.tmp)), *DEVICES],
        "network": command.network,
        "port": command.relay and command.relay.port,
    }
    return [sys.executable, "-I", str(HERE / "supervise.py"), json.dumps(rules)]


def _watch(
    process: subprocess.Popen[bytes], deadline: Callable[[], float], settings: SandboxSettings
) -> tuple[bytes, bytes, str | None]:
    streams, limit, looked = (bytearray(), bytearray()), None, time.monotonic()
    with selectors.DefaultSelector() as pipes:
        for pipe, stream in zip((process.stdout, process.stderr), streams, strict=True):
            pipes.register(pipe or 0, selectors.EVENT_READ, stream)
        while not limit and (pipes.get_map() or process.poll() is None):
            for ready, _ in pipes.select(0.1 if pipes.get_map() else 0.002):
                if data := os.read(ready.fd, 1 << 16):
                    ready.data.extend(data)
                else:
                    pipes.unregister(ready.fileobj)
            if (now := time.monotonic()) > deadline():
                limit = Reason.TIME_LIMIT
            elif sum(map(len, streams)) > settings.output_mb << 20:
                limit = Reason.OUTPUT_LIMIT
            elif now - looked > 0.1:
                looked, limit = now, _over_size(process.pid, settings)
    return bytes(streams[0]), bytes(streams[1]), limit


def _over_size(pid: int, settings: SandboxSettings) -> Reason | None:
    """The limit that it is over, if any. Memory is that in use: Node and the JVM reserve far more."""
    used, family = 0, []
    with suppress(psutil.Error):
        family = psutil.Process(pid).children(recursive=True)
    for member in family:
        with suppress(psutil.Error):
            used += member.memory_info().rss
    if len(family) > MAX_PROCESSES:
        return Reason.PROCESS_LIMIT
    return Reason.MEMORY_LIMIT if used > settings.memory_mb << 20 else None
