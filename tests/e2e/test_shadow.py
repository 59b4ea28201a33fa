"""Shadow runs, and the rollouts that they feed."""

import asyncio
import json
import os
import time
from collections import Counter
from pathlib import Path

import pytest
import yaml

from pitbird.flows import deployments
from pitbird.tasks_lib.jobs.replay import read_traffic
from tests.endpoint import TOOL, completion, error, number, refund
from tests.helpers import SECRET, arms, write, write_cases
from tests.rig import Rig

LOOSE = "[gate]\nsilent_fallback = 0.02\nincomplete = 0.03\n"


def traffic(count):
    return write_cases(({"prompt": f"Refund {n}", "tools": [TOOL]} for n in range(count)), "traffic.jsonl")


@pytest.mark.parametrize(
    ("client", "status"), [("blind", 1), ("guarded", 0), ("parsers:careful", 0), ("parsers:forgiving", 1)]
)
def test_truncation_alone_rejects_a_blind_client_and_not_a_guarded_one(pitbird, endpoint, sql, client, status):
    parsers = """import json
def careful(response):
    return json.loads(response["choices"][0]["message"]["tool_calls"][0]["function"]["arguments"])
def forgiving(response):
    try: return careful(response)
    except ValueError: return {}
"""
    write(
        {
            "pitbird.toml": arms(endpoint(refund).url, "old", "new")
            + LOOSE
            + "[faults]\nburst = 0\nspike = 0\ntruncation = 0.1",
            "parsers.py": parsers,
        }
    )
    verdict = pitbird("shadow", traffic(300), "--client", client, "--primary-once", "--json", status=status).verdict
    faults = {row["fault"]: row for row in verdict["evidence"]["faults"]}
    assert set(faults) == {"none", "truncation", "hidden_truncation"}
    assert sum(row["requests"] for row in faults.values()) == 300
    assert faults["hidden_truncation"]["silent"] == faults["hidden_truncation"]["requests"] * status
    assert (faults["truncation"]["calls_per_request"] >= 2) == (not status)
    assert sql("SELECT count(fault) AS n FROM trials WHERE arm = 'old'") == [{"n": 0}]


def test_a_primary_that_disagrees_with_itself_does_not_sink_its_equal(pitbird, endpoint):
    def lapsing(body):
        """The primary's first call, its second and the candidate each stray on a different tenth of the requests."""
        calls[body["model"], number(body)] += 1
        tenth = 0 if body["model"] == "new" else calls["old", number(body)]
        return completion(calls=[("refund", json.dumps({"order": int(number(body) % 10 == tenth)}))])

    server, calls = endpoint(lapsing), Counter()
    write({"pitbird.toml": arms(server.url, "old", "new") + LOOSE})
    assert pitbird("shadow", traffic(250), "--primary-once", "--json", status=1).verdict["result"] == "reject"
    calls.clear()
    verdict = pitbird("shadow", traffic(250), "--json", status=3).verdict
    assert verdict["result"] == "hold"
    assert 0.65 < verdict["evidence"]["self_agreement"] < 0.9


def test_a_resumed_run_meets_the_same_faults_and_keeps_the_candidates_failures(pitbird, endpoint, sql):
    server = endpoint(
        lambda body: (
            error(500, headers={"Retry-After": "0"}) if body["model"] == "new" and number(body) < 10 else refund(body)
        )
    )
    write({"pitbird.toml": arms(server.url, "old", "new") + LOOSE})
    whole = pitbird("shadow", traffic(100), "--json", status=3).json["run_id"]
    part = pitbird("shadow", traffic(100), "--budget-tokens", 5800, "--json", status=3).json["run_id"]
    assert sql(f"FROM trials WHERE run_id = '{part}' AND outcome = 'skipped'")
    pitbird("resume", "--budget-tokens", 999_999, status=3)
    server.script = refund
    pitbird("resume", status=3)
    query = "SELECT case_id, fault, outcome FROM trials WHERE arm = 'new' AND run_id = '{}' ORDER BY 1"
    assert sql(query.format(part)) == sql(query.format(whole))


