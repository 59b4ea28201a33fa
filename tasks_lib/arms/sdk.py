"""The openai SDK, set up to send exactly one request for each attempt and only this arm's credentials."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import httpx2
import openai

from pitbird.tasks_lib.arms.credentials import api_key, request_headers
from pitbird.tasks_lib.arms.endpoint import MAX_RESPONSE_BYTES, Endpoint, Response, read_capped
from pitbird.tasks_lib.arms.wire.chat import PATH
from pitbird.tasks_lib.model import ApiArm, Arm

CONNECT_SECONDS = 15
JSON = "application/json"


class CappedHttpClient(openai.DefaultAioHttpClient):
    """Stops reading a response, an error's too, once it is over the limit."""

    async def send(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        options["stream"] = True
        response = await super().send(request, **options)
        length = "" if "content-encoding" in response.headers else response.headers.get("content-length", "")
        try:
            if length.isdigit() and int(length) <= MAX_RESPONSE_BYTES:
                await response.aread()
                return response
            content = await read_capped(response.aiter_bytes())
        finally:
            await response.aclose()
        response.headers.pop("content-encoding", None)
        return httpx2.Response(response.status_code, headers=response.headers, content=content, request=request)


class ArmClient(openai.AsyncOpenAI):
    def __init__(self, arm: Arm) -> None:
        self.arm_headers: dict[str, str | openai.Omit] = {**request_headers(arm)}
        http_client = CappedHttpClient(
            follow_redirects=False,
            verify=not (arm.base_url or "").startswith("http://"),  # loading certificates takes time
            limits=httpx2.Limits(max_connections=max(100, 2 * arm.slots), keepalive_expiry=4),
        )
        timeout, key = httpx2.Timeout(None, connect=CONNECT_SECONDS), api_key(arm) or "none"
        super().__init__(base_url=arm.base_url, api_key=key, max_retries=0, timeout=timeout, http_client=http_client)
        self.admin_api_key = None
        http_client.headers.update({"Accept": JSON, "Content-Type": JSON, "User-Agent": self.user_agent})

    @property
    def default_headers(self) -> dict[str, str | openai.Omit]:
        """The SDK's own include some from OPENAI_* variables, which are meant for another host."""
        return self.arm_headers


@asynccontextmanager
async def sdk_endpoint(arm: ApiArm) -> AsyncIterator[Endpoint]:
    """Open an endpoint. Bodies stay bytes, as the ways they differ from the SDK's types show who is at fault."""
    url = f"{arm.base_url}{PATH}"
    async with ArmClient(arm) as client:

        async def post(body: bytes) -> Response:
            try:
                response = await client.post(url, cast_to=httpx2.Response, content=body)
            except openai.APIStatusError as error:
                response = error.response
            except (openai.APIConnectionError, httpx2.HTTPError) as error:
                raise ConnectionError from error
            return response.status_code, response.headers, response.content

        yield Endpoint(arm, post)
