"""A rollout's stages, as the proxy's records move them."""

import asyncio
import signal
from pathlib import Path

import openai
import pytest
import yaml

from pitbird.flows.rollouts import advance
from pitbird.tasks_lib.report.litellm import stage_config
from tests.endpoint import TOOL, completion, error, number, refund
from tests.helpers import finish, free_port, start, until
from tests.rig import Rig, slow


def test_every_stage_and_a_rollback(endpoint, pitbird):
    rig = Rig(endpoint, "canary_share = 0.5\npromoted_sample = 0.5")

    async def story():
        async with rig.serving():
            assert await rig.traffic(10) == 0
            assert "more requests" in (await rig.advance())["next"]
            await rig.traffic(80)
            assert (await rig.advance())["stage"] == "canary"
            assert 70 < await rig.traffic(200) < 130
            assert "more days" in (await rig.advance(days=3))["next"]
            assert (await rig.advance(days=5))["stage"] == "canary"  # a week has passed, but with no traffic
            await rig.traffic(10)
            assert (await rig.advance())["stage"] == "promoted"
        async with rig.serving():
            before = len(rig.primary.bodies)
            assert await rig.traffic(100) == 100
            assert 25 < len(rig.primary.bodies) - before < 75
            rig.candidate.script = lambda _: completion(calls=[("refund", '{"order": -1}')])
            await rig.traffic(80)
            standing = await rig.advance()
            assert (standing["stage"], standing["held"]) == ("shadowing", True)
            rig.candidate.script = refund
            assert await rig.traffic(100) == 0
            assert (await rig.advance())["stage"] == "shadowing"

    asyncio.run(story())
    assert [stage["stage"] for stage in pitbird("rollout", "chat", "--json").json["history"]] == [
        "canary",
        "promoted",
        "shadowing",
    ]
    assert "--restart" in pitbird("rollout", "chat").out
    assert not any(
        "the-callers-own" in str(list(headers.items())) for headers in rig.primary.headers + rig.candidate.headers
    )
    assert not any(
        b"Refund" in path.read_bytes() or b'"order' in path.read_bytes() for path in Path(".pitbird").rglob("*.json*")
    )
    pitbird("check", status=0)


@pytest.mark.parametrize(
    "fault",
    [
        None,
        slow,
        lambda _: error(429),
        lambda _: completion(calls=[("refund", '{"order": ')]),
        lambda _: completion(calls=[("refund", "{}")]),
        lambda _: "",
        lambda _: {},
    ],
    ids=["dead", "slow", "429", "truncating", "against the schema", "empty", "not a completion"],
)
def test_callers_never_see_the_candidates_faults_and_they_count_against_it(endpoint, fault):
    rig = Rig(endpoint, "candidate_timeout = 0.05")
    rig.candidate.script = fault
    if fault is None:
        rig.candidate.close()

    async def story():
        async with rig.serving("promoted"):
            assert await rig.traffic(20) == 0
        return await rig.advance()

    standing = asyncio.run(story())
    assert (standing["stage"], standing["why"]) == ("shadowing", "In the recent window, incomplete is 20 of 20.")
    if fault is slow:
        assert len(rig.candidate.bodies) <= 4


def test_a_nonsense_count_does_not_keep_a_rollout_from_rolling_back(endpoint):
    rig = Rig(endpoint, "canary_share = 0.999")
    rig.candidate.script = lambda _: completion(calls=[("refund", '{"order": -1}')], usage=(1, 4_294_967_295))

    async def story():
        async with rig.serving("canary"):
            await rig.traffic(20)

    asyncio.run(story())
    (records,) = rig.rollout.folder.glob("records/*.jsonl")
    stored_before = '"checked":true,"output_tokens":4294967295,"input_tokens":1,"cost_usd":128849.0'
    records.write_text(records.read_text().replace('"checked":true', stored_before, 1))
    assert advance(rig.config, "chat").stage == "shadowing"


@pytest.mark.real
def test_records_load_whole_after_the_proxy_is_killed(endpoint, pitbird):
    rig, port = Rig(endpoint), free_port()
    with (
        start("proxy", "chat", "--port", port) as proxy,
        openai.OpenAI(base_url=f"http://127.0.0.1:{port}/v1", api_key="x") as client,
    ):
        proxy.stderr.readline()
        for n in range(30):
            client.chat.completions.create(
                model="chat", messages=[{"role": "user", "content": f"Refund {n}"}], tools=[TOOL]
            )
        (segment,) = until(lambda: list(rig.rollout.folder.glob("records/*")))
        until(lambda: segment.read_bytes().count(b"\n") == 31)
        proxy.kill()
        finish(proxy, status=-signal.SIGKILL)
    segment.write_bytes(segment.read_bytes() + b'[{"run_id": "torn')
    assert pitbird("rollout", "chat", "--json").json["verdict"]["evidence"]["requests"] == 30
    assert {number(body) for body in rig.candidate.bodies} == set(range(30))


@pytest.mark.parametrize("share", [0, 0.05, 1])
def test_no_state_loses_the_primary(endpoint, share):
    rollout = Rig(endpoint).rollout
    exported = yaml.safe_load(stage_config("chat", rollout.primary, rollout.candidate, share))
    assert exported["router_settings"]["fallbacks"] == [{"chat": ["chat-fallback"]}]
    assert exported["model_list"][-1]["litellm_params"]["model"] == "openai/old"
