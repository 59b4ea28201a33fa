"""One attempt on an OpenAI-compatible endpoint, whichever HTTP client carries it."""

import asyncio
import time
from collections.abc import AsyncIterable, Awaitable, Callable, Mapping

import aiohttp
import msgspec
from msgspec.structs import replace

from pitbird.tasks_lib.arms.arm import Arm, credentials
from pitbird.tasks_lib.arms.requests import Dialect
from pitbird.tasks_lib.arms.responses import read_response
from pitbird.tasks_lib.cases.case import Case
from pitbird.tasks_lib.records import Attempt, Failure, Json, unbilled
from pitbird.tasks_lib.secrets import redact

MAX_RESPONSE_BYTES = 16 << 20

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
    """`post` sends a body and raises ConnectionError, or aiohttp's own errors, when no response comes."""

    def __init__(self, arm: Arm, post: Callable[[bytes], Awaitable[Response]]) -> None:
        self.arm, self.post = arm, post
        self.dialect = Dialect(arm)
        self.keys = credentials(arm)

    async def call(self, case: Case, number: int = 1) -> Attempt:
        return await self.send(self.dialect.body(case, self.dialect.limit(case)), self.arm.timeout)

    async def send(self, first: Json, timeout: float) -> Attempt:
        """A request that is rejected for its form costs nothing, so it is adapted and sent again at once."""
        body: Json | None = first
        while body:
            started = time.perf_counter()
            status, attempt = await self._exchange(body, timeout)
            body = self.dialect.adapt(body, attempt.raw) if status in (400, 422) else None
        return replace(attempt, seconds=time.perf_counter() - started, adapted=tuple(self.dialect.changes.values()))

    async def _exchange(self, body: Json, timeout: float) -> tuple[int, Attempt]:
        try:
            async with asyncio.timeout(timeout):
                status, headers, content = await self.post(msgspec.json.encode(body))
        except TooLargeError:
            detail = f"the response is over {MAX_RESPONSE_BYTES >> 20} MB"
            return 0, Attempt(failure=Failure("too_large", detail, "give_up"))
        except (OSError, aiohttp.ClientError) as error:
            return 0, self._no_response(error, timeout)
        limit = body.get("max_tokens") or body.get("max_completion_tokens")
        return status, read_response(self.arm, status, headers, redact(content, self.keys), limit)

    def _no_response(self, error: BaseException, timeout: float) -> Attempt:
        cause: BaseException | None = error
        while cause:
            if isinstance(cause, aiohttp.ClientConnectorError | aiohttp.ConnectionTimeoutError):
                return unbilled(Failure("unreachable", f"no connection to {self.arm.base_url}: {cause}"))
            cause = cause.__cause__
        if isinstance(error, TimeoutError):
            return Attempt(failure=Failure("timeout", f"no response within {timeout:g} s"))
        return Attempt(failure=Failure("connection_lost", "the connection broke before the response was whole"))
