"""Run as a script where bubblewrap is not used: confine a command, and end all that it starts.

python supervise.py RULES_AS_JSON COMMAND...
"""

import ctypes
import json
import os
import signal
import struct
import sys
from contextlib import suppress
from typing import Any, NoReturn

SET_SECCOMP, SET_CHILD_SUBREAPER, SET_NO_NEW_PRIVS = 22, 36, 38
SYSTEM_CALLS = {"x86_64": (0xC000003E, 41), "aarch64": (0xC00000B7, 198)}  # audit architecture, socket()
IO_URING_SETUP = 425
LINUX = sys.platform == "linux"
libc = ctypes.CDLL(None, use_errno=True)


def confine(rules: dict[str, Any]) -> None:
    import nono_py

    allowed = nono_py.CapabilitySet()
    for paths, mode in ((rules["read"], nono_py.AccessMode.READ), (rules["write"], nono_py.AccessMode.READ_WRITE)):
        for path in paths:
            (allowed.allow_path if os.path.isdir(path) else allowed.allow_file)(path, mode)
    if not rules["network"]:
        allowed.block_network()
        if rules["port"]:
            allowed.allow_localhost_port(rules["port"])
    nono_py.apply(allowed)
    if LINUX:
        no_capabilities = libc.capset(struct.pack("Ii", 0x20080522, 0), bytes(24))
        if no_capabilities or libc.prctl(SET_NO_NEW_PRIVS, 1, 0, 0, 0) or _filter_sockets(rules["network"]):
            raise OSError(ctypes.get_errno(), "could not drop privileges")


def _filter_sockets(network: bool) -> int:
    """Refuse, with seccomp, the Unix (Docker's, the SSH agent's) and UDP sockets that Landlock leaves open."""
    architecture, socket_call = SYSTEM_CALLS[os.uname().machine]
    load, equal, at_least, mask, give = 0x20, 0x15, 0x35, 0x54, 0x06
    allow, deny = 0x7FFF0000, 0x0005000D
    program = [
        (load, 0, 0, 4),
        (equal, 0, 10, architecture),
        (load, 0, 0, 0),
        (at_least, 8, 0, 0x40000000),  # the x32 numbering
        (equal, 7, 0, IO_URING_SETUP),
        (equal, 0, 5, socket_call),
        (load, 0, 0, 16),
        (equal, 4, 0, 1),  # AF_UNIX
        (load, 0, 0, 24),
        (mask, 0, 0, 0xF),
        (equal, 0, 0 if network else 1, 1),  # SOCK_STREAM, which Landlock governs
        (give, 0, 0, allow),
        (give, 0, 0, deny),
    ]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in program))
    return int(libc.prctl(SET_SECCOMP, 2, struct.pack("HP", len(program), ctypes.addressof(code)), 0, 0))


def end_all(child: int, status: int) -> NoReturn:
    """Kill children until none is left. As a subreaper, this process inherits every orphan."""
    with suppress(OSError):
        os.killpg(child, signal.SIGKILL)
    with suppress(ChildProcessError):
        while LINUX:
            for pid in filter(str.isdigit, os.listdir("/proc")):
                with suppress(OSError), open(f"/proc/{pid}/stat") as stat:
                    if int(stat.read().rpartition(")")[2].split()[1]) == os.getpid():
                        os.kill(int(pid), signal.SIGKILL)
            os.wait()
    os._exit(status)


def main() -> None:
    rules, command = json.loads(sys.argv[1]), sys.argv[2:]
    if LINUX:
        libc.prctl(SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    child = os.fork()
    if not child:
        os.setsid()
        if rules["confine"]:
            confine(rules)
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
        os.execvp(command[0], command)
    signal.signal(signal.SIGTERM, lambda *_: end_all(child, 143))
    signal.signal(signal.SIGALRM, lambda *_: os.getppid() == rules["parent"] or end_all(child, 143))
    signal.setitimer(signal.ITIMER_REAL, 0.2, 0.2)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    end_all(child, status if status >= 0 else 128 - status)


if __name__ == "__main__":
    main()
