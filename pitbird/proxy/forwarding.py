"""Passing a request on to one endpoint and its response back, so that the caller sees what it would directly."""

import asyncio
from contextlib import suppress

import aiohttp
from aiohttp import web
from yarl import URL

from pitbird.proxy.access import headers_back, headers_onward, refusal
from pitbird.proxy.upstream import Upstream
from pitbird.tasks_lib.arms.endpoint import read_capped
from pitbird.tasks_lib.arms.wire import messages
from pitbird.tasks_lib.arms.wire.apis import url_for
from pitbird.tasks_lib.arms.wire.stream import MAX_RESPONSE_BYTES, Incoming, TooLargeError
from pitbird.tasks_lib.system.secrets import redact

CONNECT_SECONDS = 15


async def forward(
    request: web.Request, to: Upstream, path: str, body: bytes, incoming: Incoming | None = None
) -> web.StreamResponse:
    """An error comes back unsent, so that something else can be sent in its place. `incoming` gets a copy."""
    api = messages.NAME if path.startswith(messages.PATH) else to.arm.api
    headers = headers_onward(request, to.headers[api], to.side == "primary")
    url = URL(url_for(to.arm, path, request.rel_url.raw_query_string), encoded=True)
    timeout = aiohttp.ClientTimeout(sock_connect=CONNECT_SECONDS, sock_read=to.arm.timeout)
    response: web.StreamResponse | None = None
    try:
        async with to.session.request(
            request.method, url, data=body or None, headers=headers, allow_redirects=False, timeout=timeout
        ) as theirs:
            back = headers_back(theirs.headers, to.keys, to.side)
            length = None if "content-encoding" in theirs.headers else theirs.content_length
            is_whole = length is not None and length < MAX_RESPONSE_BYTES and theirs.content_type != "text/event-stream"
            if is_whole or theirs.status != 200:
                _copy(content := await read_capped(theirs.content.iter_any()), incoming)
                return web.Response(status=theirs.status, body=redact(content, to.keys), headers=back)
            response = web.StreamResponse(headers=back)
            await response.prepare(request)
            async for chunk in theirs.content.iter_any():
                await response.write(redact(chunk, to.keys))
                _copy(chunk, incoming)
            return response
    except (aiohttp.ClientError, OSError, TooLargeError) as error:
        if response is None:
            return refusal(502, f"The {to.side} gave no response ({type(error).__name__}).")
        if not request.transport or request.transport.is_closing():
            raise asyncio.CancelledError from None  # it is the caller that has gone
        cut_off(request)
        return response


def _copy(chunk: bytes, incoming: Incoming | None) -> None:
    if incoming and len(incoming.pending) <= MAX_RESPONSE_BYTES:
        with suppress(TooLargeError):
            incoming.feed(chunk)


def cut_off(request: web.Request) -> None:
    """Close the connection after what is written, since a stream that was cut must not look as if it ended."""
    if request.transport:
        request.transport.close()
