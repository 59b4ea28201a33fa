"""Arms on Chat Completions, Responses and Messages, through the vendors' SDKs."""

import asyncio

import pytest
from aiohttp import web

from pitbird.tasks_lib.model import PitbirdError
from tests import apis
from tests.endpoint import TOOL, completion, echo, error, events, number, refund, trickle
from tests.engine import PASS, planned, tried
from tests.helpers import arms, numbered_cases, write, write_cases

APIS = ("chat", "responses", "messages")
USE_RESPONSES = (
    "Function tools with reasoning_effort are not supported for m in /v1/chat/completions. "
    "To use function tools, use /v1/responses or set reasoning_effort to 'none'."
)


def on(server, suite, extra="", url=None):
    write({"pitbird.toml": arms(url or server.url, "m", extra=extra)})
    return tried(suite)


def tool_cases(count=3):
    return write_cases(
        {"prompt": f"Refund {n}", "tools": [TOOL], "tool_call": {"name": "refund", "arguments": {"order": n}}}
        for n in range(count)
    )


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize("streams", [True, False])
def test_any_case_runs_on_any_api_streamed_or_not(endpoint, monkeypatch, api, streams):
    for name in ("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"):
        monkeypatch.setenv(name, "for-another-host")
    monkeypatch.setenv("ANTHROPIC_CUSTOM_HEADERS", "x-secret: for-another-host")
    monkeypatch.setenv("OWN", "the-arms-own")
    answers = [completion("0", reasoning_content="hm"), completion(calls=[("refund", '{"order": 1}')]), '{"a": 2}']
    server = endpoint(lambda body: answers[number(body)])
    server.streams = streams
    picture = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
    cases = [
        {"messages": [{"role": "user", "content": [{"type": "text", "text": "Say 0"}, picture]}], "expected": "0"},
        {"system": "Act.", "prompt": "Refund 1", "tools": [TOOL], "tool_call": "refund"},
        {"prompt": "Give 2", "response_format": {"type": "object", "required": ["a"]}},
    ]
    run = on(server, write_cases(cases), f'api = "{api}"\napi_key_env = "OWN"\nprice = {{input = 1, output = 2}}')
    assert run.outcomes == PASS
    assert {(row.input_tokens, row.output_tokens, row.cost_usd) for row in run.rows} == {(10, 5, 2e-5)}
    assert {row.first_token_seconds is not None for row in run.rows} == {streams}
    assert {row.reasoning for row in run.rows} == {"hm", None}
    assert run.rows[0].cli_version.startswith("anthropic" if api == "messages" else "openai")
    assert {
        (path.rpartition("/")[2][:4], body["stream"]) for path, body in zip(server.paths, server.bodies, strict=True)
    } == {("comp" if api == "chat" else api[:4], True)}
    assert "another-host" not in str([dict(headers) for headers in server.headers])
    assert server.headers[0].get("x-api-key") == ("the-arms-own" if api == "messages" else None)


@pytest.mark.parametrize(
    "refusal",
    [
        lambda: error(400, USE_RESPONSES, param="reasoning_effort"),
        lambda: error(404, "This model is only supported in v1/responses and not in v1/chat/completions."),
    ],
)
def test_an_arm_moves_to_responses_when_it_must(endpoint, refusal):
    server = endpoint(lambda body: refusal() if "messages" in body else refund(body))
    run = on(server, tool_cases(), 'effort = "high"')
    assert (run.outcomes, server.paths) == (PASS, ["/v1/chat/completions", *["/v1/responses"] * 3])
    assert (server.bodies[-1]["reasoning"], server.bodies[-1]["store"]) == ({"effort": "high"}, False)
    assert "Responses" in run.adapted[0]


def test_behind_a_gateway_with_no_responses_reasoning_is_turned_off(endpoint):
    def script(body):
        return (
            error(404) if "input" in body else refund(body) if "reasoning_effort" in body else error(400, USE_RESPONSES)
        )

    run = on(server := endpoint(script), tool_cases())
    assert (run.outcomes, server.paths.count("/v1/responses")) == (PASS, 1)


@pytest.mark.parametrize(
    ("suffix", "extra", "path", "header"),
    [
        (
            "/openai/deployments/d/chat/completions?api-version=1",
            "",
            "/openai/deployments/d/chat/completions?api-version=1",
            "api-key",
        ),
        (
            "/openai/deployments/d",
            'query = {api-version = "1"}\napi = "responses"',
            "/openai/responses?api-version=1",
            "api-key",
        ),
        ("/v1/messages", "", "/v1/messages", "x-api-key"),
        ("", 'api = "messages"', "/v1/messages", "x-api-key"),
    ],
)
def test_urls_as_consoles_show_them(endpoint, monkeypatch, suffix, extra, path, header):
    monkeypatch.setenv("OWN", "the-arms-own")
    server = endpoint()
    assert (
        on(server, numbered_cases(1), f'{extra}\napi_key_env = "OWN"', server.url.removesuffix("/v1") + suffix).outcomes
        == PASS
    )
    assert (server.paths, server.headers[0][header]) == ([path], "the-arms-own")


