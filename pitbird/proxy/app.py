"""Routing each request to the primary or the candidate."""

import asyncio
import hmac
import ipaddress
import json
import random
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime

import aiohttp
from aiohttp import web

from pitbird.proxy.breaker import Breaker
from pitbird.proxy.mirror import Exchange, Mirror
from pitbird.proxy.upstream import Upstream
from pitbird.tasks_lib.arms.clients import apply_client, guarded
from pitbird.tasks_lib.arms.endpoint import MAX_RESPONSE_BYTES, TooLargeError, read_capped
from pitbird.tasks_lib.arms.wire.chat import PATH, as_events, read_reply, request_case
from pitbird.tasks_lib.cases.traffic.format import UnusableError
from pitbird.tasks_lib.model import Attempt, Failure, Json, Reason, digest
from pitbird.tasks_lib.rollout.records import expire_bodies
from pitbird.tasks_lib.rollout.stages import Rollout
from pitbird.tasks_lib.system.lenient_json import as_object
from pitbird.tasks_lib.system.secrets import redact, secret_among, without_keys

PASSED_THROUGH = ("/models", "/embeddings", "/completions", "/moderations", "/responses")
PASSED_BACK = ("content-type", "retry-after", "x-request-id", "x-ratelimit-", "openai-")
NOT_COMPARABLE = ("functions", "audio", "web_search_options")
SERVED_BY = "x-pitbird-served-by"
TICK_SECONDS = 0.25


def is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost"


def refusal(status: int, message: str) -> web.Response:
    return web.json_response({"error": {"message": message, "type": "pitbird_proxy"}}, status=status)


