"""The two endpoints, as the proxy calls them."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from functools import partial
from math import inf

import aiohttp

from pitbird.proxy.access import JSON_BODY
from pitbird.proxy.breaker import Breaker
from pitbird.proxy.exchange import Exchange
from pitbird.tasks_lib.arms.credentials import api_headers, credentials
from pitbird.tasks_lib.arms.endpoint import Endpoint, Reader, Response
from pitbird.tasks_lib.arms.responses import SentRequest
from pitbird.tasks_lib.arms.wire.apis import APIS, Api, url_for
from pitbird.tasks_lib.arms.wire.chat import LIMIT_FIELDS
from pitbird.tasks_lib.arms.wire.parts import without
from pitbird.tasks_lib.arms.wire.stream import Incoming
from pitbird.tasks_lib.model import ApiArm, Attempt, Failure, Json, Reason, unbilled

OF_ONE_REQUEST = (Reason.BAD_REQUEST, Reason.TOO_LARGE, Reason.OUTPUT_LIMIT, Reason.PROMPT_CUT, Reason.UNPARSED_OUTPUT)
DOWN = Failure(Reason.CANDIDATE_DOWN, "it was not called, because its last calls failed", "give_up")


class Patient(Reader):
    """Waits for as long as the model goes on writing. Its limit is on silence, which pings do not break."""

    def __init__(self, seconds: float) -> None:
        self.seconds, self.last_token_at = seconds, inf
        self.on_first_token: Callable[[], object] = lambda: None

    async def read(self, sent: SentRequest, response: Response, incoming: Incoming, deadline: asyncio.Timeout) -> None:
        now, size, extended = asyncio.get_running_loop().time, 0, 0.0
        async for chunk in response.chunks:
            events = incoming.feed(chunk)
            if incoming.joiner.size > size:
                if not size:
                    self.on_first_token()
                if now() > extended + self.seconds / 20:  # a timer for each token would cost more than reading it
                    deadline.reschedule((extended := now()) + 1.05 * self.seconds)
                size, self.last_token_at = incoming.joiner.size, time.monotonic()
            if events:
                await self.take(events)

    async def take(self, events: bytes) -> None:
        """Do something with whole events, as they come."""


class Upstream:
    """One endpoint, called with aiohttp: an SDK's cost for each request would be most of the proxy's delay."""

    def __init__(self, arm: ApiArm, side: str, session: aiohttp.ClientSession, breaker: Breaker | None = None) -> None:
        self.arm, self.side, self.session, self.breaker, self.keys = arm, side, session, breaker, credentials(arm)
        self.headers = {name: api_headers(arm, name) for name in APIS}
        self.endpoints = {name: Endpoint(arm, api, live=True) for name, api in APIS.items()}

    @asynccontextmanager
    async def _post(self, callers: dict[str, str], api: Api, body: bytes) -> AsyncIterator[Response]:
        url, headers = url_for(self.arm, api.PATH), JSON_BODY | callers | self.headers[api.NAME]
        async with self.session.post(url, data=body, headers=headers, allow_redirects=False) as response:
            yield Response(response.status, response.headers, response.content.iter_any())

    async def ask(
        self, exchange: Exchange, changed: Json, limit: int | None, own_limit: bool, reader: Patient
    ) -> Attempt:
        """Send the caller's request, for this arm's model and with the `changed` fields."""
        body, post = without(exchange.request, *LIMIT_FIELDS) | changed, partial(self._post, exchange.headers)
        send = partial(self.endpoints[exchange.api.NAME].send, post, body, limit, own_limit, reader.seconds, reader)
        if not self.breaker:
            return await send()
        if not (ticket := self.breaker.admit()):
            return unbilled(DOWN)
        reader.on_first_token = partial(self.breaker.hear, ticket)
        try:
            attempt = await send()
        except BaseException:
            if self.breaker.withdraw(ticket, reader.last_token_at):
                exchange.candidate.append(Attempt(failure=Failure(Reason.TIMEOUT, "its caller gave up waiting")))
            raise
        self.breaker.report(ticket, answered=not attempt.failure or attempt.failure.reason in OF_ONE_REQUEST)
        return attempt
