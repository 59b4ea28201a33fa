"""Endpoints that are down, busy or blocked: what is retried, and when an arm is given up."""

import asyncio
import time

import pytest
from aiohttp import web

from tests.endpoint import SOON, echo, error, number
from tests.engine import PASS, planned, tried
from tests.helpers import arms, free_port, numbered_cases, write


def page(status):
    return web.Response(status=status, text="<html>Blocked</html>", content_type="text/html")


@pytest.mark.parametrize("passing", [error(503, "Too many tokens, please wait", SOON), error(402, headers=SOON)])
def test_a_passing_fault_is_retried(endpoint, passing):
    server = endpoint(lambda body: passing if len(server.bodies) == 2 else echo(body))
    assert tried(numbered_cases(3), server.url).outcomes == PASS


@pytest.mark.parametrize("blocked", [1, 30])
def test_a_firewall_costs_only_the_prompts_that_it_blocks_on_every_resume(endpoint, blocked):
    cases = numbered_cases(100)
    first = int(next(iter(planned(cases, "http://127.0.0.1:1").cases))[1:])
    bad = {(first + 3 * n) % 100 for n in range(blocked)}
    server = endpoint(lambda body: page(403) if number(body) in bad else echo(body))
    run = tried(cases, server.url)
    for done in (run, run.resume(), run.resume()):
        assert done.fault is None
        assert done.by_case == {f"c{n}": ("error", "forbidden") if n in bad else ("pass", None) for n in range(100)}


@pytest.mark.parametrize(
    ("refusal", "words"),
    [
        (lambda: error(404, code="model_not_found"), "Check the model's id"),
        (lambda: error(400, "Incorrect API key provided"), "--key-env"),
        (lambda: error(429, headers={"Retry-After": "86400"}), "a wait of 24.0 hours"),
        (lambda: error(400, "wording that nobody has seen yet"), "wording that nobody"),
        (lambda: page(403), "Blocked"),
    ],
)
def test_a_candidate_that_cannot_start_costs_no_call_of_the_baseline(endpoint, refusal, words):
    server = endpoint(lambda body: refusal() if body["model"] == "new" else echo(body))
    run = tried(numbered_cases(60), server.url, ["old", "new"])
    assert words in str(run.fault)
    assert (server.calls("old"), server.calls("new") <= 16) == (0, True)
    assert {row.reason for row in run.rows if row.arm == "old"} == {"not_started"}


def test_a_baseline_that_cannot_start_costs_one_call_of_each_candidate(endpoint):
    server = endpoint(lambda body: error(401) if body["model"] == "old" else echo(body))
    assert tried(numbered_cases(60), server.url, ["old", "a", "b"]).fault.place == "arm old"
    assert len(server.bodies) == 3


@pytest.mark.parametrize(("rule", "others", "passes"), [("compare", [], 0), ("compare", ["c"], 40), ("drift", [], 20)])
def test_an_outage_at_the_start_stops_the_rest_only_if_nothing_is_left_to_judge(endpoint, rule, others, passes):
    down = arms(f"http://127.0.0.1:{free_port()}/v1", "b", extra="retries = 0")
    suite = f'[suites.s]\ncases = "{numbered_cases(20)}"\nrule = "{rule}"'
    write({"pitbird.toml": arms(endpoint().url, "a", *others) + down + suite})
    run = tried("s")
    assert (run.fault, sum(row.outcome == "pass" for row in run.rows)) == (None, passes)


def test_an_endpoint_that_hangs_is_given_up_after_three_cases(endpoint):
    server = endpoint(lambda _: asyncio.sleep(9))
    write({"pitbird.toml": arms(server.url, "m", extra="timeout = 0.1")})
    assert ("skipped", "outage") in tried(numbered_cases(40)).outcomes
    assert len(server.bodies) <= 5


def test_a_server_whose_context_is_shared_gets_fewer_calls_at_once(endpoint):
    async def crowded(body):
        await asyncio.sleep(0.01)
        return error(500, "Context size has been exceeded.", SOON) if server.busy > 1 else echo(body)

    server = endpoint(crowded)
    write({"pitbird.toml": arms(server.url, "m", extra="retries = 0\nconcurrency = 16")})
    assert tried(numbered_cases(30)).outcomes == PASS


def test_retry_after_is_waited_for(endpoint):
    times = []

    def limited(body):
        times.append(time.monotonic())
        return echo(body) if len(times) > 1 else error(429, headers={"Retry-After": "1"})

    assert tried(numbered_cases(1), endpoint(limited).url).outcomes == PASS
    assert times[1] - times[0] >= 1
