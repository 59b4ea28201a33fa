"""Routing each request to the primary or the candidate."""

import json
import re
import time

from aiohttp import web
from msgspec.structs import replace

from pitbird.proxy.access import OF_OTHER_MODELS, for_either_arm, is_allowed, is_served, path_of, refusal
from pitbird.proxy.exchange import Exchange
from pitbird.proxy.forwarding import forward
from pitbird.proxy.mirror import SECRET, Mirror
from pitbird.proxy.serving import CandidateReply
from pitbird.proxy.state import RolloutState
from pitbird.proxy.upstream import Upstream
from pitbird.tasks_lib.arms.adaptations import FOREIGN_THINKING
from pitbird.tasks_lib.arms.endpoint import BROKEN
from pitbird.tasks_lib.arms.responses import SentRequest, read_response
from pitbird.tasks_lib.arms.wire.apis import APIS, Api, merged
from pitbird.tasks_lib.arms.wire.chat import request_case
from pitbird.tasks_lib.arms.wire.parts import text_in
from pitbird.tasks_lib.arms.wire.responses import without_state
from pitbird.tasks_lib.arms.wire.stream import Incoming
from pitbird.tasks_lib.cases.traffic.format import UnusableError
from pitbird.tasks_lib.model import Attempt, Json, Reason, digest
from pitbird.tasks_lib.system.lenient_json import as_object
from pitbird.tasks_lib.system.secrets import secret_among

BY_PATH = {api.PATH: api for api in APIS.values()}
UNKNOWN_STATE = re.compile(
    rf"previous_response_not_found|(response|item) with id.*not found|{FOREIGN_THINKING.pattern}", re.I
)
NOT_FOUND = (400, 404)
NO_LIMIT = {"max_tokens": None}
CALLERS_FAULT = (Reason.BAD_REQUEST, Reason.TOO_LARGE)


class Proxy:
    def __init__(self, state: RolloutState, token: str) -> None:
        self.state, self.token = state, token

    async def handle(self, request: web.Request) -> web.StreamResponse:
        path, allowed, mirror = path_of(request), is_allowed(request, self.token), self.state.mirror
        settings = mirror.rollout.settings
        if path == "/health":
            details = {
                "stage": self.state.stage.stage,
                "candidate_up": not mirror.breaker.tripped,
                "queued": mirror.queue.qsize(),
            }
            return web.json_response({"status": "ok"} | (details | mirror.counts if allowed else {}))
        if not allowed:
            return refusal(401, f"Send the token in ${settings.token_env} as the API key.")
        if not is_served(request, path):
            passed_on = ", ".join(("/models", *OF_OTHER_MODELS))
            return refusal(404, f"The proxy serves {', '.join(BY_PATH)}, and passes on {passed_on}.")
        try:
            raw = await request.clone(client_max_size=settings.max_body_mb << 20).read()
        except web.HTTPRequestEntityTooLarge:
            return refusal(413, f"The body is over {settings.max_body_mb} MB; raise max_body_mb.")
        body = {} if path in OF_OTHER_MODELS else as_object(raw)
        if path in OF_OTHER_MODELS or ("model" in body and settings.models and body["model"] not in settings.models):
            return await forward(request, mirror.primary, path, raw)
        return await Routing(self.state, request, path, raw, body).answer()


