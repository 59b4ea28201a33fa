"""The proxy, with the real openai SDK as its caller."""

import asyncio
import errno
import json
import os
import signal
import time
from contextlib import asynccontextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path

import httpx2
import openai
import pytest
import yaml
from aiohttp import web
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from pitbird.flows import deployments
from pitbird.proxy.daily_budget import DailyBudget
from pitbird.proxy.server import running
from pitbird.tasks_lib.arms.arm import Estimate, Hold
from pitbird.tasks_lib.config import load_config
from pitbird.tasks_lib.records import Attempt, Verdict
from pitbird.tasks_lib.report.litellm import stage_config
from pitbird.tasks_lib.traffic.stages import NEVER, Rollout, Stage, next_stage
from pitbird.warehouse.rollouts import advance
from tests.endpoint import TOOL, completion, error, number, refund
from tests.helpers import SECRET, arms, finish, free_port, start, until, write, write_cases


class Rig:
    def __init__(self, endpoint, settings=""):
        self.primary, self.candidate, self.now, self.asked = endpoint(refund), endpoint(refund), datetime.now(UTC), 0
        rollout = f'[rollouts.chat]\nprimary = "old"\ncandidate = "new"\n{settings}\n'
        limits = "[gate]\ndisagreement = 0.1\nsilent_fallback = 0.05\nincomplete = 0.05\n"
        write({"pitbird.toml": arms(self.primary.url, "old") + arms(self.candidate.url, "new") + rollout + limits})
        self.config = load_config(Path.cwd())
        self.rollout = Rollout(self.config, "chat")

    @asynccontextmanager
    async def serving(self, stage=None):
        if stage:
            self.rollout.move(stage, "for the test", self.now)
        async with running(self.rollout, "127.0.0.1", 0, lambda: self.now) as (self.proxy, port):
            self.url = f"http://127.0.0.1:{port}"
            async with openai.AsyncOpenAI(
                base_url=f"{self.url}/v1", api_key="the-callers-own", max_retries=0
            ) as self.client:
                yield

    async def ask(self, stream=False, text="Refund", before=()):
        """Who served it. The tool call must be whole and right, whoever did."""
        self.asked += 1
        order = self.asked
        messages = [*before, {"role": "user", "content": f"{text} {order}"}]
        raw = await self.client.chat.completions.with_raw_response.create(
            model="chat", messages=messages, tools=[TOOL], stream=stream
        )
        if stream:
            arguments = "".join(
                [
                    call.function.arguments
                    async for chunk in raw.parse()
                    for call in chunk.choices[0].delta.tool_calls or ()
                ]
            )
        else:
            arguments = raw.parse().choices[0].message.tool_calls[0].function.arguments
        self.orders = (json.loads(arguments)["order"], order)
        assert self.orders[0] in (order, -1)
        return raw.headers["x-pitbird-served-by"]

    async def traffic(self, count):
        served = [await self.ask(stream=bool(n % 2)) for n in range(count)]
        await self.proxy.mirror.queue.join()
        return served.count("candidate")

    async def advance(self, days=0):
        self.now += timedelta(days, seconds=1)
        standing = await asyncio.to_thread(advance, self.config, "chat", self.now)
        await asyncio.sleep(0.4)
        return standing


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


async def slow(body):
    await asyncio.sleep(5)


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


@pytest.mark.parametrize("stage", ["shadowing", "canary", "promoted"])
def test_a_secret_goes_to_the_primary_alone(endpoint, stage):
    rig = Rig(endpoint, "canary_share = 0.99\nkeep_bodies_days = 1")

    async def story():
        async with rig.serving(stage):
            assert await rig.ask(text=f"My token is {SECRET}. Refund") == "primary"
            await rig.traffic(3)

    asyncio.run(story())
    assert rig.candidate.bodies
    assert SECRET not in str(rig.candidate.bodies) + "".join(
        path.read_text() for path in Path(".pitbird").rglob("*.jsonl")
    )


