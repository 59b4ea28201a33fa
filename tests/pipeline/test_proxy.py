"""The proxy, with the real openai SDK as its caller."""

import asyncio
import errno
from datetime import timedelta
from pathlib import Path

import httpx2
import pytest
from aiohttp import web

from pitbird.proxy.daily_budget import DailyBudget
from pitbird.tasks_lib.model import Attempt, Estimate, Reservation
from pitbird.tasks_lib.rollout.stages import Rollout
from tests.endpoint import completion, refund
from tests.helpers import SECRET, write
from tests.rig import Rig, slow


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
            assert rig.mirror.counts["dropped_budget"] > 20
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
            assert rig.mirror.counts["dropped_queue_full"] > 10

    asyncio.run(backed_up())


def test_two_proxies_share_one_daily_budget(endpoint):
    rig = Rig(endpoint, "daily_budget_tokens = 9000")
    first, second = (DailyBudget(rig.rollout, lambda: rig.now) for _ in range(2))
    call = Estimate(*[Reservation(0, 4000)] * 3)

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


def test_a_copy_gets_the_room_that_its_reasoning_needs(endpoint):
    rig = Rig(endpoint, "[faults]\ntruncation = 0\nburst = 0")
    rig.candidate.script = lambda b: (
        refund(b) if b["max_tokens"] > 5000 else completion(None, "length", (9, b["max_tokens"]))
    )

    async def story():
        async with rig.serving():
            await rig.traffic(5)
            assert +rig.mirror.counts == {"pass": 5}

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
