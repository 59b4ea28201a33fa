"""What the proxy's caller gets, and when: from the candidate in each API, and from the primary as if directly."""

import asyncio
import json
import random

import aiohttp
import pytest
from aiohttp import web

from tests import apis
from tests.endpoint import completion, error, event, refund, trickle
from tests.rig import ALL_APIS, PATHS, Rig, request_to

STRICT = {"type": "json_schema", "name": "a", "schema": {"type": "object"}}
DEMANDS = {  # JSON, and a tool call
    "/chat/completions": (
        {"response_format": {"type": "json_schema", "json_schema": STRICT}},
        {"tool_choice": "required"},
    ),
    "/responses": ({"text": {"format": STRICT}}, {"tool_choice": "required"}),
    "/messages": ({"output_config": {"format": STRICT}}, {"tool_choice": {"type": "any"}}),
}


def through(rig, stage, story):
    async def told():
        async with rig.serving(stage), aiohttp.ClientSession() as rig.session:
            return await story()

    return asyncio.run(told())


def post(rig, path, **fields):
    return rig.session.post(f"{rig.url}/v1{path}", json=request_to(path, **fields))


async def served_by(rig, path, **fields):
    async with post(rig, path, **fields) as response:
        assert response.status == 200
        rig.said = await response.text()
        return response.headers["x-pitbird-served-by"]


def paced(answer, pause):
    async def script(body, request):
        items = apis.streamed(request.path, answer, body)
        return await trickle(request, items, lambda at: pause(at, len(items)))

    return script


async def steadily(at, count):
    await asyncio.sleep(0.003)


@pytest.mark.parametrize("path", PATHS)
def test_text_streams_at_once_and_for_longer_than_the_timeout(endpoint, path):
    rig, heard = Rig(endpoint, f"{ALL_APIS}\ncandidate_timeout = 0.6"), []

    async def pause(at, count):
        while at == count - 5 and not heard:
            await asyncio.sleep(0.01)
        await asyncio.sleep(0.04)

    answer = completion("Hello, and goodbye")
    rig.candidate.script = paced(answer, pause)

    async def story():
        async with post(rig, path, stream=True, tools=True) as response:
            heard.append(await response.content.readuntil(b'"H"'))
            assert heard[0] + await response.read() == b"".join(map(event, apis.streamed(path, answer, {})))

    through(rig, "promoted", story)


@pytest.mark.parametrize("path", PATHS)
@pytest.mark.parametrize("stream", [False, True])
def test_a_reply_that_breaks_its_requests_contract_is_never_served(endpoint, path, stream):
    rig, (as_json, as_a_call) = Rig(endpoint, ALL_APIS), DEMANDS[path]
    rig.primary.script = lambda body: refund(body) if body.get("tools") else "{}"

    async def story():
        for answer, asked, side in [
            (completion("Here it is"), as_json, "primary"),
            (completion('{"a": 1}'), as_json, "candidate"),
            (completion("I will"), as_a_call | {"tools": True}, "primary"),
            (completion("\n<think>hm</think>Hello"), {}, "primary"),
            (completion("<b>Hello</b>"), {}, "candidate"),
            (completion('<tool_call>{"name": "refund"}</tool_call>'), {"tools": True}, "primary"),
            (completion("[1] It is `[TOOL_CALLS]`"), {"tools": True}, "candidate"),
            (completion(calls=[("refund", '{"order": "x"}')], reasoning_content="hm"), {"tools": True}, "primary"),
            (completion(calls=[("refund", '{"order": 7}')]), {"tools": True}, "candidate"),
        ]:
            rig.candidate.script = paced(answer, steadily) if stream else lambda _, answer=answer: answer
            assert await served_by(rig, path, stream=stream, **asked) == side
        await rig.settle()
        assert rig.mirror.counts["hard_fail"] == 5

    through(rig, "promoted", story)


