"""The two endpoints, as the proxy calls them."""

from collections.abc import Mapping

import aiohttp

from pitbird.proxy.breaker import Breaker
from pitbird.tasks_lib.arms.credentials import request_headers
from pitbird.tasks_lib.arms.endpoint import Endpoint, Response, read_capped
from pitbird.tasks_lib.arms.output_limit import OutputLimit
from pitbird.tasks_lib.arms.wire.chat import PATH
from pitbird.tasks_lib.model import ApiArm, Attempt, Failure, Json, Reason, unbilled

NOT_FOR_A_COPY = ("stream", "stream_options", "max_tokens", "max_completion_tokens")
OF_ONE_REQUEST = (Reason.BAD_REQUEST, Reason.TOO_LARGE, Reason.OUTPUT_LIMIT, Reason.PROMPT_CUT, Reason.UNPARSED_OUTPUT)
DOWN = Failure(Reason.CANDIDATE_DOWN, "it was not called, because its last calls failed", "give_up")


class Upstream:
    """One endpoint, called with aiohttp: the SDK's cost for each request would be most of the proxy's delay."""

    def __init__(self, arm: ApiArm, session: aiohttp.ClientSession, breaker: Breaker | None = None) -> None:
        self.arm, self.session, self.breaker = arm, session, breaker
        self.headers: Mapping[str, str] = {"Content-Type": "application/json"} | request_headers(arm)
        self.endpoint, self.limit = Endpoint(arm, self._post), OutputLimit(arm)

    async def _post(self, body: bytes) -> Response:
        async with self.session.post(
            f"{self.arm.base_url}{PATH}", data=body, headers=self.headers, allow_redirects=False
        ) as response:
            return response.status, response.headers, await read_capped(response.content.iter_any())

    async def ask(self, request: Json, limit: int | None, own_limit: bool, timeout: float) -> Attempt:
        """Send the caller's request, for this arm's model and not streamed."""
        body = {key: value for key, value in request.items() if key not in NOT_FOR_A_COPY}
        if not self.breaker:
            return await self.endpoint.send(body, limit, own_limit, timeout)
        if not (ticket := self.breaker.admit()):
            return unbilled(DOWN)
        attempt = Attempt()
        try:
            attempt = await self.endpoint.send(body, limit, own_limit, timeout)
            return attempt
        finally:
            self.breaker.report(ticket, answered=not attempt.failure or attempt.failure.reason in OF_ONE_REQUEST)
