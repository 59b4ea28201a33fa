"""What a run spends against its cap."""

import asyncio
import base64
import random

import pytest
from aiohttp.web import json_response

from pitbird.tasks_lib.jobs.drift import retest_of
from tests.endpoint import completion, echo, error, number
from tests.engine import carry_on, tried
from tests.helpers import numbered_cases, write_cases


@pytest.mark.parametrize(
    "thinking", [lambda n: 80_000, lambda n: 80_000 if n > 1 else 10, lambda n: random.Random(n).randrange(120_000)]
)
def test_reasoning_that_the_limit_does_not_bound_passes_the_cap_by_one_call_at_most(endpoint, thinking):
    bills, busy_at_first = [], []

    async def slow(body):
        nth = len(server.bodies)
        await asyncio.sleep(0.7 if nth == 2 else 0.01)
        if nth == 1:
            return error(500, headers={"Retry-After": "0"})
        busy_at_first.append(server.busy)
        bills.append((thinking(nth - 1) + 5) * 15e-6)
        details = {"completion_tokens_details": {"reasoning_tokens": thinking(nth - 1)}}
        return completion(echo(body), usage={"prompt_tokens": 0, "completion_tokens": 5} | details)

    server = endpoint(slow)
    assert ("skipped", "budget") in tried(numbered_cases(99), server.url, prices=("0/15",), concurrency=16).outcomes
    assert busy_at_first[0] == 1
    assert 7 < sum(bills) <= 10 + max(bills)


@pytest.mark.parametrize("first", [(0, 300), None])
def test_an_easy_or_uncounted_first_reply_does_not_vouch_for_the_limit(endpoint, first):
    async def slow(body):
        usage = first if len(server.bodies) == 1 else (0, 60_000)
        await asyncio.sleep(0.02)
        return completion(echo(body), usage=usage, reasoning_content="Let me see.")

    server = endpoint(slow)
    tried(numbered_cases(99), server.url, prices=("0/60",), concurrency=16)
    assert 7 < server.tokens[1] * 60e-6 <= 10 + 3.6


def test_a_night_and_its_retest_have_one_cap_however_often_they_are_resumed(endpoint):
    def flaky(body):
        return error(400) if number(body) < 3 and not mended else completion(echo(body), usage=(0, 100))

    server, mended = endpoint(flaky), False
    night = tried(numbered_cases(20, max_tokens=100), server.url, prices=("0/1000",), budget=4.0)
    carry_on(retest_of(night.run, {"m"}))
    assert server.tokens[1] == 4000
    mended = True
    carry_on(retest_of(night.resume().run, {"m"}))
    assert server.tokens[1] == 4000
    assert night.resume(4.35).outcomes == {("pass", None)}


def picture(size):
    url = f"data:image/png;base64,{base64.b64encode(random.Random(0).randbytes(size)).decode()}"
    return [{"type": "image_url", "image_url": {"url": url}}, {"type": "text", "text": "Say 1"}]


@pytest.mark.parametrize("at", ["a", "c50", "z"])
@pytest.mark.parametrize(
    ("large", "outcome"), [(picture(1_600_000), "pass"), ("word " * 400_000, "skipped")], ids=["image", "text"]
)
def test_one_large_case_does_not_end_the_run(endpoint, large, outcome, at):
    cases = [{"id": f"c{n:03}", "prompt": f"Say {n}", "expected": "1"} for n in range(30)]
    cases.append({"id": at, "messages": [{"role": "user", "content": large}], "expected": "1"})
    run = tried(write_cases(cases), endpoint(lambda _: "1").url, prices=("10/30",))
    assert {row.case_id: row.outcome for row in run.rows} == {case["id"]: "pass" for case in cases} | {at: outcome}


@pytest.mark.parametrize(
    "nonsense",
    [
        {"completion_tokens": 4_294_967_295},
        {"prompt_tokens": 2**63},
        {"total_tokens": 2**31},
        {"completion_tokens": -5},
        {"completion_tokens": "many"},
        {"cost": 1e9, "is_byok": False},
    ],
    ids=str,
)
def test_a_nonsense_count_is_an_unknown_cost_and_the_run_goes_on(endpoint, nonsense):
    odd = {"prompt_tokens": 10, "completion_tokens": 5} | nonsense
    server = endpoint(lambda body: json_response(completion(echo(body), usage=odd if number(body) == 1 else (10, 5))))
    run = tried(numbered_cases(9), server.url, prices=("10/30",))
    assert run.outcomes == {("pass", None)}
    assert [row.case_id for row in run.rows if row.cost_usd is None] == ["c1"]


def test_a_call_at_an_unknown_price_is_charged_by_its_tokens_and_not_by_its_whole_limit(endpoint):
    server = endpoint(lambda body: completion(echo(body)) | {"service_tier": "priority"})
    run = tried(numbered_cases(30), server.url, prices=("10/30",), budget=0.5)
    assert (run.outcomes, {row.cost_usd for row in run.rows}) == ({("pass", None)}, {None})


def test_one_reply_that_outgrows_the_budget_does_not_end_the_run(endpoint):
    def script(body):
        return echo(body) if number(body) else completion(None, "length", (9, body["max_tokens"]))

    run = tried(numbered_cases(30), endpoint(script).url, prices=("0/100",), concurrency=1)
    assert {name for name, (outcome, _) in run.by_case.items() if outcome != "pass"} == {"c0"}


def test_an_endpoint_that_bills_a_hidden_prompt_gets_larger_reservations(endpoint):
    async def padded(body):
        await asyncio.sleep(0.02)
        return completion(echo(body), usage=(5000, 5))

    server = endpoint(padded)
    run = tried(numbered_cases(100, max_tokens=10), server.url, prices=("1/1",), budget=0.1, concurrency=64)
    assert run.outcomes == {("pass", None), ("skipped", "budget")}
    assert 0.08 < sum(server.tokens) / 1e6 <= 0.1