def test_a_conversation_stays_on_one_side_and_back_takes_effect_at_once(endpoint, pitbird):
    rig = Rig(endpoint, "canary_share = 0.5")

    async def story():
        async with rig.serving("canary"):
            sides = [
                {await rig.ask(before=[{"role": "user", "content": f"Hello {n}"}] * turn) for turn in (1, 2, 3)}
                for n in range(20)
            ]
            assert {len(side) for side in sides} == {1}
            assert set.union(*sides) == {"primary", "candidate"}
            write({"pitbird.toml": "[broken in the rush"})
            pitbird("rollout", "chat", "--back")
            await asyncio.sleep(1)
            assert await rig.traffic(20) == 0

    asyncio.run(story())


def test_the_mirror_is_bounded_by_its_queue_and_its_daily_budget(endpoint):
    rig = Rig(endpoint, "queue = 2\ndaily_budget_tokens = 5200")

    async def story():
        async with rig.serving():
            await rig.traffic(60)
            assert rig.proxy.mirror.counts["dropped_budget"] > 20
        calls = len(rig.candidate.bodies)
        async with rig.serving():
            await rig.traffic(5)
            assert len(rig.candidate.bodies) == calls
            rig.now += timedelta(1)
            await rig.traffic(5)
            assert len(rig.candidate.bodies) > calls

    asyncio.run(story())
    rig = Rig(endpoint, "queue = 2")
    rig.candidate.script = slow

    async def backed_up():
        async with rig.serving():
            assert [await rig.ask() for _ in range(30)] == ["primary"] * 30
            assert rig.proxy.mirror.counts["dropped_queue_full"] > 10

    asyncio.run(backed_up())


def test_two_proxies_share_one_daily_budget(endpoint):
    rig = Rig(endpoint, "daily_budget_tokens = 9000")
    first, second = (DailyBudget(rig.rollout, lambda: rig.now) for _ in range(2))
    call = Estimate(*[Hold(0, 4000)] * 3)

    def spends(budget):
        reservation = budget.today().try_reserve("new", call)
        if reservation:
            budget.today().settle(reservation, Attempt())
        for one in (first, second, first):
            asyncio.run(one.sync())
        return bool(reservation)

    assert [spends(budget) for budget in (first, second, first, second)] == [True, True, False, False]
    for days, fresh in ((1, True), (-1, False)):
        rig.now += timedelta(days)
        assert spends(first) is fresh


def test_a_read_that_fails_leaves_the_stage_alone(endpoint, monkeypatch):
    rig, failures = Rig(endpoint), []

    def out_of_files(path):
        failures.append(path)
        raise OSError(errno.EMFILE, "Too many open files")

    async def story():
        async with rig.serving("promoted"):
            with monkeypatch.context() as patched:
                patched.setattr(Path, "read_bytes", out_of_files)
                while len(failures) < 2:
                    await asyncio.sleep(0.05)
                assert await rig.ask() == "candidate"

    asyncio.run(story())


def test_a_nonsense_count_does_not_keep_a_rollout_from_rolling_back(endpoint):
    rig = Rig(endpoint)
    rig.candidate.script = lambda _: completion(calls=[("refund", '{"order": -1}')], usage=(1, 4_294_967_295))

    async def story():
        async with rig.serving("canary"):
            rig.proxy.settings = replace(rig.proxy.settings, canary_share=1)
            await rig.traffic(20)

    asyncio.run(story())
    (records,) = rig.rollout.folder.glob("records/*.jsonl")
    stored_before = '"checked":true,"output_tokens":4294967295,"input_tokens":1,"cost_usd":128849.0'
    records.write_text(records.read_text().replace('"checked":true', stored_before, 1))
    assert advance(rig.config, "chat")["stage"] == "shadowing"


