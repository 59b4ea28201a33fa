"""The flows that run with nobody watching, and the state that each ends in."""

import asyncio
from pathlib import Path

from pitbird.commands.drift import suite_series
from pitbird.flows import deployments
from pitbird.tasks_lib.arms.validation import load_config
from tests.endpoint import echo, error
from tests.helpers import arms, free_port, numbered_cases, prefect_api, write
from tests.rig import Rig
from tests.watches import suite, watching


def test_a_mistyped_model_fails_the_flow_before_the_baseline_is_called_and_an_id_is_trimmed(endpoint):
    server = endpoint(lambda b: echo(b) if b["model"] in ("old", "new") else error(404, code="model_not_found"))
    write({"pitbird.toml": suite(server.url)})
    state = deployments.new_model("nwe", "s", return_state=True)
    assert (state.name, "Check the model's id" in state.message) == ("Failed", True)
    assert {body["model"] for body in server.bodies} == {"nwe"}
    assert deployments.new_model(" new\n", "s\n", return_state=True).name == "Promote"


def test_a_comparison_that_got_no_reply_is_not_a_completed_flow(endpoint):
    down = arms(f"http://127.0.0.1:{free_port()}/v1", "new", extra="retries = 0")
    write({"pitbird.toml": down + suite(endpoint().url).replace('["old"]', '["old", "new"]')})
    state = deployments.weekly(return_state=True)
    assert (state.name, state.is_failed()) == ("No replies", True)


def test_a_config_that_cannot_be_read_is_notified_once(endpoint, monkeypatch):
    listener = endpoint(lambda _: {})
    monkeypatch.setenv("PITBIRD_NOTIFY", listener.url.replace("http", "json"))
    write({"pitbird.toml": "[wacth.a]"})
    assert [flow(return_state=True).name for flow in (deployments.nightly, deployments.watch)] == ["Failed"] * 2
    assert ["wacth" in note["message"] for note in listener.bodies] == [True]


def test_each_watch_is_tried_whatever_became_of_the_one_before(endpoint, monkeypatch):
    server, started = endpoint(), []
    monkeypatch.setattr(
        deployments, "run_deployment", lambda _, parameters, **more: started.append(parameters["model"])
    )
    write({"pitbird.toml": arms(f"http://127.0.0.1:{free_port()}/v1", "down") + watching(server.url, "down", "old")})
    for server.models in ([], ["m-1"]):
        state = deployments.watch(return_state=True)
        assert (state.name, "watch.down could not run" in state.message) == ("Failed", True)
    assert started == ["m-1"]


def test_one_suites_trouble_does_not_cost_the_others_their_run(endpoint, sql):
    suites = (
        '[suites.broken]\ncases = "absent.jsonl"\narms = ["m"]\n[suites.fine]\n'
        f'cases = "{numbered_cases(2)}"\narms = ["m"]\n'
    )
    write({"pitbird.toml": arms(endpoint().url, "m") + suites})
    state = deployments.weekly(return_state=True)
    assert (state.is_failed(), "broken could not run" in state.message) == (True, True)
    assert sql("SELECT suite FROM runs") == [{"suite": "fine"}]
    assert [flow(return_state=True).name for flow in (deployments.nightly, deployments.rollout)] == ["Idle", "Idle"]


def test_a_retried_flow_goes_on_from_its_journal(endpoint, sql, monkeypatch):
    server, real, crashes = endpoint(), deployments.final_state, [RuntimeError("once")]

    def flaky(verdicts):
        if crashes:
            raise crashes.pop()
        return real(verdicts)

    monkeypatch.setattr(deployments, "final_state", flaky)
    write({"pitbird.toml": arms(server.url, "old")})
    state = deployments.new_model("m", numbered_cases(5), return_state=True)
    assert (state.name, len(server.bodies), len(sql("FROM runs"))) == ("Promote", 10, 1)
    assert sql("SELECT baseline FROM runs") == [{"baseline": "old"}]
    artifacts = prefect_api(
        "/artifacts/filter", {"flow_runs": {"id": {"any_": [str(state.state_details.flow_run_id)]}}}
    )
    assert sorted(filter(None, (one["key"] for one in artifacts))) == [
        "expectations-cases",
        "scores-cases",
        "verdict-cases",
    ]


def test_a_new_model_meets_a_canarys_arm_outside_its_series_and_a_rejection_needs_attention(endpoint, pitbird):
    server = endpoint(lambda body: echo(body) if body["model"] == "old" else "no")
    canary = f'[suites.s]\ncases = "{numbered_cases(30)}"\narms = ["old"]\nrule = "drift"\n'
    write({"pitbird.toml": arms(server.url, "old") + canary})
    states = [deployments.nightly(return_state=True), deployments.new_model("new", "s", return_state=True)]
    runs = [prefect_api(f"/flow_runs/{state.state_details.flow_run_id}") for state in states]
    assert [(run["state_name"], run["state_type"], "needs-attention" in run["tags"]) for run in runs] == [
        ("Warming up", "COMPLETED", False),
        ("Reject", "FAILED", True),
    ]
    assert {"ended:reject", "suite:s"} <= set(runs[1]["tags"])
    assert [len(series.days) for series in suite_series(load_config(Path.cwd()), "s")[0].values()] == [1, 1]
    assert suite_series(load_config(Path.cwd()), "s")[0]["old"].nights[0].trials.sum() == 30


def test_a_new_model_with_nothing_to_meet_is_refused(endpoint):
    server = endpoint()
    state = deployments.new_model("m", numbered_cases(5), server.url, return_state=True)
    assert ("no arm to compare" in state.message, server.bodies) == (True, [])


def test_the_forms_budget_is_refused_for_a_model_with_no_price(endpoint):
    server = endpoint()
    suite = f'[run]\nbudget_tokens = 99999\n[suites.s]\ncases = "{numbered_cases(2)}"\narms = ["m"]\n'
    write({"pitbird.toml": suite + arms(server.url, "m", extra="price = {input = 1, output = 1}")})
    state = deployments.new_model("new", "s", budget=1.0, return_state=True)
    assert (state.name, "no known price" in state.message, server.bodies) == ("Failed", True, [])
    assert ("`price` IN/OUT" in state.message, "--" in state.message) == (True, False)


def test_the_scheduled_flow_rolls_back_fails_and_notifies(endpoint, monkeypatch):
    rig, listener = Rig(endpoint), endpoint(lambda _: {})
    monkeypatch.setenv("PITBIRD_NOTIFY", listener.url.replace("http", "json"))
    rig.candidate.close()

    async def story():
        async with rig.serving("promoted"):
            await rig.traffic(20)

    asyncio.run(story())
    assert [deployments.rollout(return_state=True).name for _ in range(2)] == ["Rolled back", "Shadowing"]
    assert [note["title"] for note in listener.bodies] == ["pitbird: chat is now shadowing"]
