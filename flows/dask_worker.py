"""What runs on a Dask worker, with that worker's own keys, agent CLIs and sandbox."""

import asyncio
import threading
from collections.abc import Iterator
from contextlib import AsyncExitStack, contextmanager
from typing import Any

from distributed import get_worker
from msgspec.structs import replace

from pitbird.tasks_lib.arms.agents.install import cli_version
from pitbird.tasks_lib.arms.agents.trial import attempt
from pitbird.tasks_lib.arms.credentials import credentials
from pitbird.tasks_lib.arms.resolve import sdk_version
from pitbird.tasks_lib.arms.sdk import sdk_calls
from pitbird.tasks_lib.grading.replies import grade
from pitbird.tasks_lib.model import AgentArm, Arm, Attempt, Case, CodeCase, Failure, Grade, Reason, digest
from pitbird.tasks_lib.model.settings import SandboxSettings
from pitbird.tasks_lib.runs.lane import Call
from pitbird.tasks_lib.system.resources import usable_connections, usable_cpus
from pitbird.tasks_lib.system.scratch import sweep
from pitbird.tasks_lib.system.workspace import workspace

LOST = Attempt(failure=Failure(Reason.WORKER_LOST, "a worker died during the call", wait=0))

_endpoints: dict[str, Call] = {}
_open = AsyncExitStack()
_cores = threading.Semaphore(usable_cpus())


class Sealed:
    """Keeps Dask from reading the strings and tuples in a case as the keys and tasks of a graph."""

    def __init__(self, arguments: tuple[Any, ...]) -> None:
        self.arguments = arguments


def check_ready(arm: Arm, sandbox: SandboxSettings) -> None:
    sweep()
    usable_connections()
    credentials(arm)
    if isinstance(arm, AgentArm):
        cli_version(arm, sandbox)


async def _is_first(ticket: str) -> bool:
    """False when Dask runs a dead worker's task again, which would be a call that the budget never reserved."""
    scheduler = get_worker().scheduler
    if await scheduler.event_is_set(name=ticket):
        return False
    await scheduler.event_set(name=ticket)
    return True


async def call_api(sealed: Sealed) -> Attempt:
    ticket, arm, case, limit = sealed.arguments
    if not await _is_first(ticket):
        return LOST
    if (key := digest(arm)) not in _endpoints:
        _endpoints[key] = await _open.enter_async_context(sdk_calls(arm))
    made = await _endpoints[key](case, 1, limit)
    return replace(made, reply=made.reply and replace(made.reply, cli_version=sdk_version(arm.api)))


async def call_agent(sealed: Sealed) -> Attempt:
    ticket, arm, case, sandbox, pack = sealed.arguments

    def work() -> Attempt:
        with _unpacked(case, pack) as (here, objects):
            return attempt(replace(arm, cli_version=cli_version(arm, sandbox), config_objects=objects), here, sandbox)

    return await asyncio.to_thread(work) if await _is_first(ticket) else LOST


def grade_code(sealed: Sealed) -> Grade:
    case, reply, sandbox, pack = sealed.arguments
    with _cores, _unpacked(case, pack) as (here, _):
        return grade(here, reply, sandbox)


@contextmanager
def _unpacked(case: Case, pack: bytes) -> Iterator[tuple[Case, str]]:
    with workspace(case.start if isinstance(case, CodeCase) else "") as store:
        if pack:
            store.git("index-pack", "--stdin", stdin=pack)
        objects = str(store.folder / "objects")
        yield replace(case, objects=objects) if isinstance(case, CodeCase) else case, objects