@pytest.mark.parametrize(
    "extra", ['query = {key = "a"}', 'query = {subscription-key = "a"}', "extra_body = {max_output_tokens = 1}"]
)
def test_a_key_in_the_query_and_a_limit_in_the_body_are_refused(extra):
    write({"pitbird.toml": arms("http://127.0.0.1:9/v1", "m", extra=extra)})
    with pytest.raises(PitbirdError, match=r"would be stored|the budget depends"):
        planned(numbered_cases(1))


@pytest.mark.parametrize(
    ("field", "refusal"),
    [
        ("stream", lambda: error(400, "Your organization must be verified to stream this model.", param="stream")),
        ("stream", lambda: error(500, "Cannot use tools with stream")),
        (
            "stream_options",
            lambda: web.json_response({"detail": [{"loc": ["body", "stream_options"], "msg": "Extra"}]}, status=422),
        ),
    ],
)
def test_an_endpoint_that_cannot_stream_is_asked_once(endpoint, field, refusal):
    server = endpoint(lambda body: refusal() if field in body else echo(body))
    assert on(server, numbered_cases(3)).outcomes == PASS
    assert sum(field in body for body in server.bodies) == 1


def test_streams_with_no_usage_give_way_to_calls_that_say_what_they_cost(endpoint):
    server = endpoint(lambda body: completion(echo(body), usage=None if body.get("stream") else (10, 5)))
    run = on(server, numbered_cases(4), "concurrency = 1")
    assert [row.input_tokens for row in run.rows] == [None, 10, 10, 10]
    assert "no usage" in run.adapted[0]


@pytest.mark.parametrize("api", APIS)
def test_a_gateway_that_cuts_idle_calls_cuts_none_and_a_broken_stream_is_tried_again(endpoint, api):
    async def script(body, request):
        async def pause(at):
            await asyncio.sleep(0.2 if at == len(items) - 1 else 0)
            return not body.get("stream") or (len(server.bodies) == 1 and at == len(items) - 4)

        items = apis.streamed(request.path, completion("00000"), body)
        return await trickle(request, items, pause)

    server = endpoint(script)
    (row,) = on(server, numbered_cases(1, expected="00000"), f'api = "{api}"').rows
    assert (row.outcome, row.attempts) == ("pass", 2)
    assert row.first_token_seconds + 0.1 < row.seconds


@pytest.mark.parametrize(
    ("api", "last", "grade"),
    [
        ("messages", {"type": "error", "error": {"type": "overloaded_error"}}, ("error", "server_error")),
        (
            "responses",
            {"type": "error", "code": "context_length_exceeded", "message": "long"},
            ("hard_fail", "context_overflow"),
        ),
        (
            "responses",
            {"type": "response.failed", "response": {"error": {"code": "server_error"}}},
            ("error", "server_error"),
        ),
        ("chat", {"error": {"code": 429, "message": "slow down"}}, ("error", "rate_limited")),
    ],
)
def test_an_error_inside_a_stream_has_its_own_cause(endpoint, api, last, grade):
    server = endpoint(lambda body, request: events([*apis.streamed(request.path, completion("0"), body)[:-3], last]))
    assert on(server, numbered_cases(1), f'api = "{api}"\nretries = 0').outcomes == {grade}


def test_messages_keeps_the_limit_that_it_requires(endpoint):
    words = "input length and `max_tokens` exceed context limit: 199000 + 4096 > 200000"
    server = endpoint(lambda body: echo(body) if body["max_tokens"] == 1000 else error(400, words))
    assert on(server, numbered_cases(1), 'api = "messages"').outcomes == PASS


@pytest.mark.parametrize(
    ("own", "accepts", "words"),
    [
        (
            {},
            lambda turn: "extra_content" in turn["tool_calls"][0],
            "Function call is missing a thought_signature in functionCall parts.",
        ),
        (
            {},
            lambda turn: turn.get("reasoning_content"),
            "The `reasoning_content` in the thinking mode must be passed back to the API.",
        ),
        (
            {"reasoning_content": "hm"},
            lambda turn: "reasoning_content" not in turn,
            "property 'reasoning_content' is unsupported",
        ),
    ],
)
def test_another_models_tool_calls_are_replayed_as_each_vendor_wants_them(endpoint, own, accepts, words):
    server = endpoint(lambda body: echo(body) if accepts(body["messages"][1]) else error(400, words))
    earlier = completion(calls=[("refund", "{}")], **own)["choices"][0]["message"]
    turns = [[{"role": "user", "content": "Go"}, earlier, {"role": "tool", "content": f"Say {n}"}] for n in range(3)]
    run = on(server, write_cases({"messages": messages, "expected": str(n)} for n, messages in enumerate(turns)))
    assert (run.outcomes, len(server.bodies)) == (PASS, 4)
