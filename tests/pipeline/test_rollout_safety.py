"""A rollout that cannot go blind, go back to a dead model, misread its state or move on unjudged traffic."""

import asyncio
import json
import random
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from pitbird.proxy.daily_budget import DailyBudget
from pitbird.tasks_lib.arms.wire.chat import request_case
from pitbird.tasks_lib.model import Reply
from pitbird.tasks_lib.rollout.prose import draw_sample, save_marks
from pitbird.tasks_lib.rollout.records import Recorder
from pitbird.tasks_lib.rollout.volume import Volume
from tests.comparing import judged
from tests.endpoint import TOOL, completion, echo, error, number, refund
from tests.engine import tried
from tests.helpers import write, write_cases
from tests.rig import Rig

NO_FAULTS = "[faults]\ntruncation = 0\nburst = 0"


def edit(old, new):
    write({"pitbird.toml": Path("pitbird.toml").read_text().replace(old, new)})


def shadowed(rows):
    return judged(tried(write_cases(rows), client="guarded", primary_once=True))


def test_a_candidate_that_answers_json_in_prose_is_rejected_and_an_equal_one_promoted(endpoint, pitbird, sql):
    rig, wanted = (
        Rig(endpoint),
        {"response_format": {"type": "json_schema", "json_schema": {"schema": {"type": "object"}}}},
    )
    rows = [
        {"messages": [{"role": "user", "content": f"Do {n}"}]} | (wanted if n % 2 else {"tools": [TOOL]})
        for n in range(100)
    ]
    rig.primary.script = rig.candidate.script = lambda body: (
        refund(body) if "tools" in body else json.dumps({"n": echo(body)})
    )
    assert shadowed(rows).verdict.result == "promote"
    rig.candidate.script = lambda body: refund(body) if "tools" in body else "Here you go."
    verdict = shadowed(rows).verdict
    assert (verdict.result, "ignored_format" in verdict.reasons[1]) == ("reject", True)
    pitbird("keep", sql("SELECT case_id FROM failures WHERE prompt = 'Do 1'")[0]["case_id"])
    assert json.loads(Path("cases/regressions/cases.jsonl").read_text())["fields"] == {"n": "1"}


def test_a_shadow_run_is_judged_by_the_rollouts_limits_and_its_prose_by_review(endpoint, pitbird):
    rig = Rig(endpoint, NO_FAULTS)
    rig.primary.script = lambda body: refund(body) if "tools" in body else "Hello"
    rig.candidate.script = lambda body: refund(body) if "tools" in body else "Hi"
    verdict = shadowed({"prompt": f"Do {n}", "tools": [TOOL] * (n % 2)} for n in range(100)).verdict
    assert (verdict.result, verdict.reasons[0][:34]) == ("hold", "50% of the requests are not judged")
    assert pitbird("rollout", "chat", "--json").json["due"] == "shadowing"
    assert "new" not in pitbird("review", typed="s\n" * 50).out.partition("of 50")[2][:200]
    assert pitbird("rollout", "chat", "--json").json["due"] == "canary"
    edit(
        'candidate = "new"',
        'candidate = "new"\ngate = {disagreement = 0.01, silent_fallback = 0.05, incomplete = 0.05}',
    )
    assert pitbird("rollout", "chat", "--advance", "--json").json["stage"] == "shadowing"


def test_live_prose_holds_a_rollout_until_it_is_reviewed(endpoint, pitbird):
    rig = Rig(endpoint, f"keep_bodies_days = 1\n{NO_FAULTS}")
    rig.primary.script, rig.candidate.script = lambda _: "Hello", lambda body: "Hi" if number(body) % 2 else "Hello"

    async def story():
        async with rig.serving():
            await rig.say(80)

    asyncio.run(story())
    held = pitbird("rollout", "chat", "--advance", "--json").json
    assert (held["stage"], held["verdict"]["evidence"]["unjudged"]) == ("shadowing", 0.5)
    assert "pitbird review chat" in held["verdict"]["reasons"][1]
    pitbird("review", "chat", typed="s\n" * 10, status=3)
    assert "30 of 30" in pitbird("review", "chat", typed="s\n" * 30).out
    assert pitbird("rollout", "chat", "--advance", "--json").json["stage"] == "canary"


def test_a_review_that_decides_nothing_is_extended(endpoint):
    rollout = Rig(endpoint).rollout
    for n in range(250):
        case = request_case({"messages": [{"role": "user", "content": str(n)}]})
        Recorder(rollout).keep_body(case, Reply("a"), datetime.now(UTC), Reply("b"))
    sample, _ = draw_sample(rollout)
    for worse, size in ((0, 100), (6, 200)):
        save_marks(rollout, {key: "worse" if at < worse else "same" for at, key in enumerate(sample)})
        assert len(draw_sample(rollout)[0]) == size


@pytest.mark.parametrize("requests", [3_000, 100_000])
def test_the_budget_lasts_the_day(endpoint, requests):
    rig, dice, hours = Rig(endpoint, "daily_budget_tokens = 1000"), random.Random(0), [0] * 24
    budget, midnight = DailyBudget(rig.rollout, lambda: rig.now), datetime(2027, 1, 1, tzinfo=UTC)
    for n in range(requests):
        rig.now = midnight + timedelta(n / requests)
        if dice.random() < budget.share_to_compare():
            budget.today().spent.tokens["new"] += 1
            hours[rig.now.hour] += 1
    assert min(hours) >= 12
    assert 700 < sum(hours) <= 1000


def test_a_spell_with_no_comparison_is_an_alarm_until_there_is_one():
    volume, start = Volume(), datetime.now(UTC)
    for minutes, blind in ((0, False), (59, False), (61, True)):
        later = Volume()
        later.count(at := start + timedelta(minutes=minutes))
        [later.count_missed(at, "budget") for _ in range(3)]
        volume.add(later)
        assert volume.is_blind is blind
    volume.add(Volume(compared=1))
    assert not volume.is_blind


