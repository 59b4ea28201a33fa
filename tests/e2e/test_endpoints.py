"""Each way that a real endpoint answers, through the real SDK to the stored rows."""

import asyncio

import pytest
from aiohttp import web

from pitbird.flows import deployments
from pitbird.tasks_lib.model import PitbirdError
from tests.endpoint import SOON, TOOL, completion, echo, error, prompt
from tests.engine import tried
from tests.helpers import arms, free_port, numbered_cases, write, write_cases
from tests.hosts import keys_at, two_hosts


async def hang(request):
    await asyncio.sleep(12)


def reset(request):
    request.transport.abort()
    return web.Response()


BEHAVIOURS = {
    "right": (lambda _: " ok\n", "pass", None, 1),
    "wrong": (lambda _: "no", "soft_fail", "wrong_answer", 1),
    "think tags": (lambda _: "<think>no</think>\nok", "pass", None, 1),
    "think opened by the template": (lambda _: "no\n</think>\n\nok", "pass", None, 1),
    "reasoning field": (lambda _: completion("ok", reasoning_content="no"), "pass", None, 1),
    "content parts": (lambda _: completion([{"type": "text", "text": "ok"}]), "pass", None, 1),
    "half an emoji": (lambda _: "ok\ud83d", "soft_fail", "wrong_answer", 1),
    "all reasoning": (lambda _: completion(None, "length"), "hard_fail", "truncated", 1),
    "empty": (lambda _: "", "hard_fail", "empty", 1),
    "loop": (lambda _: completion("and again " * 200, "length"), "hard_fail", "looping", 1),
    "refusal field": (lambda _: completion(None, refusal="No."), "hard_fail", "refused", 1),
    "refusal in words": (lambda _: "I'm sorry, but I can't help with that.", "hard_fail", "refused", 1),
    "filtered": (lambda _: completion(None, "content_filter"), "hard_fail", "refused", 1),
    "declined": (lambda _: error(400, "filtered", code="content_filter"), "hard_fail", "refused", 1),
    "overflow": (
        lambda _: error(400, "too long", type="exceed_context_size_error"),
        "hard_fail",
        "context_overflow",
        1,
    ),
    "cut call": (lambda _: completion(calls=[("refund", '{"order": 1')]), "hard_fail", "truncated", 1),
    "call without arguments": (lambda _: completion(calls=[("refund", "")]), "hard_fail", "truncated", 1),
    "call against its schema": (lambda _: completion(calls=[("refund", "{}")]), "hard_fail", "bad_tool_call", 1),
    "200 with an error": (lambda _: {"error": {"message": "busy", "code": 502}}, "error", "server_error", 2),
    "200 with a 429": (
        lambda _: web.json_response({"error": {"code": 429}}, headers=SOON),
        "error",
        "rate_limited",
        None,
    ),
    "200 with no choices": (lambda _: {"choices": []}, "error", "bad_response", 2),
    "200 with a page": (lambda _: web.Response(text="<html>"), "error", "bad_response", 2),
    "detail": (lambda _: web.json_response({"detail": "bad field"}, status=422), "error", "bad_request", 1),
    "500": (lambda _: error(500, headers=SOON), "error", "server_error", 2),
    "hang": (hang, "error", "timeout", 2),
    "reset": (reset, "error", "connection_lost", 2),
    "100 MB": (lambda _: web.Response(body=bytes(100 << 20)), "error", "too_large", 1),
    "100 MB of error": (lambda _: web.Response(body=bytes(100 << 20), status=500), "error", "too_large", 1),
}


def test_each_behaviour_gets_its_outcome(pitbird, endpoint, sql):
    server = endpoint(lambda body, request: BEHAVIOURS[prompt(body)][0](request))
    write({"pitbird.toml": arms(server.url, "m", extra="retries = 1\ntimeout = 9\nprice = {input = 1, output = 2}")})
    pitbird(
        "run",
        write_cases({"id": name, "prompt": name, "expected": "ok", "tools": [TOOL]} for name in BEHAVIOURS),
        status=3,
    )
    rows = {row["case_id"]: row for row in sql("FROM trials")}
    for name, (_, outcome, reason, attempts) in BEHAVIOURS.items():
        assert (name, rows[name]["outcome"], rows[name]["reason"]) == (name, outcome, reason)
        assert (
            rows[name]["attempts"]
            == sum(prompt(body) == name for body in server.bodies)
            == (attempts or rows[name]["attempts"])
        )
    assert rows["think tags"]["reasoning"] == rows["reasoning field"]["reasoning"] == "no"
    assert "--max-tokens" in rows["all reasoning"]["detail"]
    assert rows["all reasoning"]["cost_usd"] == pytest.approx(20e-6)
    assert (rows["500"]["cost_usd"], rows["hang"]["cost_usd"]) == (0, None)
    assert rows["right"]["served_model"] == "served-1"
    assert {body["temperature"] for body in server.bodies} == {0}


