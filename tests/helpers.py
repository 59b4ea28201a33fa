"""Projects, repositories and processes for the tests."""

import json
import os
import random
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cache
from pathlib import Path

import psutil
import pytest

from pitbird.tasks_lib.arms.kinds import arm_from
from pitbird.tasks_lib.config.schema import ArmSettings
from pitbird.tasks_lib.model import PitbirdError
from pitbird.tasks_lib.system.sandbox.run import working_kind
from tests.endpoint import echo, number

ROOT = Path(__file__).parent.parent
BIN = Path(sys.executable).parent
FIX = "--- a/f.txt\n+++ b/f.txt\n@@ -1 +1 @@\n-bad\n+good\n"  # mends each of `written_cases`
FILE = Path(".pitbird/history.duckdb")
UNITTEST = f"{sys.executable} -S -m unittest {{tests}}"
# Made up, and put together here so that no scanner finds it in this file.
SECRET = "ghp_" + "aB3dE5fG7hJ9kL1mN3pQ5rS7tU9vW1xY3zA5"


@dataclass
class Ran:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def verdict(self):
        return self.json["verdicts"][0]


def write(files, root=Path()):
    for name, content in files.items():
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if content is None:
            path.unlink()
        else:
            path.write_bytes(content if isinstance(content, bytes) else content.encode())


def write_cases(rows, name="cases.jsonl"):
    write({name: "".join(json.dumps(row) + "\n" for row in rows)})
    return name


def numbered_cases(count, name="cases.jsonl", **fields):
    return write_cases(
        ({"id": f"c{n}", "prompt": f"Say {n}", "expected": str(n), **fields} for n in range(count)), name
    )


def arms(url, *names, extra=""):
    """TOML for arms that are named after their models."""
    return "".join(f'[arms.{name}]\nmodel = "{name}"\nbase_url = "{url}"\n{extra}\n' for name in names)


class Repo:
    def __init__(self, path, files, *options):
        self.path = Path(path).resolve()
        self.path.mkdir(parents=True, exist_ok=True)
        self.git("init", "-q", "-b", "main", *options)
        self.commit("Start", files)

    def git(self, *args):
        who = (
            "-c",
            "user.name=tests",
            "-c",
            "user.email=tests@example.invalid",
            "-c",
            "commit.gpgsign=false",
            "-c",
            "core.autocrlf=false",
        )
        return subprocess.run(["git", *who, *args], cwd=self.path, check=True, capture_output=True).stdout.decode()

    def commit(self, message, files):
        write(files, self.path)
        self.git("add", "-A")
        self.git("commit", "-q", "--allow-empty", "-m", message)
        return self.git("rev-parse", "HEAD").strip()

    def diff(self, files, at="HEAD~1"):
        """The diff that would make these edits to an earlier commit."""
        self.git("checkout", "-q", at)
        write(files, self.path)
        self.git("add", "-A")
        made = self.git("diff", "--cached")
        self.git("checkout", "-qf", "main")
        return made


def needs(sandbox):
    try:
        working_kind(sandbox)
    except PitbirdError as refusal:
        pytest.skip(refusal.problem)


def start(*args, **options):
    """The real command, as a process."""
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True} | options
    return subprocess.Popen([BIN / "pitbird", *map(str, args)], **options)


def finish(process, status=0, timeout=200):
    out, err = process.communicate(timeout=timeout)
    assert process.returncode == status, f"exit status {process.returncode}, and not {status}: {out}{err}"
    return Ran(process.returncode, out, err)


def until(condition, seconds=90, pause=0.02):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(pause)
    return found


def until_prefect(condition, seconds=90):
    """Asking often would starve the server that it waits for."""
    return until(condition, seconds, pause=0.4)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def listening(port):
    with socket.socket() as probe:
        return not probe.connect_ex(("127.0.0.1", port))


def without_server(home):
    return {name: value for name, value in os.environ.items() if name != "PREFECT_API_URL"} | {
        "PREFECT_HOME": str(home)
    }