@pytest.mark.parametrize("path", PATHS)
@pytest.mark.parametrize("fault", ["cut", "bad call"])
def test_a_stream_that_breaks_later_ends_visibly_and_counts(endpoint, path, fault):
    async def pause(at, count):
        await asyncio.sleep(0.005)
        return fault == "cut" and at == count - 5

    rig, seen = Rig(endpoint, ALL_APIS), []
    rig.candidate.script = paced(completion("Let me see", calls=[("refund", "{}")] * (fault != "cut")), pause)

    async def story():
        async with post(rig, path, stream=True, tools=True) as response:
            with pytest.raises(aiohttp.ClientPayloadError):  # noqa: PT012
                async for chunk in response.content.iter_any():
                    seen.append(chunk)
        await rig.settle()

    through(rig, "promoted", story)
    assert b'"L"' in b"".join(seen)
    assert b"broke off" in seen[-1]
    assert b"refund" not in b"".join(seen)
    assert rig.mirror.counts["error"] + rig.mirror.counts["hard_fail"] == 1


@pytest.mark.parametrize("stage", ["shadowing", "promoted"])
@pytest.mark.parametrize("stream", [False, True])
def test_hanging_up_cancels_the_call_and_nothing_is_mirrored_or_replayed(endpoint, stage, stream):
    rig = Rig(endpoint, "promoted_sample = 1")
    serving, other = (rig.primary, rig.candidate) if stage == "shadowing" else (rig.candidate, rig.primary)
    serving.script = paced(completion("Hello"), lambda at, _: asyncio.sleep(30 * (at == 3)))

    async def story():
        calling = asyncio.create_task(served_by(rig, PATHS[0], stream=stream))
        while not serving.busy:
            await asyncio.sleep(0.01)
        await asyncio.sleep(0.05)
        calling.cancel()
        async with asyncio.timeout(5):
            while serving.busy:
                await asyncio.sleep(0.01)
        await rig.settle()

    through(rig, stage, story)
    assert (other.bodies, +rig.mirror.counts) == ([], {})


def test_a_caller_and_the_primary_see_the_same_through_the_proxy_as_directly(endpoint):
    rig, dice = Rig(endpoint, ALL_APIS), random.Random(0)
    rig.primary.listing = lambda _, request: web.json_response({"asked": request.raw_path})

    def script(body, request):
        status, answer = int(request.headers["x-status"]), completion("é😀" * int(request.headers["x-size"]))
        headers = [("x-should-retry", "false"), ("request-id", "r1"), ("set-cookie", "a=1"), ("set-cookie", "b=2")]
        if status != 200:
            return error(status, headers=[*headers, ("location", "/elsewhere"), ("retry-after-ms", "5")])
        if not body.get("stream"):
            return web.json_response(apis.whole(request.path, answer), headers=headers)
        stream = b"".join(map(event, apis.streamed(request.path, answer, body)))
        return web.Response(body=stream, content_type="text/event-stream", headers=headers)

    async def seen(base, method, path, **options):
        async with rig.session.request(method, f"{base}{path}", allow_redirects=False, **options) as response:
            headers = [(name.lower(), value) for name, value in response.headers.items()]
            framing = ("date", "content-length", "transfer-encoding", "x-pitbird-served-by")
            got = response.status, sorted(pair for pair in headers if pair[0] not in framing), await response.read()
        sent = {name.lower(): value for name, value in rig.primary.headers[-1].items() if name != "Host"}
        return got, rig.primary.paths[-1], rig.primary.bodies[-1], sent

    async def story():
        for _ in range(80):
            path = dice.choice(PATHS)
            extra = dice.choice([{}, {"n": 2}, {"previous_response_id": "r"}, {"vendor": [1.5]}])
            body = request_to(path, tools=dice.random() < 0.5, stream=dice.random() < 0.5, **extra)
            headers = {"OpenAI-Project": "p", "Idempotency-Key": "k", "traceparent": "t", "anthropic-version": "v"}
            headers |= {
                "x-status": str(dice.choice([200, 200, 200, 307, 400, 429, 500])),
                "x-size": str(dice.choice([1, 300])),
            }
            calls = [("POST", path + dice.choice(["", "?beta=true&a=%20b"]), {"json": body, "headers": headers})]
            calls += [("GET", dice.choice(["/models", "/models/org/name:1", "/responses/r?include=a"]), {})]
            for method, address, options in calls:
                direct = await seen(rig.primary.url, method, address, **options)
                assert await seen(f"{rig.url}/v1", method, address, **options) == direct
        await rig.settle()

    rig.primary.script, rig.candidate.script = script, lambda _: "é😀"
    through(rig, "shadowing", story)
    assert not {"OpenAI-Project", "Idempotency-Key"} & {name for headers in rig.candidate.headers for name in headers}
    assert {body.get("store") for body in rig.candidate.bodies if "input" in body} == {False}