class Routing:
    """One request for the rollout's model. It keeps the stage and the arms that it began with."""

    def __init__(self, state: RolloutState, request: web.Request, path: str, raw: bytes, body: Json) -> None:
        self.request, self.path, self.raw, self.body = request, path, raw, body
        self.state, self.stage, self.at = state, state.stage, state.clock()
        self.mirror: Mirror = state.mirror
        self.rollout = self.mirror.rollout
        self.api = BY_PATH.get(path) if body and request.method == "POST" else None
        self.left_out = ""  # why it is outside the rollout

    async def answer(self) -> web.StreamResponse:
        try:
            return await self._route()
        finally:
            if self.left_out:
                self.mirror.leave_out(self.stage, self.left_out)

    async def _route(self) -> web.StreamResponse:
        if self.api and not self.state.is_current:
            self.mirror.miss_for_want_of_a_key(self.state.configured_stage, self.at)
        if self.stage.stage == "finished":
            return await self._forward(self.mirror.candidate)
        if not (self.api and self.state.is_current):
            return await self._from_primary()
        self.mirror.volumes[self.stage.id].count(self.at)
        if not (exchange := self._exchange(self.api, self.body)):
            return await self._from_primary()
        if self.stage.stage == "shadowing":
            return await self._from_primary(exchange if self.mirror.is_due(exchange) else None)
        if self.stage.stage == "canary" and not self._in_canary(exchange):
            return await self._from_primary()
        if self._holds_a_secret():
            self.left_out = SECRET
            return await self._from_primary()
        return await self._from_candidate(exchange)

    def _exchange(self, api: Api, body: Json) -> Exchange | None:
        """None if the request cannot take part, which is noted with its reason."""
        try:
            if api.NAME not in self.rollout.apis:
                raise UnusableError(f"it is for {api.PATH}, which is not among the rollout's `apis`")
            case = request_case(api.to_chat(body))
        except (UnusableError, RecursionError) as error:
            self.left_out = self.left_out or str(error)
            return None
        return Exchange(self.stage, self.at, api, self.body, for_either_arm(self.request), case, len(self.raw))

    def _holds_a_secret(self) -> bool:
        return bool(secret_among(self.body, self.rollout.config.secrets.allow))

    def _in_canary(self, exchange: Exchange) -> bool:
        """Choose by the conversation's id or else its opening, which every later turn repeats."""
        opening = next((m.get("content") for m in exchange.case.messages if m["role"] == "user"), "")
        conversation = self.request.headers.get("x-conversation-id") or [
            self.body.get("user"),
            text_in(opening) or opening,
        ]
        return int(digest(self.rollout.pair, ascii(conversation)), 16) / 16**16 < self.rollout.settings.canary_share

    async def _from_candidate(self, exchange: Exchange) -> web.StreamResponse:
        reply, response = self._candidates_reply(exchange), None
        try:
            if (response := await reply.serve()) is not None:
                return response
            response = await self._ask_primary(exchange)
            return reply.cut_as_asked(otherwise=response) if response.status != 200 else response
        finally:
            self._report(exchange, was_answered=response is not None)

    def _candidates_reply(self, exchange: Exchange) -> CandidateReply:
        return CandidateReply(self.request, exchange, self.mirror.candidate, self.rollout.settings.candidate_timeout)

    def _report(self, exchange: Exchange, was_answered: bool) -> None:
        """A request that the primary rejects too says nothing of the candidate.

        A failure is drawn for the sample like any other request, or failures would make up most of it.
        """
        if not exchange.candidate or (exchange.primary and _is_callers_fault(exchange.primary[-1])):
            return
        exchange.sampled = self.mirror.is_due(exchange)
        if exchange.sampled and (exchange.primary or was_answered):
            self.mirror.offer(exchange)
        else:
            self.mirror.record(exchange)

    async def _continue_on_candidate(self, api: Api, not_found: web.Response) -> web.StreamResponse:
        """Only the candidate may have this conversation's state, so a damaged reply is an error, and no fallback."""
        if not (exchange := self._exchange(api, without_state(self.body))):
            return not_found
        reply, exchange.sampled = self._candidates_reply(exchange), False
        try:
            if (response := await reply.serve()) is not None:
                return response
            problem = f"The candidate, which began this conversation, gave no usable reply ({reply.problem})."
            return not_found if reply.status in NOT_FOUND else reply.cut_as_asked(otherwise=refusal(502, problem))
        finally:
            if reply.status not in NOT_FOUND:
                self.left_out = ""
                self.mirror.volumes[self.stage.id].continued += 1
                self.mirror.record(exchange)

    async def _from_primary(self, exchange: Exchange | None = None) -> web.StreamResponse:
        """A conversation that the candidate began, and whose state it alone has, is finished there."""
        try:
            response = await (self._ask_primary(exchange) if exchange else self._forward(self.mirror.primary))
        finally:
            if exchange and exchange.primary and exchange.primary[-1].reply:
                self.mirror.offer(exchange)
            elif exchange and exchange.primary and not _is_callers_fault(exchange.primary[-1]):
                self.mirror.miss(exchange, "primary")
        if isinstance(response, web.Response) and response.status in NOT_FOUND and self.state.has_served:
            is_unknown = UNKNOWN_STATE.search(bytes(response.body or b"").decode(errors="replace"))  # type: ignore[arg-type]
            if is_unknown and self.state.is_current and not self._holds_a_secret():
                if self.api:
                    return await self._continue_on_candidate(self.api, response)
                theirs = await self._forward(self.mirror.candidate)
                return theirs if theirs.status == 200 else response
        return response

    async def _ask_primary(self, exchange: Exchange) -> web.StreamResponse:
        """Forward the request, and note the answer unless the caller hangs up before its end."""
        primary, incoming, status = self.mirror.primary, Incoming(exchange.api.joiner()), 200
        try:
            response = await self._forward(primary, incoming)
            status = response.status
            return response
        except BaseException:
            status = 200 if incoming.joiner.ended else 0
            raise
        finally:
            body = incoming.body()
            if body is not None and status:
                # The caller got this reply as it was, so it is the reference even at its limit.
                sent = SentRequest(exchange.request | NO_LIMIT | {"model": primary.arm.model}, self.raw, self.at)
                answered = read_response(primary.arm, exchange.api, sent, status, {}, body)[0]
                seconds = time.perf_counter() - incoming.started
                exchange.primary.append(
                    replace(answered, raw="", seconds=seconds, first_token_seconds=incoming.first_token_seconds)
                )
                exchange.size += len(body)
            elif status:
                exchange.primary.append(BROKEN)

    async def _forward(self, to: Upstream, incoming: Incoming | None = None) -> web.StreamResponse:
        """The body is passed on byte for byte, unless it must name the arm's model or have its settings."""
        body, raw, model = self.body, self.raw, self.body.get("model")
        is_ours = self.api and (self.api.NAME in (*self.rollout.apis, to.arm.api))
        if self.api and is_ours:
            body = merged(body, to.endpoints[self.api.NAME].dialect.own_fields)
        elif model and model in (self.rollout.name, self.rollout.primary.model, *self.rollout.settings.models):
            body = body | {"model": to.arm.model}
        return await forward(
            self.request, to, self.path, raw if body == self.body else json.dumps(body).encode(), incoming
        )


def _is_callers_fault(primary: Attempt) -> bool:
    return bool(primary.failure and primary.failure.reason in CALLERS_FAULT)
