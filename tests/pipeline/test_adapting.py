"""Requests that are changed to suit an endpoint, and the output limit that grows to suit a model."""

import pytest
from aiohttp import web

from tests.endpoint import TOOL, completion, echo, error, number
from tests.engine import PASS, tried
from tests.helpers import arms, numbered_cases, write


def over_context(body):
    limit = body.get("max_tokens", 0)
    return limit + 20 > 4096 and f"The maximum context length is 4096 tokens, and you requested {limit} output tokens"


def over_allowance(body):
    asked = body["max_tokens"] + 20
    return asked > 3000 and error(413, f"Request too large for m on tokens per minute: Limit 3000, Requested {asked}")


def rejecting(field, words):
    return lambda body: field in body and words


def at_most(most, words):
    return lambda body: body.get("max_tokens", 0) > most and words


@pytest.mark.parametrize(
    ("complaint", "extra", "sent", "said"),
    [
        (over_context, "", {"max_tokens": None}, "left to the endpoint"),
        (over_allowance, "", {}, "against a rate limit"),
        (
            at_most(3000, "max_tokens=4096 cannot be greater than max_model_len=3000."),
            "",
            {"max_tokens": 3000},
            "lowered",
        ),
        (
            at_most(2048, "maxOutputTokens is 4096, and the range ends at 2049 (exclusive)"),
            "",
            {"max_tokens": 2048},
            "lowered",
        ),
        (at_most(2048, "max_tokens is too large"), "", {"max_tokens": 2048}, "lowered"),
        (
            lambda b: b.get("top_p") != 1 and "top_p must be 1 when using greedy sampling.",
            "",
            {"top_p": 1},
            "top_p is 1",
        ),
        (
            rejecting("stop", "Unsupported parameter: 'stop'"),
            "extra_body = {stop = ['!']}",
            {"stop": None},
            "stop is left",
        ),
        (
            rejecting("presence_penalty", "m does not support presencePenalty"),
            "extra_body = {presence_penalty = 1}",
            {},
            "presence",
        ),
        (rejecting("temperature", "invalid temperature: only 1 is allowed"), "", {"temperature": None}, "temperature"),
        (
            rejecting("top_p", "`temperature` and `top_p` cannot both be given"),
            "extra_body = {top_p = 1}",
            {"temperature": 0},
            "top_p",
        ),
        (
            lambda body: body.get("reasoning_effort") != "none" and "For tools, set reasoning_effort to 'none'.",
            "",
            {"reasoning_effort": "none"},
            "reasoning is turned off",
        ),
    ],
)
def test_a_field_that_a_400_names_is_adapted_once_and_said(endpoint, complaint, extra, sent, said):
    def picky(body):
        found = complaint(body)
        return error(400, found) if isinstance(found, str) else found if isinstance(found, web.Response) else echo(body)

    server = endpoint(picky)
    write({"pitbird.toml": arms(server.url, "m", extra=extra)})
    run = tried(numbered_cases(10, tools=[TOOL]))
    assert (run.outcomes, len(server.bodies)) == (PASS, 11)
    assert {field: server.bodies[-1].get(field) for field in sent} == sent
    assert [said in note for note in run.adapted] == [True]


def test_a_stop_sequence_that_the_endpoint_rejects_is_applied_here(endpoint):
    server = endpoint(lambda body: error(400, "'stop' is not supported") if "stop" in body else f"{echo(body)}!more")
    write({"pitbird.toml": arms(server.url, "m", extra="extra_body = {stop = '!'}")})
    assert tried(numbered_cases(2)).outcomes == PASS


def test_a_change_that_does_not_help_is_not_kept_and_a_prompt_over_the_context_is_the_models(endpoint):
    too_long = (
        "This model's maximum context length is 9000 tokens, and you have 9999 in the messages, 4096 in the completion"
    )
    complaints = {1: "the image sets a colour temperature that is not supported", 2: too_long}
    server = endpoint(lambda body: error(400, complaints[number(body)]) if number(body) in complaints else echo(body))
    run = tried(numbered_cases(8), server.url, concurrency=1)
    assert (run.by_case["c1"], run.by_case["c2"]) == (("error", "bad_request"), ("hard_fail", "context_overflow"))
    assert run.adapted == []
    assert all({"temperature", "max_tokens"} <= body.keys() for body in server.bodies if number(body) > 2)


def reasoning_for(tokens, thought="Let me see."):
    def script(body):
        cut = body["max_tokens"] < tokens
        usage = (10, min(body["max_tokens"], tokens))
        return completion(None if cut else echo(body), "length" if cut else "stop", usage, reasoning_content=thought)

    return script


def test_pitbirds_own_limit_grows_once_for_the_arm(endpoint):
    server = endpoint(reasoning_for(10_000))
    run = tried(numbered_cases(20), server.url, prices=("1/1",))
    assert run.outcomes == PASS
    assert [body["max_tokens"] for body in server.bodies] == [4096, 8192] + [16_384] * 20
    assert sum(row.cost_usd for row in run.rows) == pytest.approx(sum(server.tokens) / 1e6)
    assert "raised" in run.adapted[0]


@pytest.mark.parametrize(
    ("script", "options", "outcome", "calls"),
    [
        (reasoning_for(5000), {"max_tokens": 4096}, ("hard_fail", "truncated"), 1),
        (reasoning_for(5000, "and again " * 99), {}, ("hard_fail", "looping"), 1),
        (lambda b: echo(b) if b["max_tokens"] > 5000 else completion("", "length", (9, 0)), {}, ("pass", None), 2),
        (reasoning_for(100_000), {}, ("error", "output_limit"), 5),
        (reasoning_for(5000), {"prices": ("0/1000",), "budget": 10.0}, ("skipped", "budget"), 1),
    ],
)
def test_the_limit_does_not_grow_past_the_users_a_loop_a_ceiling_or_the_budget(
    endpoint, script, options, outcome, calls
):
    server = endpoint(script)
    assert (tried(numbered_cases(1), server.url, **options).outcomes, len(server.bodies)) == ({outcome}, calls)


def test_effort_is_sent_or_refused(endpoint):
    server = endpoint(lambda body: error(400, "Unknown: reasoning_effort") if body["model"] == "plain" else echo(body))
    write({"pitbird.toml": arms(server.url, "thinks", "plain", extra='effort = "high"')})
    assert tried(numbered_cases(2), arms=("thinks",)).outcomes == PASS
    assert "rejects `effort`" in str(tried(numbered_cases(2), arms=("plain",)).fault)
    assert {body.get("reasoning_effort") for body in server.bodies} == {"high"}
