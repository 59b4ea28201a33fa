"""Deployments on a real Prefect server, with a real worker."""

import subprocess
import warnings
from pathlib import Path

import pytest

from pitbird.flows import deployments
from tests.endpoint import echo
from tests.helpers import (
    BIN,
    finished_run,
    numbered_cases,
    prefect_api,
    stopped_afterwards,
    until_prefect,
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


@pytest.mark.takes(40)
@pytest.mark.real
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
    is_on = {name: entry["schedules"][0]["active"] for name, entry in deployed.items() if entry["schedules"]}
    assert is_on == {"nightly": True, "weekly": True, "watch": True, "rollout": False}
    assert deployed["new-model"]["description"] == "Compare a model that has just launched with a suite's baseline."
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
