"""One attempt on an OpenAI-compatible endpoint, whichever HTTP client carries it."""

import asyncio
import time
from collections.abc import AsyncIterable, Awaitable, Callable, Mapping
from datetime import UTC, datetime

import aiohttp
import msgspec
from msgspec.structs import replace

from pitbird.tasks_lib.arms.credentials import credentials
from pitbird.tasks_lib.arms.cut_prompts import CutPrompts
from pitbird.tasks_lib.arms.dialect import Adaptation, Dialect
from pitbird.tasks_lib.arms.output_limit import MOST_TOKENS, users_limit
from pitbird.tasks_lib.arms.responses import SentRequest, read_response
from pitbird.tasks_lib.arms.wire.chat import limit_in, request_for
from pitbird.tasks_lib.arms.wire.errors import ApiError
from pitbird.tasks_lib.grading.usability import loops
from pitbird.tasks_lib.model import ApiArm, Attempt, Case, Failure, Json, Reason, Reply, Usage, unbilled
from pitbird.tasks_lib.system.lenient_json import as_list, as_text
from pitbird.tasks_lib.system.secrets import redact

MAX_RESPONSE_BYTES = 16 << 20
MOST_RESENDS = 12
GROWN = "the output limit is raised, because replies need more room than the default"

Response = tuple[int, Mapping[str, str], bytes]


class TooLargeError(Exception):
    pass


async def read_capped(chunks: AsyncIterable[bytes]) -> bytes:
    body = bytearray()
    async for chunk in chunks:
        body += chunk
        if len(body) > MAX_RESPONSE_BYTES:
            raise TooLargeError
    return bytes(body)


class Endpoint:
    """One arm's endpoint. `post` sends a body, and raises OSError or aiohttp's errors if no response comes."""

    def __init__(self, arm: ApiArm, post: Callable[[bytes], Awaitable[Response]]) -> None:
        self.arm, self.post = arm, post
        self.dialect, self.cuts = Dialect(arm), CutPrompts()
        self.keys = credentials(arm)

    async def call(self, case: Case, number: int, limit: int) -> Attempt:
        return await self.send(request_for(self.arm, case), limit, not users_limit(self.arm, case), self.arm.timeout)

    async def send(self, request: Json, limit: int | None, own_limit: bool, timeout: float) -> Attempt:
        """Send a request. One that is rejected for its form costs nothing, so it is adapted and sent again at once.

        `own_limit` says that pitbird chose the output limit, and not the user.
        """
        body, guessed = self.dialect.finish(request, limit)
        tried: tuple[Adaptation, ApiError] | None = None
        for _ in range(MOST_RESENDS):
            started = time.perf_counter()
            attempt, error = await self._exchange(body, timeout)
            if tried and _helped(tried[1], error):
                self.dialect.learn(tried[0])
            if not (error and (adaptation := self.dialect.adaptation_for(body, error))):
                break
            body, guessed, tried = adaptation.apply(body), guessed or adaptation.guessed, (adaptation, error)
        if error and attempt.failure and attempt.failure.reason == Reason.BAD_REQUEST:
            attempt = self._blaming_a_setting(attempt, error)
        if guessed or (own_limit and limit_in(body) == limit):
            attempt = self._unless_cut(attempt, limit_in(body) or 0, can_grow=not guessed)
        if "stop" not in body and (stop := (request | self.arm.extra_body).get("stop")) and attempt.reply:
            attempt = replace(attempt, reply=replace(attempt.reply, text=_before_stop(attempt.reply.text, stop)))
        return replace(attempt, seconds=time.perf_counter() - started, adapted=tuple(self.dialect.notes))

    def _blaming_a_setting(self, attempt: Attempt, error: ApiError) -> Attempt:
        if not (setting := self.dialect.rejected_setting(error)):
            return attempt
        detail = f"the endpoint rejects {setting} ({error.detail})"
        return replace(attempt, failure=Failure(Reason.BAD_SETTING, detail, "stop_arm"))

    def _unless_cut(self, attempt: Attempt, limit: int, can_grow: bool) -> Attempt:
        """Turn a reply that ran into a limit of pitbird's choosing into a failure, unless it was looping."""
        reply, usage = attempt.reply, attempt.usage
        if not (reply and limit) or not _ran_into(limit, reply, usage) or loops(reply):
            return attempt
        detail = f"the reply was cut at {limit:,} tokens, a limit that pitbird chose; set `max_tokens` for this arm"
        if grows := can_grow and limit < MOST_TOKENS:
            self.dialect.notes[GROWN] = None
        return attempt.failing(Failure(Reason.OUTPUT_LIMIT, detail, "grow" if grows else "give_up"))

    async def _exchange(self, body: Json, timeout: float) -> tuple[Attempt, ApiError | None]:
        sent = SentRequest(body, msgspec.json.encode(body), datetime.now(UTC))
        try:
            async with asyncio.timeout(timeout):
                status, headers, content = await self.post(sent.encoded)
        except TooLargeError:
            detail = f"the response is over {MAX_RESPONSE_BYTES >> 20} MB"
            return Attempt(failure=Failure(Reason.TOO_LARGE, detail, "give_up")), None
        except (OSError, aiohttp.ClientError) as error:
            return self._no_response(error, timeout), None
        attempt, complaint = read_response(self.arm, sent, status, headers, redact(content, self.keys))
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
        return Attempt(failure=Failure(Reason.CONNECTION_LOST, "the connection broke before the response was whole"))


def _ran_into(limit: int, reply: Reply, usage: Usage | None) -> bool:
    """Whether this limit cut the reply, and not the server. A count of 0 means that reasoning is not counted."""
    if reply.finish == "malformed":
        return len(reply.text) > 2 * limit
    if reply.finish == "length":
        return not usage or not 0 < usage.output < 0.9 * limit
    return reply.at_limit and reply.finish == "stop"


def _helped(before: ApiError, after: ApiError | None) -> bool:
    """Whether the complaint went away. A 5xx or a 429 shows neither."""
    return after is None or (after.status in (400, 413, 422) and after.message != before.message)


def _before_stop(text: str, stop: object) -> str:
    """What the endpoint would have sent, had it taken these stop sequences."""
    for sequence in filter(None, map(as_text, as_list(stop) or [stop])):
        text = text.partition(sequence)[0]
    return text
