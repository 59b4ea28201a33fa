"""`pitbird serve`: its schedules, and being stopped in the middle of a nightly and started again."""

import asyncio
import os
import signal
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path

import httpx2
import psutil
import pytest
import yaml

from tests.endpoint import echo, number
from tests.helpers import (
    arms,
    finish,
    finished_run,
    free_port,
    numbered_cases,
    prefect_api,
    results_csv,
    start,
    stopped_afterwards,
    until,
    until_prefect,
    without_server,
    write,
)

pytestmark = pytest.mark.real


@pytest.mark.timeout(600)
def test_the_next_nightly_runs_and_the_interrupted_one_can_be_resumed(pitbird, endpoint, sql, tmp_path):
    async def model(body):
        await asyncio.sleep(1 if slow else 0)
        return echo(body)

    server, slow, port = endpoint(model), True, free_port()
    suite = f'[suites.canary]\ncases = "{numbered_cases(100)}"\narms = ["m"]\nrule = "drift"\n'
    write({"pitbird.toml": arms(server.url, "m", extra="concurrency = 2") + suite})
    pitbird("init", status=0)
    project = yaml.safe_load(Path("prefect.yaml").read_text())
    nightly = next(entry for entry in project["deployments"] if entry["name"] == "nightly")
    write({"prefect.yaml": yaml.safe_dump(project | {"deployments": [nightly | {"schedules": [{"interval": 10}]}]})})
    env = without_server(tmp_path / "prefect") | {"PREFECT_RUNNER_POLL_FREQUENCY": "2"}

    @contextmanager
    def serving(status=0):
        with Path("serve.log").open("w") as log:
            process = start("serve", "--port", port, env=env, stdout=log, stderr=log, start_new_session=True)
        with process, stopped_afterwards(process, status):
            until(lambda: "The UI is at" in Path("serve.log").read_text(), 200)
            yield process

    def states():
        return [run["state_name"] for run in prefect_api("/flow_runs/filter", {}, f"http://127.0.0.1:{port}/api")]

    # Ctrl-C reaches the terminal's whole group, and a kill only the one process.
    for send, stop, status in ((os.killpg, signal.SIGINT, 0), (os.kill, signal.SIGKILL, -signal.SIGKILL)):
        with serving(status) as process:
            calls = len(server.bodies)
            until(lambda: len(server.bodies) > calls + 3, 200)  # noqa: B023
            family = psutil.Process(process.pid).children(recursive=True)
            send(process.pid, stop)
            process.wait(60)
            until(lambda: all(not p.is_running() or p.status() == psutil.STATUS_ZOMBIE for p in family))  # noqa: B023
        assert len(server.bodies) < calls + 30
    interrupted, slow = sorted(path.name for path in Path(".pitbird/runs").iterdir()), False
    with serving():
        second = finish(start("serve", "--port", free_port(), env=env), status=2)
        assert "another `pitbird serve`" in second.err
        until(lambda: "Warming up" in states(), 200)
        runs = prefect_api("/flow_runs/filter", {"sort": "START_TIME_ASC"}, f"http://127.0.0.1:{port}/api")
        closed = [run["state_type"] for run in runs if run["name"] == "canary: m"][: len(interrupted)]
        assert (len(closed), set(closed) <= {"CANCELLED", "CRASHED"}) == (2, True)
    for run in interrupted:
        pitbird("resume", run, status=0)
        assert sql(f"SELECT passed, retry_rate FROM scores WHERE run_id = '{run}'") == [
            {"passed": 100, "retry_rate": 0}
        ]


def test_serve_fires_a_schedule_and_a_drop_fails_the_run_and_notifies(pitbird, endpoint, tmp_path):
    server, listener = endpoint(lambda body: echo(body) if number(body) else "no"), endpoint(lambda _: {})
    suite = f'[suites.canary]\ncases = "{numbered_cases(5)}"\narms = ["m"]\nrule = "drift"\nrepeats = 3\n'
    write({"pitbird.toml": arms(server.url, "m") + suite, "results.csv": results_csv(15, [1] * 5, ago=1)})
    pitbird("import", "results.csv", "--suite", "canary")
    pitbird("init")
    project = yaml.safe_load(Path("prefect.yaml").read_text())
    project["deployments"] = [
        entry | {"schedules": [{"interval": 15}]} for entry in project["deployments"] if entry["name"] == "nightly"
    ]
    write({"prefect.yaml": yaml.safe_dump(project)})
    port = free_port()
    env = without_server(tmp_path / "prefect") | {"PITBIRD_NOTIFY": listener.url.replace("http", "json")}
    env["PREFECT_RUNNER_POLL_FREQUENCY"] = "2"
    with (
        Path("serve.log").open("w") as log,
        stopped_afterwards(start("serve", "--port", port, env=env, stdout=log, stderr=log)),
    ):
        until(lambda: "The UI is at" in Path("serve.log").read_text(), 200)
        assert "<html" in httpx2.get(f"http://127.0.0.1:{port}", follow_redirects=True).text
        run = finished_run("nightly", f"http://127.0.0.1:{port}/api")
    assert (run["state_name"], run["state_type"], run["auto_scheduled"]) == ("Drifted", "FAILED", True)
    assert [note["title"] for note in listener.bodies] == ["pitbird: m has drifted on canary"]


def test_schedules_follow_the_config_and_a_busy_server_loses_no_submission(endpoint, tmp_path):
    write({"pitbird.toml": (config := arms(endpoint().url, "a", "b"))})
    port, env = free_port(), without_server(tmp_path / "prefect") | {"PREFECT_SERVER_DATABASE_TIMEOUT": "1"}
    api = f"http://127.0.0.1:{port}/api"

    def scheduled():
        deployed = prefect_api("/deployments/filter", {}, api)
        return len(deployed), [entry["name"] for entry in deployed if any(s["active"] for s in entry["schedules"])]

    def submit(number):
        asked = {"parameters": {"model": f"m{number}", "suite": "s"}, "state": {"type": "PAUSED"}}
        return httpx2.post(f"{api}/deployments/{new_model}/create_flow_run", json=asked, timeout=60).status_code

    with (
        Path("serve.log").open("w") as log,
        stopped_afterwards(start("serve", "--port", port, env=env, stdout=log, stderr=log)),
    ):
        until(lambda: "The UI is at" in Path("serve.log").read_text(), 200)
        until_prefect(lambda: scheduled() == (5, []))
        write({"pitbird.toml": config + '[rollouts.chat]\nprimary = "a"\ncandidate = "b"\n'})
        until_prefect(lambda: scheduled() == (5, ["rollout"]))
        new_model = prefect_api("/deployments/name/new-model/new-model", base=api)["id"]
        with ThreadPoolExecutor(17) as pool, closing(sqlite3.connect(tmp_path / "prefect/prefect.db", 60)) as other:
            other.execute("BEGIN IMMEDIATE")
            submitted = pool.map(submit, range(17))
            time.sleep(3)
            other.rollback()
            assert list(submitted) == [201] * 17
        assert prefect_api("/flow_runs/count", {"deployments": {"id": {"any_": [new_model]}}}, api) == 17
