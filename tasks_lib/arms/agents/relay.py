"""Stands between an agent and its endpoint for one trial: it holds the real key, meters usage and enforces limits."""

import os
import re
import secrets
import sys
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

import aiohttp
from aiohttp import web

from pitbird.tasks_lib.arms.agents.clis import cli_of
from pitbird.tasks_lib.arms.agents.meter import read_events
from pitbird.tasks_lib.arms.billing import cost_of_call
from pitbird.tasks_lib.arms.credentials import api_key, credentials, request_headers
from pitbird.tasks_lib.arms.endpoint import read_capped
from pitbird.tasks_lib.arms.failures import classify
from pitbird.tasks_lib.arms.prices import worst_cost
from pitbird.tasks_lib.arms.responses import SentRequest
from pitbird.tasks_lib.arms.wire.errors import read_error
from pitbird.tasks_lib.arms.wire.stream import MAX_RESPONSE_BYTES, TooLargeError
from pitbird.tasks_lib.arms.wire.usage import read_usage
from pitbird.tasks_lib.model import AgentArm, Failure, Json, Reason, Reply, Usage
from pitbird.tasks_lib.system.lenient_json import as_dict, as_list, as_object, as_text
from pitbird.tasks_lib.system.sandbox.run import RelayAddress
from pitbird.tasks_lib.system.secrets import redact, without_keys

MODEL_CALLS = ("/messages", "/responses", "/responses/compact", "/chat/completions")
FREE_CALLS = ("/messages/count_tokens", "/models")
PROVIDERS_TOOL = re.compile(r"(\w+:)?(web_search|web_fetch|x_search|browser_search|mcp)")
OF_ONE_HOP = ("host", "content-length", "content-encoding", "accept-encoding", "connection", "transfer-encoding")
NOT_FORWARDED = ("authorization", "x-api-key", *OF_ONE_HOP)


