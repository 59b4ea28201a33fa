"""A scripted endpoint for the three APIs on loopback, which keeps its own bill."""

import asyncio
import inspect
import json
import threading

from aiohttp import web

from tests import apis

SOON = {"Retry-After": "0"}
TOOL = {
    "type": "function",
    "function": {
        "name": "refund",
        "parameters": {"type": "object", "properties": {"order": {"type": "integer"}}, "required": ["order"]},
    },
}


def completion(content=None, finish="stop", usage=(10, 5), calls=None, **message):
    message = {"role": "assistant", "content": content, **message}
    if calls:
        message["tool_calls"] = [
            {"id": f"call_{at}", "type": "function", "function": {"name": name, "arguments": arguments}}
            for at, (name, arguments) in enumerate(calls)
        ]
        finish = "tool_calls" if finish == "stop" else finish
    body = {"id": "c1", "object": "chat.completion", "created": 1, "model": "served-1"}
    body["choices"] = [{"index": 0, "message": message, "finish_reason": finish}]
    if isinstance(usage, tuple):
        usage = {"prompt_tokens": usage[0], "completion_tokens": usage[1], "total_tokens": sum(usage)}
    return body | ({"usage": usage} if usage else {})


def error(status, message="it broke", headers=None, **fields):
    return web.json_response({"error": {"message": message, **fields}}, status=status, headers=headers)


def prompt(body):
    turns = body.get("messages") or body["input"]
    content = turns if isinstance(turns, str) else turns[-1]["content"]
    return content if isinstance(content, str) else content[0]["text"]


def number(body):
    """The number that ends the prompt, as `numbered_cases` writes it."""
    return int(prompt(body).split()[-1])


def echo(body):
    return str(number(body))


class Endpoint:
    """`script` takes a request's body and gives text, a completion or a response; it may be async."""

    def __init__(self, script=echo):
        self.script, self.models, self.streams = script, [], True
        self.bodies, self.headers, self.paths = [], [], []
        self.tokens = [0, 0]
        self.busy = self.most_busy = 0
        self.loop = asyncio.new_event_loop()
        threading.Thread(target=self.loop.run_forever, daemon=True).start()
        self.url = f"http://127.0.0.1:{self._call(self._start())}/v1"

    def calls(self, model):
        return sum(body["model"] == model for body in self.bodies)

    def listing(self, models, request):
        return web.json_response({"object": "list", "data": [{"id": model} for model in models]})

    def _call(self, work):
        return asyncio.run_coroutine_threadsafe(work, self.loop).result()

    async def _start(self):
        app = web.Application(client_max_size=1 << 26)
        app.router.add_route("*", "/{path:.*}", self._handle)
        self.runner = web.AppRunner(app, access_log=None, handler_cancellation=True, shutdown_timeout=0.01)
        await self.runner.setup()
        await web.TCPSite(self.runner, "127.0.0.1", 0, backlog=1024).start()
        return self.runner.addresses[0][1]

    async def _handle(self, request):
        if request.method == "GET":
            return self.listing(self.models, request)
        body = await request.json()
        self.bodies.append(body)
        self.headers.append(request.headers.copy())
        self.paths.append(request.raw_path)
        self.busy += 1
        self.most_busy = max(self.most_busy, self.busy)
        try:
            answer = (
                self.script(body, request)
                if "request" in inspect.signature(self.script).parameters
                else self.script(body)
            )
            answer = await answer if inspect.isawaitable(answer) else answer
        finally:
            self.busy -= 1
        if isinstance(answer, web.StreamResponse):
            return answer
        answer = completion(answer) if isinstance(answer, str) else answer
        usage = answer.get("usage") or {}
        self.tokens = [
            self.tokens[0] + usage.get("prompt_tokens", 0),
            self.tokens[1] + usage.get("completion_tokens", 0),
        ]
        if not answer.get("choices"):
            return web.json_response(answer)
        if body.get("stream") and self.streams:
            return events(apis.streamed(request.path, answer, body))
        return web.json_response(apis.whole(request.path, answer))

    def close(self):
        if self.loop.is_running():
            self._call(self.runner.cleanup())
            self.loop.call_soon_threadsafe(self.loop.stop)


def event(item):
    return ((f"event: {item['type']}\n" if "type" in item else "") + f"data: {json.dumps(item)}\n\n").encode()


def events(items):
    return web.Response(body=b"".join(map(event, items)), content_type="text/event-stream")


async def trickle(request, items, pause):
    """Send events one at a time. `pause` is awaited before each, with its position, and may return True to stop."""
    response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
    await response.prepare(request)
    for at, item in enumerate(items):
        if await pause(at):
            request.transport.close()
            break
        await response.write(event(item))
    return response


def refund(body):
    return completion(calls=[("refund", json.dumps({"order": number(body)}))])
