"""Timing whole processes, and the servers that they talk to."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import psutil

ROOT = Path(__file__).parent.parent
TOOLS = ROOT / ".tools"
PITBIRD = Path(sys.executable).with_name("pitbird")


class Measured(NamedTuple):
    seconds: float
    megabytes: float
    out: str

    def __str__(self):
        return f"{self.seconds:.2f} s" + (f", {self.megabytes:.0f} MB" if self.megabytes else "")


def measure(*command, cwd, env=None, memory=False, ok=(0,)):
    """Memory is the peak, over the whole process tree, of summed proportional set sizes."""
    with tempfile.TemporaryFile("w+") as out:
        started, peak = time.perf_counter(), 0
        process = subprocess.Popen(
            list(map(str, command)), cwd=cwd, env=env, stdout=out, stderr=out, stdin=subprocess.DEVNULL
        )
        while memory and process.poll() is None:
            with suppress(psutil.Error):
                top = psutil.Process(process.pid)
                peak = max(peak, sum(member.memory_full_info().pss for member in [top, *top.children(recursive=True)]))
            time.sleep(0.1)
        status = process.wait()
        seconds = time.perf_counter() - started
        out.seek(0)
        text = out.read()
    assert status in ok, text[-3000:]
    return Measured(seconds, peak / 1e6, text)


def median_of(times, *command, **options):
    """After one unmeasured run, which warms the caches and takes the memory: sampling it costs time."""
    first = measure(*command, **options)
    seconds = [measure(*command, **options | {"memory": False}).seconds for _ in range(times)]
    return first._replace(seconds=statistics.median(seconds))


def sql(query, cwd):
    return json.loads(measure(PITBIRD, "sql", query, "--json", cwd=cwd).out)


@contextmanager
def folder():
    with tempfile.TemporaryDirectory(prefix="pitbird-bench-") as path:
        yield Path(path)


@contextmanager
def endpoint(*mode):
    with subprocess.Popen(
        [sys.executable, "-m", "benchmarks.endpoint", *map(str, mode)], stdout=subprocess.PIPE, text=True, cwd=ROOT
    ) as server:
        try:
            yield f"http://127.0.0.1:{server.stdout.readline().strip()}/v1"
        finally:
            server.kill()


@contextmanager
def prefect_server():
    with folder() as home:
        os.environ |= {"PREFECT_HOME": str(home), "DO_NOT_TRACK": "1"}
        for name in ("PYTHONDONTWRITEBYTECODE", "PREFECT_API_URL"):
            os.environ.pop(name, None)
        from pitbird.flows.server import start_server

        server = start_server(temporary=False)
        server.wait()
        os.environ["PREFECT_API_URL"] = server.api
        yield


def write_cases(path, count):
    path.write_text(
        "".join(json.dumps({"id": f"c{n}", "prompt": f"Say ok {n}", "expected": "ok"}) + "\n" for n in range(count))
    )
    return path
