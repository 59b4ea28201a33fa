"""Starting and stopping the proxy."""

import asyncio
import os
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from datetime import UTC, datetime

import aiohttp
from aiohttp import web

from pitbird.proxy.access import is_loopback
from pitbird.proxy.app import Proxy
from pitbird.proxy.state import RolloutState
from pitbird.tasks_lib.model import PitbirdError
from pitbird.tasks_lib.rollout.stages import Rollout
from pitbird.tasks_lib.system.resources import usable_connections
from pitbird.tasks_lib.system.secrets import scanner
from pitbird.tasks_lib.system.status import print_status

FEW_STREAMS = 1000


@asynccontextmanager
async def running(
    rollout: Rollout, host: str, port: int, clock: Callable[[], datetime] = lambda: datetime.now(UTC)
) -> AsyncIterator[tuple[Proxy, int]]:
    """The proxy, and the port that it listens on."""
    token = os.environ.get(rollout.settings.token_env, "").strip()
    if not token and not is_loopback(host):
        problem = "anyone who reaches it could spend the primary's key"
        fix = f"Set {rollout.settings.token_env}, and give callers that as their API key."
        raise PitbirdError(f"--host {host}", problem, fix)
    scanner()
    if (streams := usable_connections() // 2) < FEW_STREAMS:
        print_status(
            f"The limit on open files allows about {streams} requests at once. For more, raise it: ulimit -Hn."
        )
    pool = aiohttp.TCPConnector(limit=0, keepalive_timeout=4)
    # Looking for a proxy costs a thread for each request, so it is done only if there is one.
    via_proxy = any(name.lower() in ("http_proxy", "https_proxy") for name in os.environ)
    timeout, jar = aiohttp.ClientTimeout(sock_connect=3), aiohttp.DummyCookieJar()
    async with aiohttp.ClientSession(connector=pool, timeout=timeout, cookie_jar=jar, trust_env=via_proxy) as session:
        proxy, app = Proxy(RolloutState(rollout, session, clock), token), web.Application()
        app.router.add_route("*", "/{path:.*}", proxy.handle)
        runner = web.AppRunner(app, access_log=None, handler_cancellation=True)
        await runner.setup()
        upkeep = asyncio.create_task(proxy.state.maintain())
        try:
            try:
                await web.TCPSite(runner, host, port, backlog=4096).start()
            except OSError as error:
                fix = "Choose another with --port."
                raise PitbirdError(f"{host}:{port}", f"cannot be used ({error.strerror})", fix) from None
            yield proxy, runner.addresses[0][1]
        finally:
            await runner.cleanup()
            upkeep.cancel()
            await asyncio.wait([upkeep])
            await proxy.state.mirror.aclose()