@cache
def http_client():
    import httpx2

    return httpx2.Client(timeout=60, headers={"Connection": "close"})


def prefect_api(path, body=None, base=None):
    url = f"{base or os.environ['PREFECT_API_URL']}{path}"
    for _ in range(20):  # a busy SQLite file gives 5xx
        response = http_client().request("GET" if body is None else "POST", url, json=body)
        if not response.is_server_error:
            break
        time.sleep(0.3)
    return response.raise_for_status().json()


def results_csv(nights, rates, ago=0, version="1.0.0", model="m"):
    """Three trials of cases c0, c1 and so on each night, up to `ago` days before today."""
    dice, today = random.Random(ago), datetime.now(UTC).date()
    return "".join(
        f"{today - timedelta(ago + back)},{model},{version},c{case},{trial},{int(dice.random() < rate)},0.01\n"
        for back in reversed(range(nights))
        for case, rate in enumerate(rates)
        for trial in (1, 2, 3)
    )


HOSTILE = [
    "</script><script>window.pwned = 1</script><img src=x onerror='window.pwned = 1'>",
    "\x1b[2J\x1b]0;title\x07\x9b31m",
    "=1+1",
    " @SUM(A1)",
    "| [click](http://127.0.0.1:1/) @team `x` <!--",
]


def hostile_run(pitbird, endpoint):
    """24 cases, twice each, of which the candidate answers the first five with HOSTILE, and so is rejected."""
    ids = ["[bold]id[/bold]", "<img src=x>", *(f"c{n}" for n in range(2, 24))]
    cases = write_cases(
        {"id": name, "prompt": f"Say {n}", "expected": str(n), "tags": ["<b>odd" if n % 2 else "even"]}
        for n, name in enumerate(ids)
    )
    server = endpoint(
        lambda body: HOSTILE[number(body)] if body["model"] == "new" and number(body) < len(HOSTILE) else echo(body)
    )
    return pitbird(
        "run",
        cases,
        "--model",
        "old",
        "--model",
        "new",
        "--base-url",
        server.url,
        "--price",
        "3/15",
        "--price",
        "1/2",
        "--repeats",
        2,
        status=1,
    )


def written_cases(*names):
    for name in names:
        write({"prompt.txt": name, "fixture/f.txt": "bad\n", "check.sh": "grep -q good f.txt\n"}, Path("cases", name))


@contextmanager
def stopped_afterwards(process, status=0):
    """With Ctrl-C, unless it has ended already."""
    try:
        yield process
    finally:
        family = [] if process.poll() is not None else [psutil.Process(process.pid)]
        family += [child for parent in family for child in parent.children(recursive=True)]
        process.send_signal(signal.SIGINT)
        with suppress(subprocess.TimeoutExpired):
            process.wait(45)  # before psutil, which would take the exit status away
        for straggler in psutil.wait_procs(family, timeout=15)[1]:
            straggler.kill()
    assert process.returncode == status, f"exit status {process.returncode}, and not {status}"


@contextmanager
def held_by_another_process(read_only, path=FILE):
    script = f"import duckdb; db = duckdb.connect('{path}', read_only={read_only}); print(flush=True); input()"
    with subprocess.Popen([sys.executable, "-c", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        holder.stdout.readline()
        yield
        holder.communicate(b"\n")
    assert holder.returncode == 0


def make_arm(name="a", list_priced=False, **settings):
    return arm_from(name, ArmSettings(**settings), "1", list_priced=list_priced)


def finished_run(flow, base=None):
    asked = {
        "flows": {"name": {"any_": [flow]}},
        "flow_runs": {"state": {"type": {"any_": ["COMPLETED", "FAILED", "CRASHED"]}}},
        "deployments": {"name": {"any_": [flow]}},
    }
    return until_prefect(lambda: prefect_api("/flow_runs/filter", asked, base), 200)[0]
