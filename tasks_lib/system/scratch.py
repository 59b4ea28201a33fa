"""Temporary folders that do not outlive a killed process for long."""

import fcntl
import os
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

PREFIX = "pitbird-work-"


@contextmanager
def scratch() -> Iterator[Path]:
    root = Path(tempfile.mkdtemp(prefix=f"{PREFIX}{os.getpid()}-")).resolve()
    held = os.open(root, os.O_RDONLY)
    try:
        fcntl.flock(held, fcntl.LOCK_EX)  # for a sweep from another container, where this pid means nothing
        yield root
    finally:
        remove(root)
        os.close(held)


def sweep() -> None:
    """Remove the folders of processes that were killed."""
    for root in Path(tempfile.gettempdir()).glob(f"{PREFIX}*-*"):
        with suppress(OSError, ValueError):
            if root.is_symlink() or psutil.pid_exists(int(root.name.removeprefix(PREFIX).partition("-")[0])):
                continue
            held = os.open(root, os.O_RDONLY)
            try:
                fcntl.flock(held, fcntl.LOCK_EX | fcntl.LOCK_NB)
                remove(root)
            finally:
                os.close(held)


def remove(path: Path) -> None:
    """Remove a folder, even one that is read-only or nested deeper than Python will go."""
    if subprocess.run(["rm", "-rf", "--", path], capture_output=True).returncode:
        subprocess.run(["chmod", "-R", "u+rwx", "--", path], capture_output=True)
        subprocess.run(["rm", "-rf", "--", path], capture_output=True)
