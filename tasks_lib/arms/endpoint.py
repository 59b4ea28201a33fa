"""One attempt on an endpoint, whichever HTTP client carries it."""

import asyncio
import time
from collections.abc import AsyncIterable, Callable, Mapping
from contextlib import AbstractAsyncContextManager
from datetime import UTC, datetime
from typing import NamedTuple

import aiohttp
import msgspec
from msgspec.structs import replace

from pitbird.tasks_lib.arms.adaptations import UNSTREAMED_FOR_USAGE, Adaptation
from pitbird.tasks_lib.arms.credentials import credentials
from pitbird.tasks_lib.arms.cut_prompts import CutPrompts
from pitbird.tasks_lib.arms.dialect import TO_RESPONSES, Dialect
from pitbird.tasks_lib.arms.output_limit import MOST_TOKENS, users_limit
from pitbird.tasks_lib.arms.responses import SentRequest, read_response
from pitbird.tasks_lib.arms.wire.apis import Api, merged
from pitbird.tasks_lib.arms.wire.chat import limit_in, request_for
from pitbird.tasks_lib.arms.wire.errors import ApiError
from pitbird.tasks_lib.arms.wire.parts import ONLY_IN, given, without
from pitbird.tasks_lib.arms.wire.stream import MAX_RESPONSE_BYTES, Incoming, TooLargeError
from pitbird.tasks_lib.grading.usability import loops
from pitbird.tasks_lib.model import ApiArm, Attempt, Case, Failure, Json, Reason, Reply, unbilled
from pitbird.tasks_lib.system.lenient_json import as_dict, as_list, as_text
from pitbird.tasks_lib.system.secrets import redact

MOST_RESENDS = 12
STREAMED = {"stream": True, "stream_options": {"include_usage": True}}
GROWN = "the output limit is raised, because replies need more room than the default"
BROKEN = Attempt(failure=Failure(Reason.CONNECTION_LOST, "the connection broke before the response was whole"))


class Response(NamedTuple):
    status: int
    headers: Mapping[str, str]
    chunks: AsyncIterable[bytes]


Post = Callable[[Api, bytes], AbstractAsyncContextManager[Response]]  # raises OSError or aiohttp's errors


class Reader:
    """Reads a response to its end. The proxy has one that passes it on meanwhile."""

    async def read(self, sent: SentRequest, response: Response, incoming: Incoming, deadline: asyncio.Timeout) -> None:
        async for chunk in response.chunks:
            incoming.feed(chunk)


WHOLE = Reader()


class Tried(NamedTuple):
    """An adaptation, with the request that called for it and how that went."""

    adaptation: Adaptation
    body: Json
    attempt: Attempt
    error: ApiError


async def read_capped(chunks: AsyncIterable[bytes]) -> bytes:
    body = bytearray()
    async for chunk in chunks:
        body += chunk
        if len(body) > MAX_RESPONSE_BYTES:
            raise TooLargeError
    return bytes(body)


