"""A rollout between two scripted endpoints, with the real openai SDK as its proxy's caller."""

import asyncio
import json
from contextlib import asynccontextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path

import msgspec
import openai

from pitbird.flows.rollouts import advance
from pitbird.proxy.server import running
from pitbird.tasks_lib.arms.validation import load_config
from pitbird.tasks_lib.rollout.stages import Rollout
from tests.endpoint import TOOL, refund
from tests.helpers import arms, write


class Rig:
    def __init__(self, endpoint, settings="", extra="", candidate_url=None):
        self.primary, self.candidate, self.now, self.asked = endpoint(refund), endpoint(refund), datetime.now(UTC), 0
        rollout = f'[rollouts.chat]\nprimary = "old"\ncandidate = "new"\n{settings}\n'
        limits = "[gate]\ndisagreement = 0.1\nsilent_fallback = 0.05\nincomplete = 0.05\n"
        both = arms(self.primary.url, "old", extra=extra) + arms(
            candidate_url or self.candidate.url, "new", extra=extra
        )
        write({"pitbird.toml": both + rollout + limits})
        self.config = load_config(Path.cwd())
        self.rollout = Rollout(self.config, "chat")

    @property
    def mirror(self):
        return self.proxy.state.mirror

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
        await self.settle()
        return served.count("candidate")

    async def settle(self):
        await asyncio.sleep(0.02)  # a request is recorded after its caller has the last byte
        await self.mirror.queue.join()
        await self.mirror.sync()

    async def say(self, count=1, **options):
        """The text of each reply to a request with no tools."""
        said = []
        for self.asked in range(self.asked + 1, self.asked + 1 + count):  # noqa: B020
            messages = [{"role": "user", "content": f"Say {self.asked}"}]
            reply = await self.client.chat.completions.create(model="chat", messages=messages, **options)
            said.append(reply.choices[0].message.content)
        await self.settle()
        return said

    async def advance(self, days=0):
        self.now += timedelta(days, seconds=1)
        standing = await asyncio.to_thread(advance, self.config, "chat", self.now)
        await asyncio.sleep(0.4)
        return msgspec.to_builtins(standing)


ALL_APIS = 'apis = ["chat", "responses", "messages"]'
PATHS = ("/chat/completions", "/responses", "/messages")


def request_to(path, prompt="Refund 7", tools=False, **fields):
    """The same request, as each API writes it."""
    turns, function = [{"role": "user", "content": prompt}], TOOL["function"]
    body, tool = {
        "/chat/completions": ({"messages": turns}, TOOL),
        "/responses": ({"input": turns}, {"type": "function", **function}),
        "/messages": (
            {"messages": turns, "max_tokens": 9000},
            {"name": "refund", "input_schema": function["parameters"]},
        ),
    }[path]
    return {"model": "old"} | body | ({"tools": [tool]} if tools else {}) | fields


async def slow(body):
    await asyncio.sleep(5)