def test_a_copy_gets_the_room_that_its_reasoning_needs(endpoint):
    rig = Rig(endpoint, "[faults]\ntruncation = 0\nburst = 0")
    rig.candidate.script = lambda b: (
        refund(b) if b["max_tokens"] > 5000 else completion(None, "length", (9, b["max_tokens"]))
    )

    async def story():
        async with rig.serving():
            await rig.traffic(5)
            assert +rig.proxy.mirror.counts == {"pass": 5}

    asyncio.run(story())


@pytest.mark.parametrize("stream", [False, True])
def test_a_key_that_the_primary_echoes_does_not_reach_the_caller(endpoint, monkeypatch, stream):
    rig, key = Rig(endpoint), "marker-key-of-the-primary"
    monkeypatch.setenv("MODEL_API_KEY", key)
    monkeypatch.setenv("MODEL_BASE_URL", rig.primary.url)
    rig.rollout = Rollout(rig.config, "chat")
    kind = "text/event-stream" if stream else "application/json"
    rig.primary.script = lambda _: web.Response(text=f"bad {key}", content_type=kind, headers={"X-Request-ID": key})

    async def story():
        async with rig.serving(), httpx2.AsyncClient() as client:
            return await client.post(f"{rig.url}/v1/chat/completions", json={"messages": []})

    response = asyncio.run(story())
    assert (response.text, key in str(response.headers)) == ("bad [key]", False)


def test_guards(endpoint, pitbird, monkeypatch):
    rig = Rig(endpoint, "max_body_mb = 1")
    assert "PITBIRD_PROXY_TOKEN" in pitbird("proxy", "chat", "--host", "0.0.0.0", status=2).err
    body = {"messages": [{"role": "user", "content": "Refund 1"}]}

    async def statuses(*requests):
        async with rig.serving(), httpx2.AsyncClient(base_url=rig.url) as client:
            assert (await client.get("/health")).json()["status"] == "ok"
            return [(await client.post(path, **options)).status_code for path, options in requests]

    chat = "/v1/chat/completions"
    refused = (
        (chat, {"content": bytes(2 << 20)}),
        (chat, {"json": body, "headers": {"Origin": "http://page.invalid"}}),
        ("/v1/files", {}),
    )
    assert asyncio.run(statuses((chat, {"json": body}), *refused)) == [200, 413, 401, 404]
    monkeypatch.setenv("PITBIRD_PROXY_TOKEN", "opens")
    assert asyncio.run(
        statuses((chat, {"json": body}), (chat, {"json": body, "headers": {"Authorization": "Bearer opens"}}))
    ) == [401, 200]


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


@given(
    st.sampled_from(["shadowing", "canary", "promoted"]),
    st.sampled_from(["promote", "hold", "reject"]),
    st.booleans(),
    st.booleans(),
    st.integers(0, 14),
)
def test_stages_move_one_step_at_a_time_or_back_to_the_primary(stage, result, trouble, shadowed, days):
    verdict = Verdict("new", "gate", result, ("why",), {"requests": 1})
    due, _ = next_stage(
        Stage(stage, NEVER, "", ""),
        verdict,
        "trouble" if trouble else None,
        "run" if shadowed else None,
        timedelta(days),
        7,
    )
    if result == "reject" or trouble:
        assert due == "shadowing"
    assert due != "promoted" or stage == "promoted" or (stage, result, days >= 7) == ("canary", "promote", True)


@pytest.mark.parametrize("share", [0, 0.05, 1])
def test_no_state_loses_the_primary(endpoint, share):
    rollout = Rig(endpoint).rollout
    exported = yaml.safe_load(stage_config("chat", rollout.primary, rollout.candidate, share))
    assert exported["router_settings"]["fallbacks"] == [{"chat": ["chat-fallback"]}]
    assert exported["model_list"][-1]["litellm_params"]["model"] == "openai/old"
    write({"stages.json": '[{"stage": "promo'}, rollout.folder)
    assert rollout.current().stage == "shadowing"