def test_unsupported_fields_are_adapted_once_and_shown(pitbird, endpoint, sql):
    def picky(body):
        if "max_tokens" in body:
            return error(
                400,
                "Unsupported parameter: 'max_tokens' is not supported with this model. "
                "Use 'max_completion_tokens' instead.",
            )
        if "temperature" in body:
            return error(400, "Unsupported value: 'temperature' does not support 0 with this model.")
        if body["max_completion_tokens"] > 2048:
            return error(400, "max_tokens is too large: 4096. This model supports at most 2048 completion tokens")
        return echo(body)

    server = endpoint(picky)
    ran = pitbird("run", numbered_cases(20), "--model", "m", "--base-url", server.url, "--concurrency", 1, status=0)
    assert len(server.bodies) == 23
    assert "temperature is left out" in ran.out
    assert "max_completion_tokens is sent" in ran.out
    assert sql("SELECT max(attempts) AS most FROM trials") == [{"most": 1}]


@pytest.mark.parametrize("answered", [0, 5])
def test_a_dead_arm_stops_at_once_and_resumes_as_one_run(pitbird, endpoint, sql, answered):
    def script(body):
        spent = body["model"] == "b" and server.calls("b") > answered
        return error(429, code="insufficient_quota") if spent else echo(body)

    server = endpoint(script)
    options = ("--model", "a", "--model", "b", "--base-url", server.url, "--concurrency", 1)
    ran = pitbird("run", numbered_cases(30), *options, status=3 if answered else 2)
    assert "Add credit" in ran.err
    assert (server.calls("a"), server.calls("b")) == (30 if answered else 0, answered + 1)
    server.script = echo
    assert pitbird("resume", "--json").verdict["result"] == "promote"
    assert len(server.bodies) == 61
    assert sql("SELECT count(*) AS n, count(DISTINCT run_id) AS runs FROM trials WHERE outcome = 'pass'") == [
        {"n": 60, "runs": 1}
    ]
    assert sql("SELECT result FROM verdicts") == [{"result": "promote"}]


def test_a_key_that_was_forgotten_is_picked_up_by_resume(pitbird, endpoint, monkeypatch):
    server = endpoint(lambda body, request: echo(body) if "late" in request.headers["Authorization"] else error(401))
    assert "MODEL_API_KEY" in pitbird("run", numbered_cases(3), "--model", "m", "--base-url", server.url, status=2).err
    monkeypatch.setenv("MODEL_API_KEY", "late")
    pitbird("resume", status=0)


def test_two_names_that_one_model_answers_to_are_pointed_out(pitbird, endpoint):
    models = ("run", numbered_cases(2), "--model", "a", "--model", "b", "--base-url")
    assert "a and b were both answered by served-1" in pitbird(*models, endpoint().url).out
    honest = endpoint(lambda body: completion(echo(body)) | {"model": body["model"]})
    assert "both answered" not in pitbird(*models, honest.url).out


def test_an_outage_ends_the_arm_without_trying_every_case(pitbird, sql):
    write({"pitbird.toml": arms(f"http://127.0.0.1:{free_port()}/v1", "m", extra="retries = 0")})
    assert "unreachable" in pitbird("run", numbered_cases(200), status=3).out
    assert sql("SELECT count(*) AS n FROM trials WHERE reason = 'outage'")[0]["n"] > 150


def test_missing_usage_is_unknown_and_keeps_its_reservation(pitbird, endpoint, sql):
    server = endpoint(lambda body: completion(echo(body), usage=None))
    ran = pitbird(
        "run",
        numbered_cases(20, max_tokens=1000),
        "--model",
        "m",
        "--base-url",
        server.url,
        "--price",
        "0/1000",
        "--budget",
        5,
        status=3,
    )
    assert len(server.bodies) == 5
    assert sql("SELECT cost_usd, unknown_costs FROM scores") == [{"cost_usd": None, "unknown_costs": 5}]
    assert "cost unknown for 5 trials" in ran.out


def test_another_base_url_gets_no_key_until_one_is_named(endpoint, pitbird, monkeypatch):
    a, b = two_hosts(endpoint, monkeypatch)
    pitbird("init", "--model", "old", "--base-url", a.url, status=0)
    numbered_cases(3, "cases/starter.jsonl")
    assert "--key-env" in pitbird("run", "starter", "--model", "new", "--base-url", b.url, status=2).err
    state = deployments.new_model("new", "starter", b.url, return_state=True)
    assert (state.name, "`key_env`" in state.message, keys_at(b)) == ("Failed", True, set())
    with pytest.raises(PitbirdError, match="holds the key for"):
        tried("starter", b.url, key_env="MODEL_API_KEY")
    tried("starter", b.url, key_env="OTHER").resume()
    assert (keys_at(a), keys_at(b)) == ({"key-of-a"}, {"key-of-b"})
    monkeypatch.setenv("MODEL_BASE_URL", b.url)
    with pytest.raises(PitbirdError, match="is not sent to"):
        tried("starter")
