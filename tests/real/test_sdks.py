"""The openai and anthropic SDKs and the Vercel AI SDK, as callers of the proxy."""

import asyncio
import json
import shutil
import subprocess
from pathlib import Path

import anthropic
import openai
import pytest
from pydantic import BaseModel

from tests import apis
from tests.endpoint import completion, prompt, refund, trickle
from tests.helpers import ROOT
from tests.rig import ALL_APIS, Rig, request_to

pytestmark = pytest.mark.real
RIGHT = {"text": "Hello there", "tool": {"order": 7}, "json": {"order": 7}}


class Order(BaseModel):
    order: int


def sound(body):
    return {"text": completion("Hello there"), "tool": refund(body), "json": completion('{"order": 7}')}[
        prompt(body).split()[0]
    ]


def paced(answer, cut=False):
    async def script(body, request):
        async def pause(at):
            await asyncio.sleep(0.002)
            return cut and at == 8

        return (
            await trickle(request, apis.streamed(request.path, answer(body), body), pause)
            if body.get("stream")
            else answer(body)
        )

    return script


def by_chat(url, way, stream):
    calls = openai.OpenAI(base_url=f"{url}/v1", api_key="x", max_retries=0).chat.completions
    asked = request_to("/chat/completions", f"{way} {stream} 7") | {
        "tool": {"tools": [openai.pydantic_function_tool(Order, name="refund")]},
        "json": {"response_format": Order},
    }.get(way, {})
    if stream:
        with calls.stream(**asked) as events:
            message = events.get_final_completion().choices[0].message
    else:
        message = calls.parse(**asked).choices[0].message
    return message.content if way == "text" else dict(message.parsed or message.tool_calls[0].function.parsed_arguments)


def by_responses(url, way, stream):
    calls = openai.OpenAI(base_url=f"{url}/v1", api_key="x", max_retries=0).responses
    asked = request_to("/responses", f"{way} {stream} 7", way == "tool") | (
        {"text_format": Order} if way == "json" else {}
    )
    if stream:
        with calls.stream(**asked) as events:
            response = events.get_final_response()
    else:
        response = calls.parse(**asked)
    return (
        json.loads(response.output[0].arguments)
        if way == "tool"
        else dict(response.output_parsed or {}) or response.output_text
    )


def by_messages(url, way, stream):
    calls = anthropic.Anthropic(base_url=url, api_key="x", max_retries=0).messages
    asked = request_to("/messages", f"{way} {stream} 7", way == "tool") | (
        {"output_format": Order} if way == "json" else {}
    )
    if stream:
        with calls.stream(**asked) as events:
            message = events.get_final_message()
    else:
        message = calls.parse(**asked)
    return message.content[0].input if way == "tool" else dict(message.parsed_output or {}) or message.content[0].text


PYTHON_SDKS = (by_chat, by_responses, by_messages)


def by_vercel(url):
    tools = ROOT / ".tools/vercel/node_modules"
    if not Path("node_modules").exists():
        Path("node_modules").symlink_to(tools)
    command = [tools / ".bin/node", shutil.copy(Path(__file__).with_name("vercel.mjs"), "."), f"{url}/v1"]
    ran = subprocess.run(command, capture_output=True, text=True, timeout=100)
    assert ran.returncode == 0, ran.stderr
    return json.loads(ran.stdout.splitlines()[-1])


@pytest.mark.parametrize(
    ("stage", "candidate", "sides"),
    [
        ("shadowing", "sound", {"primary"}),
        ("canary", "sound", {"primary", "candidate"}),
        ("promoted", "sound", {"candidate"}),
        ("promoted", "unstreamed", {"candidate"}),
        ("promoted", "leaking", {"primary"}),
        ("finished", "sound", {"candidate"}),
    ],
)
def test_text_tools_and_structured_output_streamed_and_not(endpoint, stage, candidate, sides):
    rig = Rig(endpoint, f"{ALL_APIS}\ncanary_share = 0.5\npromoted_sample = 1\n[faults]\ntruncation = 0\nburst = 0")
    leaking = paced(lambda _: completion("<think>hm</think>Hello there"))
    rig.primary.script, rig.candidate.streams = paced(sound), False
    rig.candidate.script = {"sound": paced(sound), "unstreamed": sound, "leaking": leaking}[candidate]

    def call_in_each_way():
        for sdk in PYTHON_SDKS:
            assert [{way: sdk(rig.url, way, stream) for way in RIGHT} for stream in (False, True)] == [RIGHT] * 2
        results = by_vercel(rig.url)
        assert [(way, value) for way, value, _ in results] == list(RIGHT.items()) * 6
        assert {side for _, _, side in results} == sides

    async def story():
        async with rig.serving(stage):
            await asyncio.to_thread(call_in_each_way)
            await rig.settle()

    asyncio.run(story())
    graded = {"hard_fail"} if candidate == "leaking" else set() if stage == "finished" else {"pass", "unchecked"}
    assert set(+rig.mirror.counts) == graded
    assert rig.mirror.counts.total() == 36 or stage in ("canary", "finished")
    assert bool(rig.primary.bodies) == (stage != "finished")


def test_each_sdk_raises_on_a_stream_that_breaks(endpoint):
    rig = Rig(endpoint, ALL_APIS)
    rig.candidate.script = paced(sound, cut=True)

    async def story():
        async with rig.serving("promoted"):
            for sdk in PYTHON_SDKS:
                with pytest.raises((openai.APIError, anthropic.APIError), match="broke off"):
                    await asyncio.to_thread(sdk, rig.url, "text", True)

    asyncio.run(story())
