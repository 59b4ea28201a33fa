"""What `pitbird serve` leaves behind when it is stopped or killed, and clearing that away when it starts again."""

import os
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime

import psutil
from prefect import get_client
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.actions import GlobalConcurrencyLimitUpdate
from prefect.client.schemas.filters import FlowRunFilter
from prefect.client.schemas.objects import FlowRun, StateType
from prefect.client.schemas.responses import DeploymentResponse
from prefect.exceptions import ObjectNotFound
from prefect.states import Crashed

SERVE_PID = "PITBIRD_SERVE_PID"
EXIT_SECONDS = 2
BEGUN = (StateType.PENDING, StateType.RUNNING, StateType.CANCELLING)
CUT_OFF = "`pitbird serve` stopped during this run. Its replies are saved: retry it here, or run `pitbird resume`."


@contextmanager
def ending_with_serve() -> Iterator[None]:
    """Stop this process if its `serve` is killed, as it would go on spending with nobody watching.

    It is stopped as if cancelled, which saves the replies in flight, and is then kept from trying the dead server.
    """
    left = threading.Event()

    def watch(pid: int) -> None:
        with suppress(psutil.Error):
            serve = psutil.Process(pid)
            while serve.is_running() and serve.status() != psutil.STATUS_ZOMBIE:
                if left.wait(0.5):
                    return
        for stream in (1, 2):  # they were pipes to it
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
        os.kill(os.getpid(), signal.SIGTERM)
        left.wait()
        time.sleep(EXIT_SECONDS)
        os._exit(128 + signal.SIGTERM)

    if pid := os.environ.get(SERVE_PID):
        threading.Thread(target=watch, args=(int(pid),), daemon=True).start()
    try:
        yield
    finally:
        left.set()


def clear_leftovers(names: list[str]) -> Iterator[str]:
    """Yields the name of each run that was cut off. `names` are those of deployments, as FLOW/DEPLOYMENT.

    Such a run keeps its deployment's one slot, and the lease that would free it died with the server's memory.
    """
    with get_client(sync_client=True) as client:
        for name in names:
            try:
                deployment = client.read_deployment_by_name(name)
            except ObjectNotFound:
                continue
            for run in _runs(client, deployment, *BEGUN):
                client.set_flow_run_state(run.id, Crashed(message=CUT_OFF), force=True)
                yield f"{deployment.name} ({run.name})"
            for run in _runs(client, deployment, StateType.SCHEDULED):
                if run.auto_scheduled and run.expected_start_time and run.expected_start_time < datetime.now(UTC):
                    client.delete_flow_run(run.id)  # else every missed night would be paid for now
            if limit := deployment.global_concurrency_limit:
                client.update_global_concurrency_limit(limit.name, GlobalConcurrencyLimitUpdate(active_slots=0))


def _runs(client: SyncPrefectClient, deployment: DeploymentResponse, *states: StateType) -> list[FlowRun]:
    asked = {"deployment_id": {"any_": [deployment.id]}, "state": {"type": {"any_": states}}}
    return client.read_flow_runs(flow_run_filter=FlowRunFilter.model_validate(asked))