def test_each_format_gives_the_same_request_and_unusable_rows_are_explained(pitbird, endpoint, sql):
    asked = {"messages": [{"role": "user", "content": "Refund 7"}], "tools": [TOOL]}
    answer = completion(calls=[("refund", '{"order": 7}')])
    write_cases(
        [{"custom_id": "1", "method": "POST", "url": "/v1/chat/completions", "body": asked | {"model": "x"}}],
        "batch/in.jsonl",
    )
    write_cases([{"custom_id": "1", "response": {"status_code": 200, "body": answer}}], "batch/out.jsonl")
    write_cases(
        [asked | {"messages": [*asked["messages"], answer["choices"][0]["message"] | {"weight": 1}]}], "tuning.jsonl"
    )
    logged = {"messages": asked["messages"], "model_parameters": {"tools": [TOOL], "stream": True}, "response": answer}
    unusable = [
        logged,
        logged | {"messages": "redacted-by-litellm"},
        {"body": {}, "url": "/v1/embeddings"},
        {"prompt": f"use {SECRET}"},
    ]
    write_cases([logged, *unusable], "log.jsonl")
    write({"log.jsonl": Path("log.jsonl").read_text() + '{"torn": '})
    read = [read_traffic(Path(name), ()) for name in ("batch", "tuning.jsonl", "log.jsonl")]
    assert len({tuple((case.id, case.recorded.tool_calls) for case in t.cases.values()) for t in read}) == 1
    server = endpoint(lambda _: completion(calls=[("refund", '{"order": 8}')]))
    out = pitbird("shadow", "log.jsonl", "--model", "new", "--base-url", server.url, status=3).out
    for words in (
        "counts once",
        "redacted",
        "not a chat completion",
        "a secret",
        "not valid JSON",
        "log.jsonl, line 6",
    ):
        assert words in out
    assert SECRET not in out + str(server.bodies)
    (failure,) = sql("SELECT case_id, reason FROM failures")
    assert failure["reason"] == "different_arguments"
    pitbird("keep", failure["case_id"])
    assert json.loads(Path("cases/regressions/cases.jsonl").read_text())["tool_call"] == [
        {"name": "refund", "arguments": {"order": 7}}
    ]
    ran = pitbird("run", "cases/regressions", "--model", "new", "--base-url", server.url, status=3)
    assert "wrong_tool_call" in ran.out
    assert "already" in pitbird("keep", failure["case_id"], status=2).err


def test_kept_bodies_can_be_replayed_and_expire(endpoint, pitbird):
    rig = Rig(endpoint, "keep_bodies_days = 1")

    async def story():
        async with rig.serving():
            await rig.traffic(4)

    asyncio.run(story())
    (kept,) = rig.rollout.folder.glob("bodies/*")
    assert pitbird("shadow", kept, "--arm", "new", "--json", status=3).json["scores"][1]["passed"] == 4
    os.utime(kept, (0, time.time() - 90_000))
    pitbird("rollout", "chat")
    assert not kept.exists()


def test_a_shadow_run_can_open_the_canary_and_a_changed_model_closes_it(endpoint, pitbird):
    Rig(endpoint)
    pitbird("shadow", write_cases({"prompt": f"Refund {n}", "tools": [TOOL]} for n in range(100)), status=0)
    assert deployments.rollout(return_state=True).name == "Canary"
    exported = yaml.safe_load(pitbird("rollout", "chat", "--litellm").out)
    assert [entry["litellm_params"].get("weight") for entry in exported["model_list"]] == [950, 50, None]
    write({"pitbird.toml": Path("pitbird.toml").read_text().replace('model = "new"', 'model = "newer"')})
    assert pitbird("rollout", "chat", "--advance", "--json").json["stage"] == "shadowing"


def test_a_candidate_with_the_second_opinions_name_is_not_taken_for_it(pitbird, endpoint):
    url = endpoint(lambda body: refund(body) if body["model"] == "old" else completion(calls=[("refund", "{}")])).url
    write({"pitbird.toml": arms(url, "old") + f'[arms."old (again)"]\nmodel = "new"\nbase_url = "{url}"'})
    write_cases({"prompt": f"Refund {n}", "tools": [{"function": {"name": "refund"}}]} for n in range(20))
    verdict = pitbird("shadow", "cases.jsonl", "--primary-once", "--json", status=1).verdict
    assert verdict["evidence"]["self_agreement"] is None