class Relay:
    def __init__(self, arm: AgentArm, session: aiohttp.ClientSession) -> None:
        self.arm, self.session, self.token = arm, session, f"relay-{secrets.token_hex(16)}"
        self.address: RelayAddress | None = None
        self.turns = 0
        self.usage = Usage()  # of the calls that reported it
        self.cost: float | None = 0.0
        self.charged = 0.0  # against the trial's budget: where a cost is unknown, at the arm's own price
        self._served_own, self._keys = False, credentials(arm)
        self.unmetered = 0
        self.served_model: str | None = None
        self.limit: str | None = None
        self.last_error: Failure | Reply | None = None  # how the latest call went wrong, if it did
        self._waiting: dict[object, float] = {}

    @property
    def silence(self) -> float:
        """How long a call has now been waiting for the endpoint."""
        return time.monotonic() - min(self._waiting.values()) if self._waiting else 0.0

    def _over_limit(self) -> str | None:
        arm = self.arm
        if self.turns >= arm.max_turns and not cli_of(arm).counts_turns:  # its own count leaves out its side calls
            return Reason.TURN_LIMIT
        spent = self.charged >= arm.trial_budget_usd if arm.priced else self.usage.total >= arm.trial_tokens
        return Reason.BUDGET_LIMIT if spent else None

    async def handle(self, request: web.Request) -> web.StreamResponse:
        path = request.path.removeprefix("/v1")
        offered = request.headers.get("x-api-key") or request.headers.get("authorization", "").removeprefix("Bearer ")
        if offered != self.token or path not in (*MODEL_CALLS, *FREE_CALLS):
            return _refusal(404, "pitbird's relay forwards model calls only")
        if path in MODEL_CALLS and (limit := self._over_limit()):
            self.limit = limit
            return _refusal(400, f"pitbird ended this trial: {limit}")
        headers = {name: value for name, value in request.headers.items() if name.lower() not in NOT_FORWARDED}
        headers |= request_headers(self.arm)
        base = self.arm.base_url or ""
        if path.startswith("/messages"):
            base = f"{base.removesuffix('/v1')}/v1"
            if "x-api-key" in request.headers and (key := api_key(self.arm)):
                del headers["Authorization"]
                headers["x-api-key"] = key
        body, call = await request.read(), object()
        asked = SentRequest(as_object(body), body, datetime.now(UTC))
        if _uses_the_providers_network(asked.body) and not self.arm.network:
            return _refusal(400, "this trial has no network, so the provider may not search or fetch for it")
        self._waiting[call] = time.monotonic()
        try:
            send = partial(self.session.request, request.method, base + path, params=request.query, headers=headers)
            async with send(data=body or None, allow_redirects=False) as upstream:
                return await self._pass_on(request, upstream, call, asked if path in MODEL_CALLS else None)
        except (aiohttp.ClientError, OSError, TooLargeError) as error:
            self.last_error = Failure(Reason.UNREACHABLE, f"no whole response from {base}: {type(error).__name__}")
            return _refusal(502, self.last_error.detail)
        finally:
            del self._waiting[call]

    async def _pass_on(
        self, request: web.Request, upstream: aiohttp.ClientResponse, call: object, metered: SentRequest | None
    ) -> web.StreamResponse:
        wanted = (pair for pair in upstream.headers.items() if pair[0].lower() not in NOT_FORWARDED)
        headers = without_keys(wanted, self._keys)
        if upstream.status != 200:
            said = redact(await read_capped(upstream.content.iter_any()), self._keys)
            if metered:
                error = read_error(upstream.status, upstream.headers, said.decode(errors="replace"), metered.encoded)
                self.last_error = classify(error)
            return web.Response(status=upstream.status, body=said, headers=headers)
        response, seen = web.StreamResponse(headers=headers), bytearray()
        if metered:
            self.turns, self.unmetered, self.last_error = self.turns + 1, self.unmetered + 1, None
        try:
            await response.prepare(request)
            async for chunk in upstream.content.iter_any():
                self._waiting[call] = time.monotonic()
                seen += chunk
                if len(seen) > MAX_RESPONSE_BYTES:
                    raise aiohttp.ClientPayloadError
                await response.write(redact(chunk, self._keys))
        except ConnectionResetError:
            pass  # a CLI may hang up as soon as it has the last event
        except aiohttp.ClientError:
            self.last_error = Failure(Reason.CONNECTION_LOST, "the endpoint's stream broke off")
        finally:
            if metered:
                self._meter(metered, bytes(seen))
        return response

    def _meter(self, asked: SentRequest, body: bytes) -> None:
        response, error = read_events(redact(body, self._keys))
        if error:
            self.last_error = classify(read_error(200, {}, error.decode(errors="replace"), asked.encoded))
        if not self.served_model or (asked.body.get("model") == self.arm.model and not self._served_own):
            self.served_model = as_text(response.get("model")) or None
            self._served_own = asked.body.get("model") == self.arm.model
        if usage := read_usage(response["usage"]):
            cost = cost_of_call(self.arm, asked.body, response, usage, asked.at)
            self.usage, self.unmetered = self.usage + usage, self.unmetered - 1
            self.cost = None if cost is None or self.cost is None else self.cost + cost
            self.charged += worst_cost(usage.input, usage.output, self.arm.price) if cost is None else cost


def _uses_the_providers_network(request: Json) -> bool:
    """Whether it asks the provider to search or fetch. That could find the very commit."""
    tools = (as_text(as_dict(tool).get("type")) for tool in as_list(request.get("tools")))
    return (
        any(map(PROVIDERS_TOOL.match, tools))
        or any(request.get(field) is not None for field in ("web_search_options", "search_parameters"))
        or any(request.get(field) for field in ("mcp_servers", "plugins"))
        or as_text(request.get("model")).endswith(":online")
    )


def _refusal(status: int, message: str) -> web.Response:
    error = {"type": "invalid_request_error", "message": message}
    return web.json_response({"type": "error", "error": error}, status=status)


@asynccontextmanager
async def relay_for(arm: AgentArm, socket: Path) -> AsyncIterator[Relay]:
    async with aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(sock_connect=15), trust_env=True) as session:
        relay = Relay(arm, session)
        app = web.Application(client_max_size=4 * MAX_RESPONSE_BYTES)
        app.router.add_route("*", "/{path:.*}", relay.handle)
        runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.05)
        await runner.setup()
        folder = os.open(socket.parent, os.O_RDONLY)
        try:
            await web.TCPSite(runner, "127.0.0.1", 0).start()
            relay.address = RelayAddress(runner.addresses[0][1], socket)
            if sys.platform == "linux":  # for bubblewrap; named through its folder, as a socket's path must be short
                await web.UnixSite(runner, f"/proc/self/fd/{folder}/{socket.name}").start()
            yield relay
        finally:
            await runner.cleanup()
            os.close(folder)