def test_wrong_replies_after_the_budget_is_spent_are_an_alarm(endpoint):
    rig = Rig(endpoint, "promoted_sample = 1")

    async def story():
        async with rig.serving("promoted"):
            await rig.traffic(80)
            assert (await rig.advance())["verdict"]["result"] == "promote"
            rig.mirror.budget.today().spent.tokens["old"] += 2_000_000
            rig.candidate.script = lambda _: completion(calls=[("refund", '{"order": -1}')])
            await rig.traffic(50)
            return await rig.advance()

    standing = asyncio.run(story())
    assert (standing["alarm"], standing["verdict"]["result"]) == ("Blind", "hold")
    assert "daily_budget_usd" in standing["next"]


@pytest.mark.parametrize("fault", [lambda: completion(calls=[("refund", "{")]), lambda: error(500)])
def test_failures_are_no_larger_a_share_of_the_sample_than_of_the_traffic(endpoint, monkeypatch, fault):
    monkeypatch.setattr("pitbird.proxy.mirror.random", random.Random(1))
    rig = Rig(endpoint, "promoted_sample = 0.05")
    rig.candidate.script = lambda body: refund(body) if number(body) % 30 else fault()

    async def story():
        async with rig.serving("promoted"):
            await rig.traffic(300)
            return await rig.advance()

    standing = asyncio.run(story())
    disagreement, incomplete = standing["verdict"]["evidence"]["criteria"]
    assert (standing["stage"], incomplete["events"], incomplete["requests"]) == ("promoted", 10, 300)
    assert disagreement["events"] <= 2 < 8 <= disagreement["requests"]


def test_it_never_goes_back_to_a_retired_primary(endpoint, pitbird):
    rig = Rig(endpoint)
    rig.primary.script = lambda _: error(404, "The model does not exist", code="model_not_found")
    rig.candidate.script = lambda _: completion("Once upon", "length")

    async def story():
        async with rig.serving("promoted"):
            assert await rig.say(30, max_tokens=5) == ["Once upon"] * 30
            assert await rig.say(30, max_tokens=5, response_format={"type": "json_object"}) == ["Once upon"] * 30
            standing = await rig.advance()
            assert (standing["stage"], standing["alarm"]) == ("promoted", "Both failing")
            await asyncio.to_thread(pitbird, "rollout", "chat", "--finish")
            edit('model = "new"', 'model = "newer"')
            await asyncio.sleep(0.7)
            rig.primary.bodies.clear()
            await rig.say(5, n=2)
            assert (rig.primary.bodies, rig.candidate.bodies[-1]["model"]) == ([], "newer")

    asyncio.run(story())
    assert "old" not in pitbird("rollout", "chat", "--litellm").out


@pytest.mark.parametrize("harm", [lambda text: text[:-1], lambda _: "", lambda _: "[]", lambda _: None])
def test_damaged_stages_are_an_error_and_are_kept(endpoint, pitbird, harm):
    rig = Rig(endpoint)
    assert "still shadowing" in pitbird("rollout", "chat", "--finish", status=2).err
    moved = pitbird("rollout", "chat", "--to", "promoted", "--json").json
    assert (moved["stage"], moved["history"][0]["by_hand"]) == ("promoted", True)
    pitbird("rollout", "chat", "--back")
    write({"stages.json": (left := harm((rig.rollout.folder / "stages.json").read_text()))}, rig.rollout.folder)
    assert "stages.json" in pitbird("rollout", "chat", "--advance", status=2).err

    async def story():
        async with rig.serving():
            return await rig.ask()

    assert asyncio.run(story()) == "primary"
    pitbird("rollout", "chat", "--back")
    assert [path.read_text() for path in rig.rollout.folder.glob("damaged-*")] == [left] * (left is not None)
    assert rig.rollout.current().rolled_back


def test_a_damaged_record_of_spending_gives_no_new_budget(endpoint):
    rig = Rig(endpoint)
    write({"spent.json": '{"20'}, rig.rollout.folder)
    assert DailyBudget(rig.rollout, lambda: rig.now).today().spent.tokens["new"] == 2_000_000


@pytest.mark.parametrize("key", ["", '\napi_key_env = "NOT_SET_HERE"'])
def test_a_candidate_that_is_edited_while_the_proxy_runs_stops_serving(endpoint, pitbird, key):
    rig = Rig(endpoint)

    async def story():
        async with rig.serving("promoted"):
            assert await rig.traffic(2) == 2
            edit('model = "new"', f'model = "newer"{key}')
            await asyncio.sleep(0.6)
            rig.candidate.bodies.clear()
            assert await rig.traffic(4) == 0

    asyncio.run(story())
    assert {body["model"] for body in rig.candidate.bodies} == (set() if key else {"newer"})
    assert ("lacks an arm's key" in pitbird("rollout", "chat").out) == bool(key)


def test_the_saving_is_that_of_the_traffic_seen(endpoint, pitbird):
    rig = Rig(endpoint, NO_FAULTS)
    for name, price in (("old", 3000), ("new", 1000)):
        edit(f'model = "{name}"', f'model = "{name}"\nprice = {{input = {price}, output = 0}}')
    edit("[rollouts.chat]", "[rollouts.chat]\ndaily_budget_usd = 1000")

    async def story():
        async with rig.serving():
            await asyncio.sleep(0.1)
            await rig.traffic(5)
            rig.now += timedelta(1)
            await rig.traffic(5)

    asyncio.run(story())
    assert "300 requests a month, the candidate saves about $6.00 a month" in pitbird("rollout", "chat").out
