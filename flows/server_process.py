"""Run as a module: Prefect's own server on an inherited socket, for as long as this process's input stays open.

Prefect starts its temporary server only once its client is imported, prints its tracebacks on the user's terminal, and
leaves it running if the client is killed. This one starts sooner, logs to a file and cannot be orphaned.
"""

import gc
import os
import socket
import sys
import threading
import time
from typing import Any

LAST_WRITES_SECONDS = 5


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

    app = create_app(ephemeral=temporary, final=True)
    running.append(Server(uvicorn.Config(app, log_level="error", lifespan="on")))
    running[0].run([socket.socket(fileno=descriptor)])
    os._exit(0)


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2] == "temporary")
