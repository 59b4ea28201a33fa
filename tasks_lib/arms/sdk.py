"""The vendors' SDKs, set up to send exactly one request for each attempt and only this arm's credentials."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import partial
from types import ModuleType
from typing import Any

import httpx2
import openai

from pitbird.tasks_lib.arms.credentials import api_headers
from pitbird.tasks_lib.arms.endpoint import Endpoint, Response, read_capped
from pitbird.tasks_lib.arms.wire.apis import APIS, Api, url_for
from pitbird.tasks_lib.model import ApiArm, Arm, Attempt, Case, Json

CONNECT_SECONDS = 15
JSON = "application/json"
FROM_THE_SDK = (b"host", b"content-length", b"accept-encoding", b"user-agent")


class ArmHttpClient(openai.DefaultAioHttpClient):
    """Sends the arm's headers alone: an SDK adds some from its own variables, which are meant for another host.

    It stops reading an error once that is over the limit. A reply is left open, to be read as it arrives.
    """

    def __init__(self, arm: Arm, headers: dict[str, str]) -> None:
        self.arm_headers = httpx2.Headers({"Accept": JSON, "Content-Type": JSON, "Authorization": "Bearer none"})
        self.arm_headers.update(headers)
        super().__init__(
            follow_redirects=False,
            verify=not (arm.base_url or "").startswith("http://"),  # loading certificates takes time
            limits=httpx2.Limits(max_connections=max(100, 2 * arm.slots), keepalive_expiry=4),
        )

    async def send(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        kept = [
            pair
            for pair in request.headers.raw
            if pair[0].lower() in FROM_THE_SDK and pair[0].decode() not in self.arm_headers
        ]
        request.headers = httpx2.Headers(kept + self.arm_headers.raw)
        is_a_reply, options["stream"] = options.get("stream"), True
        response = await super().send(request, **options)
        if is_a_reply and response.is_success:
            return response
        try:
            content = await read_capped(response.aiter_bytes())
        finally:
            await response.aclose()
        response.headers.pop("content-encoding", None)
        return httpx2.Response(response.status_code, headers=response.headers, content=content, request=request)


def client_options(arm: Arm, headers: dict[str, str]) -> Json:
    """With a key given, neither SDK looks for one. The arm's own is in `headers`."""
    timeout, http_client = httpx2.Timeout(None, connect=CONNECT_SECONDS), ArmHttpClient(arm, headers)
    return {
        "base_url": arm.base_url,
        "api_key": "none",
        "max_retries": 0,
        "timeout": timeout,
        "http_client": http_client,
    }


def _client(arm: ApiArm) -> tuple[ModuleType, Any]:
    options = client_options(arm, api_headers(arm, arm.api))
    if arm.api != "messages":
        return openai, openai.AsyncOpenAI(**options)
    import anthropic

    return anthropic, anthropic.AsyncAnthropic(**options, open_telemetry=False)


@asynccontextmanager
async def sdk_calls(arm: ApiArm) -> AsyncIterator[Callable[[Case, int, int], Awaitable[Attempt]]]:
    """Open an endpoint. Bodies stay bytes, as the ways they differ from the SDK's types show who is at fault."""
    sdk, client = _client(arm)
    urls = {name: url_for(arm, api.PATH) for name, api in APIS.items()}

    @asynccontextmanager
    async def post(api: Api, body: bytes) -> AsyncIterator[Response]:
        try:
            try:
                response = await client.post(urls[api.NAME], cast_to=httpx2.Response, content=body, stream=True)
            except sdk.APIStatusError as error:
                response = error.response
            try:
                yield Response(response.status_code, response.headers, response.aiter_bytes())
            finally:
                await response.aclose()
        except (sdk.APIConnectionError, httpx2.HTTPError) as error:
            raise ConnectionError from error

    async with client:
        yield partial(Endpoint(arm, APIS[arm.api]).call, post)
