"""Serving the candidate's reply. Its text goes out at once, and tool calls and JSON wait to be checked."""

import asyncio
from contextlib import suppress

from aiohttp import web
from multidict import CIMultiDict

from pitbird.proxy.access import error_body, headers_back
from pitbird.proxy.exchange import Exchange
from pitbird.proxy.forwarding import cut_off
from pitbird.proxy.upstream import Patient, Upstream
from pitbird.tasks_lib.arms.clients import apply_client, guarded
from pitbird.tasks_lib.arms.endpoint import Response, before_stop
from pitbird.tasks_lib.arms.responses import SentRequest
from pitbird.tasks_lib.arms.wire.stream import MAX_RESPONSE_BYTES, Incoming, TooLargeError, as_stream
from pitbird.tasks_lib.arms.wire.thinking import asks_for_thinking, may_open_thinking
from pitbird.tasks_lib.grading.contract import may_open_a_call, needs_a_call, wanted_schema
from pitbird.tasks_lib.model import Attempt, Failure, Reason
from pitbird.tasks_lib.system.lenient_json import as_object
from pitbird.tasks_lib.system.secrets import redact

EVENTS, OPENING_BYTES = "text/event-stream", 200
PAST_A_STOP = Failure(Reason.BAD_REQUEST, "the endpoint takes no stop sequences, and its reply ran past one")


class CandidateReply(Patient):
    def __init__(self, request: web.Request, exchange: Exchange, candidate: Upstream, seconds: float) -> None:
        super().__init__(seconds)
        self.request, self.exchange, self.candidate = request, exchange, candidate
        self.held = bytearray()
        self.started: web.StreamResponse | None = None  # once the caller has bytes, there is no falling back
        self.attempt, self.text_flows, self.status = Attempt(), False, 0

    async def serve(self) -> web.StreamResponse | None:
        """None if the primary is to answer. While it can, no fault of the proxy's own reaches the caller either."""
        with suppress(ValueError, RecursionError, TypeError, KeyError, AttributeError):
            return await self._serve()
        return None if self.started is None else await self._break_off("a fault in the proxy")

    @property
    def problem(self) -> str:
        failure = self.exchange.candidate[-1].failure if self.exchange.candidate else None
        return failure.reason if failure else Reason.MALFORMED

    async def _serve(self) -> web.StreamResponse | None:
        exchange, case = self.exchange, self.exchange.case
        self.attempt = await self.candidate.ask(exchange, {}, case.max_tokens, False, self)
        attempt = apply_client(guarded, self.attempt, case)
        if (
            attempt.reply
            and self._lacks_stop
            and before_stop(attempt.reply.text, exchange.request["stop"]) != attempt.reply.text
        ):
            attempt = attempt.failing(PAST_A_STOP)
        exchange.candidate.append(attempt)
        is_sound = bool(attempt.reply and attempt.reply.finish in ("stop", "length"))
        if self.started is None:
            return self._whole() if is_sound else None
        reply = self.attempt.reply
        says_why = reply and reply.finish in ("length", "refused") and not self.incoming.joiner.calls_a_tool
        if not (is_sound or (says_why and not self.incoming.joiner.error)):
            return await self._break_off(self.problem)
        with suppress(ConnectionError):
            await self.started.write(self._held())
        return self.started

    async def _break_off(self, why: str) -> web.StreamResponse:
        """End a stream that has begun, with an error that every SDK raises."""
        assert self.started is not None
        with suppress(ConnectionError):
            await self.started.write(as_stream([error_body(f"The reply broke off ({why}). Send the request again.")]))
        cut_off(self.request)
        return self.started

    def cut_as_asked(self, otherwise: web.StreamResponse) -> web.StreamResponse:
        """A call or JSON that says that the caller's limit cut it, which is better than a failing primary's error."""
        reply = self.attempt.reply
        is_cut = reply and reply.finish == "length" and not (reply.cut_early or reply.leaks_thinking)
        return self._whole() if is_cut and self.exchange.case.max_tokens and self.status == 200 else otherwise

    async def read(self, sent: SentRequest, response: Response, incoming: Incoming, deadline: asyncio.Timeout) -> None:
        self.sent, self.response, self.incoming, self.status = sent, response, incoming, response.status
        self.held.clear()
        case = self.exchange.case
        is_checked_whole = needs_a_call(case) or wanted_schema(case) is not None or self._lacks_stop
        self.may_flow = bool(self.exchange.request.get("stream")) and response.status == 200 and not is_checked_whole
        await super().read(sent, response, incoming, deadline)

    @property
    def _lacks_stop(self) -> bool:
        return bool(self.exchange.request.get("stop")) and "stop" not in self.sent.body

    async def take(self, events: bytes) -> None:
        self.held += events
        if len(self.held) > 4 * MAX_RESPONSE_BYTES:
            raise TooLargeError
        joiner = self.incoming.joiner
        if not self.may_flow or joiner.calls_a_tool or joiner.ended or joiner.error:
            return
        if not self.text_flows:
            opening = joiner.text[:OPENING_BYTES].decode(errors="replace")
            may_think = may_open_thinking(opening) and not asks_for_thinking(self.sent.encoded)
            self.text_flows = bool(opening.strip()) and not (may_think or may_open_a_call(opening, self.exchange.case))
            is_reasoning = joiner.size > len(joiner.text) and not (opening.strip() or self.exchange.case.tools)
            if not (self.text_flows or is_reasoning):
                return
        try:
            if self.started is None:
                self.started = web.StreamResponse(headers=self._headers(EVENTS))
                await self.started.prepare(self.request)
            await self.started.write(redact(bytes(self.held), self.candidate.keys))
        except ConnectionError:
            raise asyncio.CancelledError from None  # the caller has hung up, which is no fault of the candidate's
        self.held.clear()

    def _held(self) -> bytes:
        return redact(bytes(self.held) + self.incoming.last_events, self.candidate.keys)

    def _headers(self, kind: str) -> CIMultiDict[str]:
        headers = headers_back(self.response.headers, self.candidate.keys, self.candidate.side)
        if not headers.get("content-type", "").startswith(kind):
            headers["content-type"] = kind
        return headers

    def _whole(self) -> web.Response:
        """In the form that the caller asked for, whichever the endpoint sent."""
        request, raw = self.exchange.request, self.attempt.raw
        if not request.get("stream"):
            return web.Response(body=raw.encode(), headers=self._headers("application/json"))
        body = self._held() if self.incoming.is_stream else as_stream(self.exchange.api.events(as_object(raw), request))
        return web.Response(body=body, headers=self._headers(EVENTS))
