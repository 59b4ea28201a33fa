"""Deployments on a real Prefect server, with a real worker and with `pitbird serve`."""

import subprocess
import warnings
from pathlib import Path

import httpx2
import pytest
import yaml

from pitbird.flows import deployments
from tests.endpoint import echo, number
from tests.helpers import (
    BIN,
    arms,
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


def prefect(*args):
    """Tried again on failure: every test process shares this server's one SQLite file."""
    for _ in range(4):
        done = subprocess.run([BIN / "prefect", "--no-prompt", *args], capture_output=True, text=True)
        if not done.returncode:
            return
        warnings.warn(f"prefect {args} failed: {done.stdout[-1000:]}{done.stderr[-1000:]}", stacklevel=2)
    raise AssertionError(done.stdout + done.stderr)


def finished_run(flow, base=None):
    asked = {
        "flows": {"name": {"any_": [flow]}},
        "flow_runs": {"state": {"type": {"any_": ["COMPLETED", "FAILED", "CRASHED"]}}},
        "deployments": {"name": {"any_": [flow]}},
    }
    return until_prefect(lambda: prefect_api("/flow_runs/filter", asked, base), 200)[0]


@pytest.mark.takes(40)
def test_watch_triggers_new_model_which_a_process_worker_runs_to_a_verdict(pitbird, endpoint, sql):
    server = endpoint(lambda body: "no" if body["model"] == "acme-2" else echo(body))
    pitbird("init", "--model", "acme-1", "--base-url", server.url)
    numbered_cases(25, "cases/starter.jsonl")
    write(
        {
            "pitbird.toml": Path("pitbird.toml").read_text()
            + '[watch.acme]\narm = "current"\npattern = "acme-*"\nsuite = "starter"\n'
        }
    )
    prefect_api("/work_pools/", {"name": "pitbird", "type": "process"})
    prefect("deploy", "--all")
    deployed = {entry["name"]: entry for entry in prefect_api("/deployments/filter", {})}
    for entry in deployed.values():
        prefect_api(f"/deployments/{entry['id']}/pause_deployment", {})
    assert deployed["nightly"]["schedules"][0]["schedule"]["cron"] == "17 2 * * *"
    assert {
        deployed[name]["global_concurrency_limit"]["limit"] for name in ("nightly", "weekly", "watch", "rollout")
    } == {1}
    assert "endpoint" in deployed["new-model"]["parameter_openapi_schema"]["properties"]["base_url"]["description"]

    states = []
    for server.models in (["acme-1"], ["acme-1", "acme-2", "other"], ["acme-2", "acme-1"]):
        states.append(deployments.watch(return_state=True).name)
    assert states == ["Idle", "Triggered", "Idle"]
    worker = [BIN / "prefect", "worker", "start", "--pool", "pitbird"]
    with stopped_afterwards(subprocess.Popen(worker, cwd="/", stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)):
        run = finished_run("new-model")
    assert (run["state_name"], run["name"], run["parameters"]["budget"]) == (
        "Reject",
        "starter: acme-2 against current",
        5,
    )
    assert "suite:starter" in run["tags"]
    assert sql("SELECT arm, result FROM verdicts") == [{"arm": "acme-2", "result": "reject"}]
    ours = {"flow_runs": {"id": {"any_": [run["id"]]}}}
    steps = {
        "read cases and plan",
        "trials 1 to 50",
        "collect rows",
        "check expectations",
        "decide",
        "load into DuckDB",
    }
    until_prefect(lambda: {task["name"] for task in prefect_api("/task_runs/filter", ours)} == steps)
    artifacts = {artifact["key"]: artifact["data"] for artifact in prefect_api("/artifacts/filter", ours)}
    assert "Reject" in artifacts["verdict-starter"]
    assert {"scores-starter", "expectations-starter"} <= artifacts.keys()
    assert len(prefect_api("/logs/filter", {"logs": {"flow_run_id": {"any_": [run["id"]]}}})) < 25


@pytest.mark.takes(35)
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