def test_what_cannot_take_part_is_left_to_the_primary_and_counted(endpoint, pitbird):
    rig = Rig(endpoint, extra='api = "responses"')

    async def story():
        assert await served_by(rig, "/responses") == "candidate"
        assert await served_by(rig, "/responses", previous_response_id="resp_1") == "primary"
        assert await served_by(rig, "/messages", model="chat") == "primary"
        assert rig.primary.bodies[-1]["model"] == "old"
        rig.primary.script = lambda _: error(400, "Previous response with id 'resp_2' not found.")
        assert await served_by(rig, "/responses", previous_response_id="resp_2") == "candidate"
        assert (await rig.session.get(f"{rig.url}/v1/responses/%2e%2e/files")).status == 404

    through(rig, "promoted", story)
    assert sorted(pitbird("rollout", "chat", "--json").json["outside"].values()) == [1, 1]
    assert "1 (25%), as it refers to state" in pitbird("rollout", "chat").out


@pytest.mark.parametrize("stream", [False, True])
def test_a_conversation_that_only_the_candidate_has_is_checked_and_counted(endpoint, pitbird, stream):
    rig = Rig(endpoint, extra='api = "responses"')
    rig.primary.script = unknown = lambda _: error(400, "Previous response with id 'r' not found.")

    async def story():
        for script, status in ((refund, 200), (lambda _: completion(calls=[("refund", "{")]), 502), (unknown, 400)):
            rig.candidate.script = script
            async with post(
                rig, "/responses", previous_response_id=f"r{status}", tools=True, stream=stream
            ) as response:
                assert (response.status, "refund" in await response.text()) == (status, status == 200)
        await rig.settle()

    through(rig, "promoted", story)
    status = pitbird("rollout", "chat", "--json").json
    assert [(c["events"], c["requests"]) for c in status["verdict"]["evidence"]["criteria"]] == [(0, 0), (1, 2)]
    assert "checked but not compared: 2 (66.7%)" in status["notes"][2]


@pytest.mark.parametrize("hangs_up", [False, True])
def test_streams_that_stall_count_and_trip_the_breaker(endpoint, monkeypatch, hangs_up):
    monkeypatch.setattr("pitbird.proxy.breaker.SILENT_SECONDS", 0.05)
    rig = Rig(endpoint, f"candidate_timeout = {30 if hangs_up else 0.5}")
    rig.candidate.script = paced(completion("Hello there"), lambda at, _: asyncio.sleep(30 if at == 4 else 0.001))

    async def story():
        for _ in range(3):
            with pytest.raises(TimeoutError if hangs_up else aiohttp.ClientPayloadError):
                await asyncio.wait_for(served_by(rig, PATHS[0], stream=True), 1.5 if hangs_up else 10)
        await rig.settle()
        assert (rig.mirror.counts["error"], rig.mirror.breaker.tripped) == (3, True)

    through(rig, "promoted", story)


@pytest.mark.parametrize("path", PATHS)
def test_a_candidate_that_cannot_stream_still_answers_a_stream(endpoint, path):
    rig = Rig(endpoint, ALL_APIS)
    rig.candidate.streams = False
    assert through(rig, "promoted", lambda: served_by(rig, path, stream=True, tools=True)) == "candidate"
    assert json.dumps('{"order": 7}') in rig.said.rpartition("data: {")[0]
