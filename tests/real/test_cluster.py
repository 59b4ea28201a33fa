"""A real Dask scheduler with two workers."""

import asyncio
import os
import signal
import subprocess
import threading
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.agents import agent_arm
from tests.endpoint import echo, prompt
from tests.helpers import BIN, arms, free_port, numbered_cases, until, write, written_cases

ROWS = "SELECT arm, case_id, repeat, outcome, reason, answer, diff FROM trials WHERE run_id = '{}' ORDER BY ALL"


@pytest.mark.real
def test_a_cluster_that_loses_a_worker_gives_the_rows_of_a_local_run(pitbird, endpoint, sql, monkeypatch, tmp_path):
    async def script(body):
        await asyncio.sleep(0.1)
        if "Make this change" in prompt(body):
            return "--- a/f.txt\n+++ b/f.txt\n@@ -1 +1 @@\n-bad\n+good\n"
        return echo(body) if prompt(body).startswith("Say ") else "echo good > f.txt; : done"

    server, address = endpoint(script), f"tcp://127.0.0.1:{free_port()}"
    written_cases("one", "two", "three")
    numbered_cases(9, "cases/text.jsonl")
    config = arms(server.url, "api", extra='api_key_env = "KEY"') + agent_arm(server.url).replace(
        "retries = 0", "retries = 2"
    )
    write({"pitbird.toml": config.replace('["echo", "scripted 1.2"]', '["agent-version"]')})

    def machine(version):
        write({"agent-version": f"#!/bin/sh\necho {version}"}, tmp_path / version / "bin")
        (tmp_path / version / "bin/agent-version").chmod(0o755)
        return {"PATH": f"{tmp_path / version / 'bin'}:{os.environ['PATH']}", "KEY": f"key-of-{version}"}

    for name, value in machine("flow").items():
        monkeypatch.setenv(name, value)
    # The agent gives no answer to the nine text cases, so it is rejected.
    local = pitbird("run", "cases", "--repeats", 1, "--json", status=1).json["run_id"]
    monkeypatch.delenv("KEY")
    write({"pitbird.toml": Path("pitbird.toml").read_text() + f'[run]\ndask = "{address}"'})
    server.headers.clear()
    with ExitStack() as stack:

        def dask(*args, **env):
            command = [
                BIN / "dask",
                *args,
                "--host",
                "127.0.0.1",
                "--no-dashboard",
                "--dashboard-address",
                "127.0.0.1:0",
            ]
            process = stack.enter_context(
                subprocess.Popen(command, cwd=tmp_path, env=os.environ | env, stderr=subprocess.PIPE, text=True)
            )
            stack.callback(process.kill)
            return process

        dask("scheduler", "--port", address.rpartition(":")[2])
        workers = [
            dask("worker", address, "--no-nanny", "--nthreads", "4", **machine(name)) for name in ("doomed", "survivor")
        ]
        for worker in workers:
            until(lambda: "Registered to" in worker.stderr.readline())  # noqa: B023

        def kill_one_in_mid_call():
            until(lambda: sum("doomed" in headers["Authorization"] for headers in server.headers) >= 3 and server.busy)
            workers[0].kill()

        threading.Thread(target=kill_one_in_mid_call).start()
        remote = pitbird("run", "cases", "--repeats", 1, "--json", status=1).json["run_id"]
        assert workers[0].poll() == -signal.SIGKILL
    assert sql(ROWS.format(remote)) == sql(ROWS.format(local))
    assert {headers["Authorization"] for headers in server.headers} == {
        "Bearer key-of-doomed",
        "Bearer key-of-survivor",
    }
    assert (
        len(server.headers) <= sql(f"SELECT sum(attempts) AS n FROM trials WHERE run_id = '{remote}'")[0]["n"]
    )  # no call is unreserved
    versions = {
        row["cli_version"] for row in sql(f"SELECT cli_version FROM trials WHERE run_id = '{remote}' AND arm = 'agent'")
    }
    assert "survivor" in versions
    assert "flow" not in versions