class Proxy:
    def __init__(
        self, rollout: Rollout, session: aiohttp.ClientSession, token: str, clock: Callable[[], datetime]
    ) -> None:
        self.rollout, self.settings, self.token, self.clock = rollout, rollout.settings, token, clock
        self.breaker = Breaker()
        self.primary = Upstream(rollout.primary, session)
        self.candidate = Upstream(rollout.candidate, session, self.breaker)
        self.mirror = Mirror(rollout, self.primary, self.candidate, clock)
        self.stage = rollout.current()

    async def maintain(self) -> None:
        for tick in range(1 << 62):
            with suppress(OSError):  # a read that fails changes nothing
                self.stage = self.rollout.current()
                if tick % 4 == 0:
                    await self.mirror.budget.sync()
                if tick % 240 == 0:
                    expire_bodies(self.rollout)
            await asyncio.sleep(TICK_SECONDS)

    def _allowed(self, request: web.Request) -> bool:
        """Check the token. With none, a web page that the user has open must not be able to spend the primary's key."""
        if not self.token:
            return "Origin" not in request.headers and is_loopback(request.url.host or "")
        offered = request.headers.get("Authorization", "").encode(errors="replace")
        return hmac.compare_digest(offered, f"Bearer {self.token}".encode())

    async def handle(self, request: web.Request) -> web.StreamResponse:
        path, allowed = request.path.removeprefix("/v1"), self._allowed(request)
        if path == "/health":
            queued = self.mirror.queue.qsize()
            details = {"stage": self.stage.stage, "candidate_up": not self.breaker.tripped, "queued": queued}
            return web.json_response({"status": "ok"} | (details | self.mirror.counts if allowed else {}))
        if not allowed:
            return refusal(401, f"Send the token in ${self.settings.token_env} as the API key.")
        if path not in (*PASSED_THROUGH, PATH):
            return refusal(404, f"The proxy serves /v1/chat/completions, and passes on {', '.join(PASSED_THROUGH)}.")
        try:
            raw = await request.read()
        except web.HTTPRequestEntityTooLarge:
            return refusal(413, f"The body is over {self.settings.max_body_mb} MB; raise max_body_mb.")
        body = as_object(raw) if path == PATH else {}
        if not body or (self.settings.models and body.get("model") not in self.settings.models):
            return await self._forward(request, path, raw)
        return await self._chat(request, raw, body)

    async def _chat(self, request: web.Request, raw: bytes, body: Json) -> web.StreamResponse:
        arm, stage = self.primary.arm, self.stage.stage
        if body.get("model") != arm.model or arm.own_fields:
            raw = json.dumps(body | arm.own_fields | {"model": arm.model}).encode()
        exchange = Exchange(self.stage, self.clock(), body, len(raw))
        comparable = body.get("n") in (None, 1) and not any(field in body for field in NOT_COMPARABLE)
        if comparable and stage != "shadowing" and (stage == "promoted" or self._in_canary(request, body)):
            # No fault of the proxy's own may reach the caller either: the primary is always there.
            with suppress(UnusableError, ValueError, RecursionError, TypeError, KeyError, AttributeError):
                if response := await self._from_candidate(exchange):
                    return response
        watched = comparable and (stage == "shadowing" or bool(exchange.candidate))
        return await self._forward(request, PATH, raw, exchange if watched else None)

    def _in_canary(self, request: web.Request, body: Json) -> bool:
        """Choose by the conversation's id or else its opening, which every later turn repeats."""
        messages = body["messages"] if isinstance(body.get("messages"), list) else []
        opening = next((at for at, m in enumerate(messages) if isinstance(m, dict) and m.get("role") == "user"), 0)
        conversation = request.headers.get("x-conversation-id") or [body.get("user"), messages[opening : opening + 1]]
        return int(digest(self.rollout.pair, ascii(conversation)), 16) / 16**16 < self.settings.canary_share

    async def _from_candidate(self, exchange: Exchange) -> web.Response | None:
        body, case = exchange.request, request_case(exchange.request)
        if secret_among(body, self.rollout.config.secrets.allow):
            self.mirror.counts["secrets"] += 1
            return None
        attempt = await self.candidate.ask(body, case.max_tokens, False, self.settings.candidate_timeout)
        attempt = apply_client(guarded, attempt, case.tools)
        exchange.candidate.append(attempt)
        if not attempt.reply or attempt.reply.finish != "stop":
            return None
        if body.get("stop") and (whole := read_reply(as_object(attempt.raw))) and whole.text != attempt.reply.text:
            return None  # the endpoint takes no stop sequences, and its reply ran past one
        content, kind = attempt.raw.encode(), "application/json"
        if body.get("stream"):
            with_usage = bool((body.get("stream_options") or {}).get("include_usage"))
            content, kind = as_events(as_object(attempt.raw), with_usage), "text/event-stream"
        if exchange.stage.stage == "canary" or random.random() < self.settings.promoted_sample:
            self.mirror.offer(exchange)
        else:
            self.mirror.record(exchange, case=case)
        return web.Response(body=content, content_type=kind, headers={SERVED_BY: "candidate"})

    async def _forward(
        self, request: web.Request, path: str, raw: bytes, exchange: Exchange | None = None
    ) -> web.StreamResponse:
        """Pass on the primary's answer as it comes. The caller's own credentials go no further than this."""
        primary, started, seen = self.primary, time.perf_counter(), bytearray()
        response: web.StreamResponse | None = None
        status, streamed = 502, False
        try:
            url, keys = f"{primary.arm.base_url}{path}", primary.endpoint.keys
            timeout = aiohttp.ClientTimeout(sock_connect=15, sock_read=primary.arm.timeout)
            async with primary.session.request(
                request.method, url, data=raw or None, headers=primary.headers, allow_redirects=False, timeout=timeout
            ) as upstream:
                wanted = (pair for pair in upstream.headers.items() if pair[0].lower().startswith(PASSED_BACK))
                headers = without_keys(wanted, keys) | {SERVED_BY: "primary"}
                streamed = upstream.content_type == "text/event-stream"
                if upstream.status != 200:
                    status = upstream.status
                    said = await read_capped(upstream.content.iter_any())
                    return web.Response(status=status, body=redact(said, keys), headers=headers)
                if not streamed and (upstream.content_length or MAX_RESPONSE_BYTES) < MAX_RESPONSE_BYTES:
                    seen += await upstream.read()
                    status = 200
                    return web.Response(body=redact(bytes(seen), keys), headers=headers)
                response = web.StreamResponse(headers=headers)
                await response.prepare(request)
                async for chunk in upstream.content.iter_any():
                    seen += chunk if len(seen) < MAX_RESPONSE_BYTES else b""
                    await response.write(redact(chunk, keys))
                status = 200
                return response
        except (aiohttp.ClientError, OSError, TooLargeError) as error:
            if response is None:
                return refusal(502, f"The primary gave no response ({type(error).__name__}).")
            if request.transport:
                request.transport.abort()  # a stream that was cut must not look as if it ended
            return response
        finally:
            if exchange:
                self._after_primary(exchange, status, (bytes(seen), streamed, time.perf_counter() - started))

    def _after_primary(self, exchange: Exchange, status: int, answer: tuple[bytes, bool, float]) -> None:
        if status == 200:
            exchange.primary_bytes, exchange.size = answer, exchange.size + len(answer[0])
        elif not exchange.candidate or status in (400, 413, 422):  # nothing to compare with, or the caller's own fault
            return
        else:
            exchange.primary.append(Attempt(failure=Failure(Reason.SERVER_ERROR)))
        self.mirror.offer(exchange)
