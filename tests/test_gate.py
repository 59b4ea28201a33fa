"""The gate, and shadow runs that feed it."""

import json
import random
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pitbird.tasks_lib.grading.tools import action
from pitbird.tasks_lib.records import ToolCall
from pitbird.tasks_lib.rules.gate import Seen, gate
from pitbird.tasks_lib.settings import GateSettings
from pitbird.tasks_lib.traffic.recorded import read_traffic
from pitbird.warehouse.sheets import read_sheet
from tests.endpoint import TOOL, completion, error, number, refund
from tests.helpers import SECRET, arms, write, write_cases

RANK = {"promote": 0, "hold": 1, "reject": 2}
KINDS = ("agree", "disagree", "silent", "incomplete", "prose", "unmatched", "skipped")
LOOSE = "[gate]\nsilent_fallback = 0.02\nincomplete = 0.03\n"
COUNTS = st.dictionaries(
    st.builds(Seen, st.sampled_from(KINDS), st.sampled_from([None, True, False])), st.integers(1, 12), max_size=4
)


def decided(live=False, **kinds):
    return gate(
        "c",
        {Seen(kind, primary_prose=kind == "prose"): count for kind, count in kinds.items()},
        GateSettings(),
        live,
        "429s",
    )


def traffic(count):
    return write_cases(({"prompt": f"Refund {n}", "tools": [TOOL]} for n in range(count)), "traffic.jsonl")


def test_a_clean_endpoint_is_promoted_at_the_known_counts():
    assert [decided(agree=n).result for n in (3636, 3637)] == ["hold", "promote"]
    assert [decided(True, agree=n).result for n in (361, 362)] == ["hold", "promote"]
    assert [decided(agree=n).evidence["needed"] for n in (0, 1, 1000, 3636)] == [3637, 3636, 2637, 1]


@pytest.mark.parametrize(
    ("kinds", "result", "words"),
    [
        ({"agree": 50, "silent": 3}, "reject", "Silent fallback"),
        ({"agree": 80, "disagree": 20}, "reject", "Disagreement"),
        ({"agree": 4000, "incomplete": 1000}, "hold", "rate limiting"),
        ({"incomplete": 1000}, "hold", "rate limiting"),
        ({"agree": 4000, "skipped": 1000}, "hold", "no usable reply"),
        ({"agree": 4000, "unmatched": 1000}, "hold", "primary"),
        ({"agree": 4000, "prose": 4001}, "hold", "prose"),
        ({"agree": 1000, "prose": 900, "disagree": 150}, "reject", "150 of 1,150"),
    ],
)
def test_verdicts(kinds, result, words):
    verdict = decided(**kinds)
    assert verdict.result == result
    assert words in " ".join(verdict.reasons)


@given(
    COUNTS,
    st.sampled_from([0, 60, 400, 4000]),
    st.integers(1, 60),
    st.sampled_from([None, True, False]),
    st.sampled_from(
        [
            ("agree", "disagree"),
            ("agree", "incomplete"),
            ("agree", "silent"),
            ("disagree", "silent"),
            ("incomplete", "silent"),
        ]
    ),
)
def test_a_worse_candidate_never_gets_a_better_verdict_or_a_smaller_denominator(rest, clean, moved, repeats, change):
    base = Counter(rest) + Counter({Seen("agree"): clean})
    better, worse = (
        gate("c", base + Counter({Seen(kind, repeats): moved}), GateSettings(silent_fallback=0.01)) for kind in change
    )
    assert RANK[worse.result] >= RANK[better.result]
    assert worse.evidence["requests"] == better.evidence["requests"] == base.total() + moved
    assert [c["requests"] for c in worse.evidence["criteria"]] == [c["requests"] for c in better.evidence["criteria"]]


def test_agreement_ignores_form_and_not_meaning():
    def same(ours, theirs, ignore=()):
        return action([ToolCall(*call) for call in ours], ignore) == action(
            [ToolCall(*call) for call in theirs], ignore
        )

    assert same([("a", '{"x":1,"y":[2.0]}'), ("b", "{}")], [("b", "{ }"), ("a", '{ "y": [2], "x": 1 }')])
    assert same([("a", '{"x":1,"id":1}')], [("a", '{"x":1,"id":2}')], ["a.id"])
    assert not same([("a", '{"x":1}')], [("a", '{"x":true}')])
    assert not same([("a", '{"x":[1,2]}')], [("a", '{"x":[2,1]}')])
    assert not same([("a", "{}")], [("a", "{}"), ("a", "{}")])
    assert not same([("a", '{"x":')], [("a", "{}")])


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
    dice = random.Random(3)
    server = endpoint(lambda body: completion(calls=[("refund", json.dumps({"order": int(dice.random() < 0.12)}))]))
    write({"pitbird.toml": arms(server.url, "old", "new") + LOOSE})
    assert pitbird("shadow", traffic(250), "--primary-once", "--json", status=1).verdict["result"] == "reject"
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
    read = [read_traffic(Path(name), (), read_sheet) for name in ("batch", "tuning.jsonl", "log.jsonl")]
    assert len({(t.cases[0].id, t.cases[0].recorded.tool_calls, len(t.cases)) for t in read}) == 1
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
