"""The Prefect server that a run reports to: the user's, or else one that pitbird starts."""

import atexit
import os
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from typing import Any, NamedTuple

from pitbird.tasks_lib.model import PitbirdError

NO_TELEMETRY = {
    "DO_NOT_TRACK": "1",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
}
START_SECONDS = 300


class Server(NamedTuple):
    port: int
    log: Path

    @property
    def api(self) -> str:
        return f"http://127.0.0.1:{self.port}/api"

    def wait(self) -> None:
        """Wait until it answers. Its socket is listening already, so one request is enough."""
        connection = HTTPConnection("127.0.0.1", self.port, timeout=START_SECONDS)
        try:
            connection.request("GET", "/api/health")
            connection.getresponse().read()
        except (OSError, HTTPException):
            fix = "Its log says why. To rule out Prefect's own files, set PREFECT_HOME to an empty folder."
            raise PitbirdError(self.log, "Prefect's server did not start", fix) from None
        finally:
            connection.close()


@cache
def start_server(port: int = 0, temporary: bool = True) -> Server:
    from prefect.settings import get_current_settings

    settings = get_current_settings()
    settings.home.mkdir(parents=True, exist_ok=True)
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except OSError as error:
        fix = "Choose another with --port."
        raise PitbirdError(f"port {port}", f"cannot be used ({error.strerror})", fix) from None
    server = Server(listener.getsockname()[1], settings.home / "pitbird-server.log")
    env = os.environ | settings.to_environment_variables(exclude_unset=True) | NO_TELEMETRY
    env |= {"PREFECT_UI_ENABLED": "0"} if temporary else {"PREFECT_API_URL": server.api, "PREFECT_UI_API_URL": "/api"}
    env.pop("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", None)
    mode = "temporary" if temporary else "full"
    command = [sys.executable, "-P", "-m", "pitbird.flows.server_process", str(listener.fileno()), mode]
    with listener, server.log.open("wb") as log:
        detached: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": log, "stderr": log, "start_new_session": True}
        process = subprocess.Popen(command, env=env, pass_fds=[listener.fileno()], **detached)
    # Before Prefect's own handlers are registered, and so after they have sent its logs.
    atexit.register(_stop, process)
    return server


def _stop(process: subprocess.Popen[bytes]) -> None:
    with suppress(subprocess.TimeoutExpired):
        process.communicate(timeout=10)


def server_if_needed() -> Server | None:
    from prefect.settings import get_current_settings

    return None if get_current_settings().api.url else start_server()


@contextmanager
def reporting_to(server: Server | None) -> Iterator[None]:
    from prefect.settings import PREFECT_API_URL, PREFECT_SERVER_ALLOW_EPHEMERAL_MODE, temporary_settings

    if server is None:
        yield
        return
    server.wait()
    with temporary_settings({PREFECT_API_URL: server.api, PREFECT_SERVER_ALLOW_EPHEMERAL_MODE: False}):
        yield
