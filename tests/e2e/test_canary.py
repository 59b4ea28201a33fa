"""Live nights of a canary: retests, alarms and notifications."""

import json
import zipfile

import pytest

from pitbird.flows import deployments
from tests.endpoint import echo, error, number
from tests.helpers import SECRET, arms, numbered_cases, prefect_api, results_csv, write, write_cases


@pytest.fixture
def canary(pitbird, endpoint, monkeypatch):
    """Fifteen imported nights of an arm that then runs live, with a listener for notifications."""
    server, listener = endpoint(), endpoint(lambda _: {})
    monkeypatch.setenv("PITBIRD_NOTIFY", listener.url.replace("http", "json"))
    monkeypatch.setenv("KEY", "marker-key-of-the-canary")
    suite = f'[suites.canary]\ncases = "{numbered_cases(6)}"\narms = ["m"]\nrule = "drift"\nrepeats = 3\n'
    write(
        {
            "pitbird.toml": arms(server.url, "m", extra='retries = 0\napi_key_env = "KEY"') + suite,
            "results.csv": results_csv(15, [1] * 6, ago=3),
        }
    )
    pitbird("import", "results.csv", "--suite", "canary")
    return server, listener


@pytest.mark.real
def test_a_live_drop_is_retested_fails_the_flow_and_notifies_once(pitbird, sql, canary):
    server, listener = canary
    server.script = lambda body: f"{SECRET} marker-key-of-the-canary" if number(body) == 2 else echo(body)
    summary = pitbird("run", "canary", "--json", status=1).json
    assert sql("SELECT kind, planned FROM scores WHERE kind <> 'import' ORDER BY 1") == [
        {"kind": "retest", "planned": 36},
        {"kind": "run", "planned": 18},
    ]
    runs = prefect_api("/flow_runs/filter", {"flow_runs": {"state": {"name": {"any_": ["Drifted"]}}}})
    assert any(run["parameters"].get("run_id") == summary["run_id"] and run["state_type"] == "FAILED" for run in runs)
    pitbird("run", "canary", status=1)
    assert [note["title"] for note in listener.bodies] == ["pitbird: m has drifted on canary"]
    assert "c2" in listener.bodies[0]["message"]
    pitbird("drift", "canary", "--bundle", "evidence.zip", status=1)
    with zipfile.ZipFile("evidence.zip") as bundle:
        files = {name: bundle.read(name).decode() for name in bundle.namelist()}
    assert "chat.completion" in json.loads(files["m/001-c2.json"])["raw_output"]
    assert "18 of 18" in files["README.md"]
    assert not any(secret in text for text in files.values() for secret in (SECRET, "marker-key"))


def test_a_healthy_night_is_not_retested_and_an_edited_case_starts_anew(pitbird, sql, canary):
    assert pitbird("run", "canary", "--json", status=0).verdict["result"] == "steady"
    write_cases({"id": f"c{n}", "prompt": f"Say {n}", "expected": str(n) if n else "harder"} for n in range(6))
    assert pitbird("run", "canary", "--json", status=0).verdict["result"] == "steady"
    assert sql("FROM runs WHERE kind = 'retest'") == []


def test_a_night_of_429s_is_inconclusive_and_a_blind_canary_notifies_once(pitbird, canary):
    server, listener = canary
    write({"outage.csv": results_csv(2, [1] * 6, ago=1).replace(",1,0.01", ",error,")})
    pitbird("import", "outage.csv", "--suite", "canary")
    server.script = lambda _: error(429)
    for _ in range(2):
        assert "INCONCLUSIVE" in pitbird("run", "canary", status=3).out
    assert [note["title"] for note in listener.bodies] == ["pitbird: canary has been blind to m for 3 nights"]
    pitbird("drift", "canary", status=3)
    state = deployments.nightly(return_state=True)
    assert (state.name, state.is_failed()) == ("Blind", True)
    server.script = echo
    pitbird("resume", status=0)