class Endpoint:
    """One API of one arm's endpoint. Unless it is `live`, and so answers a caller, it may move to Responses."""

    def __init__(self, arm: ApiArm, api: Api, live: bool = False) -> None:
        self.arm, self.api = arm, api
        self.dialect, self.cuts = Dialect(arm, api, may_move=not live), CutPrompts()
        self.keys = credentials(arm)
        self._has_counted: dict[bool, bool] = {}  # whether a stream has had its usage, and whether another reply has

    async def call(self, post: Post, case: Case, number: int, limit: int) -> Attempt:
        """Ask a case, as a stream unless only unstreamed replies say what they cost."""
        asked, counted = request_for(self.arm, case), self._has_counted
        streams = self.arm.stream and counted.get(True, True) >= counted.get(False, True)
        request = self.api.from_chat(without(asked, ONLY_IN) | (STREAMED if streams else {}))
        request = given(merged(request, as_dict(asked.get(ONLY_IN)).get(self.api.NAME, {})))
        attempt = await self.send(post, request, limit, not users_limit(self.arm, case), self.arm.timeout)
        if attempt.reply and attempt.reply.finish == "stop":
            was_streamed = attempt.first_token_seconds is not None
            counted[was_streamed] = counted.get(was_streamed, False) or bool(attempt.usage)
            if counted == {True: False, False: True}:
                self.dialect.notes[UNSTREAMED_FOR_USAGE] = None
        return _stopped(attempt, (asked | self.arm.extra_body).get("stop"))

    async def send(
        self, post: Post, request: Json, limit: int | None, own_limit: bool, timeout: float, reader: Reader = WHOLE
    ) -> Attempt:
        """Send a request. One that is rejected for its form costs nothing, so it is adapted and sent again at once.

        `own_limit` says that pitbird chose the output limit, and not the user.
        """
        body, guessed = self.dialect.finish(request, limit)
        tried: Tried | None = None
        for _ in range(MOST_RESENDS):
            started = time.perf_counter()
            attempt, error = await self._exchange(post, body, timeout, reader)
            if tried and tried.adaptation is TO_RESPONSES and error and error.status in (404, 405, 501):
                self.dialect.may_move, (_, body, attempt, error) = False, tried  # a gateway in between lacks it
            elif tried and _helped(tried.error, error):
                self.dialect.learn(tried.adaptation)
            if not (error and (adaptation := self.dialect.adaptation_for(body, error))):
                break
            tried, guessed = Tried(adaptation, body, attempt, error), guessed or adaptation.guessed
            body = adaptation.apply(body)
        if error and attempt.failure and attempt.failure.reason == Reason.BAD_REQUEST:
            attempt = self._blaming_a_setting(attempt, error)
        if guessed or (own_limit and limit_in(body) == limit):
            attempt = self._unless_cut(attempt, limit_in(body) or 0, can_grow=not guessed)
        return replace(attempt, seconds=time.perf_counter() - started, adapted=tuple(self.dialect.notes))

    def _blaming_a_setting(self, attempt: Attempt, error: ApiError) -> Attempt:
        if not (setting := self.dialect.rejected_setting(error)):
            return attempt
        detail = f"the endpoint rejects {setting} ({error.detail})"
        return replace(attempt, failure=Failure(Reason.BAD_SETTING, detail, "stop_arm"))

    def _unless_cut(self, attempt: Attempt, limit: int, can_grow: bool) -> Attempt:
        """Turn a reply that ran into a limit of pitbird's choosing into a failure, unless it was looping."""
        reply = attempt.reply
        if not (reply and limit) or not _ran_into(limit, reply) or loops(reply):
            return attempt
        detail = f"the reply was cut at {limit:,} tokens, a limit that pitbird chose; set `max_tokens` for this arm"
        if grows := can_grow and limit < MOST_TOKENS:
            self.dialect.notes[GROWN] = None
        return attempt.failing(Failure(Reason.OUTPUT_LIMIT, detail, "grow" if grows else "give_up"))

    async def _exchange(
        self, post: Post, body: Json, timeout: float, reader: Reader
    ) -> tuple[Attempt, ApiError | None]:
        sent, api = SentRequest(body, msgspec.json.encode(body), datetime.now(UTC)), self.dialect.api_of(body)
        incoming = Incoming(api.joiner())
        try:
            async with asyncio.timeout(timeout) as deadline, post(api, sent.encoded) as response:
                await reader.read(sent, response, incoming, deadline)
        except TooLargeError:
            detail = f"the response is over {MAX_RESPONSE_BYTES >> 20} MB"
            return Attempt(failure=Failure(Reason.TOO_LARGE, detail, "give_up")), None
        except (OSError, aiohttp.ClientError) as error:
            if not (incoming.joiner.ended or incoming.joiner.error):
                return self._no_response(error, timeout), None
        if (content := incoming.body()) is None:
            return BROKEN, None
        attempt, complaint = read_response(self.arm, api, sent, *response[:2], redact(content, self.keys))
        attempt = replace(attempt, first_token_seconds=incoming.first_token_seconds)
        if not complaint and attempt.reply and attempt.usage:
            cut = self.cuts.failure(body, len(sent.encoded), attempt.usage.input, attempt.reply)
            attempt = attempt.failing(cut) if cut else attempt
        return attempt, complaint

    def _no_response(self, error: BaseException, timeout: float) -> Attempt:
        cause: BaseException | None = error
        while cause:
            if isinstance(cause, aiohttp.ClientConnectorError | aiohttp.ConnectionTimeoutError):
                return unbilled(Failure(Reason.UNREACHABLE, f"no connection to {self.arm.base_url}: {cause}"))
            cause = cause.__cause__
        if isinstance(error, TimeoutError):
            return Attempt(failure=Failure(Reason.TIMEOUT, f"no response within {timeout:g} s"))
        return BROKEN


def _ran_into(limit: int, reply: Reply) -> bool:
    """Whether this limit cut the reply, and not the server."""
    if reply.finish == "malformed":
        return len(reply.text) > 2 * limit
    if reply.finish == "length":
        return not reply.cut_early
    return reply.at_limit and reply.finish == "stop"


def _helped(before: ApiError, after: ApiError | None) -> bool:
    """Whether the complaint went away. A 5xx or a 429 shows neither."""
    return after is None or (after.status in (400, 413, 422) and after.message != before.message)


def _stopped(attempt: Attempt, stop: object) -> Attempt:
    """What the endpoint would have sent, had it taken these stop sequences."""
    if not (stop and attempt.reply):
        return attempt
    return replace(attempt, reply=replace(attempt.reply, text=before_stop(attempt.reply.text, stop)))


def before_stop(text: str, stop: object) -> str:
    for sequence in filter(None, map(as_text, as_list(stop) or [stop])):
        text = text.partition(sequence)[0]
    return text
