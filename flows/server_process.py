"""Run as a module: Prefect's own server on an inherited socket, for as long as this process's input stays open.

Prefect starts its temporary server only once its client is imported, prints its tracebacks on the user's terminal, and
leaves it running if the client is killed. This one starts sooner, logs to a file and cannot be orphaned.
"""

import asyncio
import gc
import os
import random
import socket
import sys
import threading
import time
from typing import Any

LAST_WRITES_SECONDS, BUSY_SECONDS = 5, 30


def retrying_while_busy(app: Any) -> Any:
    """Try a request again while SQLite is locked. Prefect answers that with a 503, on which its UI gives up."""

    async def serve(scope: dict[str, Any], receive: Any, send: Any) -> None:
        if scope["type"] != "http":
            await app(scope, receive, send)
            return
        received, deadline = [await receive()], time.monotonic() + BUSY_SECONDS
        while received[-1].get("more_body"):
            received.append(await receive())
        while await _turned_away(app, dict(scope), list(received), receive, send, time.monotonic() < deadline):
            await asyncio.sleep(random.uniform(0.02, 0.2))

    return serve


async def _turned_away(app: Any, scope: Any, received: list[Any], receive: Any, send: Any, may_retry: bool) -> bool:
    is_busy = False

    async def replay() -> Any:
        return received.pop(0) if received else await receive()

    async def unless_busy(message: dict[str, Any]) -> None:
        nonlocal is_busy
        is_busy |= may_retry and message.get("status") == 503
        if not is_busy:
            await send(message)

    try:
        await app(scope, replay, unless_busy)
    except Exception:  # the error is raised again after its response
        if not is_busy:
            raise
    return is_busy


def main(descriptor: int, temporary: bool) -> None:
    running: list[Any] = []

    def end_with_parent() -> None:
        sys.stdin.buffer.read()
        if running and running[0].started:
            running[0].should_exit = True
            time.sleep(LAST_WRITES_SECONDS)
        os._exit(0)

    threading.Thread(target=end_with_parent, daemon=True).start()
    gc.disable()
    import uvicorn
    from filelock import FileLock
    from prefect.server.api.server import create_app
    from prefect.settings import get_current_settings

    class Server(uvicorn.Server):
        async def startup(self, sockets: list[socket.socket] | None = None) -> None:
            with FileLock(get_current_settings().home / "pitbird-start.lock"):  # two first starts would both migrate
                await super().startup(sockets)
            gc.freeze()
            gc.enable()

    app = retrying_while_busy(create_app(ephemeral=temporary, final=True))
    running.append(Server(uvicorn.Config(app, log_level="error", lifespan="on", interface="asgi3")))
    running[0].run([socket.socket(fileno=descriptor)])
    os._exit(0)


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2] == "temporary")
