"""The openai SDK, set up to send exactly one request for each attempt and only this arm's credentials."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import httpx2
import openai

from pitbird.tasks_lib.arms.arm import Arm, api_key, request_headers
from pitbird.tasks_lib.arms.endpoint import Endpoint, Response, read_capped

CHAT = "/chat/completions"
CONNECT_SECONDS = 15


async def _read_within_limit(response: httpx2.Response) -> None:
    response._content = await read_capped(response.aiter_bytes())


class Client(openai.AsyncOpenAI):
    """Working out the URL and the headers is half of the SDK's time for a call, and they are the same for
    every trial.
    """

    _like: httpx2.Request | None = None

    def _build_request(self, options: Any, **more: Any) -> httpx2.Request:
        if options.url != CHAT:
            return super()._build_request(options, **more)
        if not self._like:
            self._like = super()._build_request(options, **more)
            del self._like.headers["content-length"]
        return httpx2.Request(
            "POST",
            self._like.url,
            headers=self._like.headers,
            content=options.content,
            extensions=self._like.extensions,
        )


def sdk_client(arm: Arm) -> openai.AsyncOpenAI:
    transport = openai.DefaultAioHttpClient(
        follow_redirects=False,
        verify=not (arm.base_url or "").startswith(
            "http://"
        ),  # loading certificates takes time, and plain HTTP uses none
        limits=httpx2.Limits(max_connections=max(100, 2 * arm.slots), keepalive_expiry=4),
        event_hooks={"response": [_read_within_limit]},
    )
    client = Client(
        base_url=arm.base_url,
        api_key=api_key(arm) or "none",
        max_retries=0,
        timeout=httpx2.Timeout(None, connect=CONNECT_SECONDS),
        http_client=transport,
    )
    # The SDK fills these from OPENAI_* variables, which are meant for another host.
    client.organization = client.project = client.admin_api_key = None
    client._custom_headers = request_headers(arm)
    return client


@asynccontextmanager
async def sdk_endpoint(arm: Arm) -> AsyncIterator[Endpoint]:
    async with sdk_client(arm) as client:

        async def post(body: bytes) -> Response:
            try:
                response = await client.post(CHAT, cast_to=httpx2.Response, content=body)
            except openai.APIStatusError as error:
                response = error.response
            except (openai.APIConnectionError, httpx2.HTTPError) as error:
                raise ConnectionError from error
            return response.status_code, response.headers, response.content

        yield Endpoint(arm, post)
