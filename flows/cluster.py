"""Trials on a Dask cluster. Calls and grading move to the workers; the budget and the journal stay with the flow."""

import asyncio
import uuid
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from functools import lru_cache
from typing import Any

from prefect_dask import DaskTaskRunner

from pitbird.flows import dask_worker as worker
from pitbird.tasks_lib.model import AgentArm, ApiArm, Attempt, Case, CodeCase, Grade, PitbirdError, Reason, Reply
from pitbird.tasks_lib.model.settings import SandboxSettings
from pitbird.tasks_lib.runs.lane import Call
from pitbird.tasks_lib.system.workspace import workspace

EMPTY_SECONDS = 120


@lru_cache(maxsize=16)
def _pack(*trees: tuple[str, str]) -> bytes:
    """Pack these trees, each given with its object folder. Workers share no disk, and get no history."""
    if not trees:
        return b""
    with workspace(trees[0][0], *(objects for _, objects in trees)) as space:
        return space.pack(*(tree for tree, _ in trees))


class Cluster:
    def __init__(self, client: Any, sandbox: SandboxSettings) -> None:
        self.client, self.sandbox = client, sandbox

    async def _on_a_worker(self, work: Callable[..., Any], *arguments: object) -> Any:
        """Run it on a worker. None if the cluster lost it."""
        loop, ended = asyncio.get_running_loop(), asyncio.Event()
        future = self.client.submit(work, worker.Sealed(arguments), pure=False)
        future.add_done_callback(lambda _: loop.is_closed() or loop.call_soon_threadsafe(ended.set))
        while not ended.is_set():
            try:
                await asyncio.wait_for(ended.wait(), EMPTY_SECONDS)
            except TimeoutError:
                if not await asyncio.to_thread(self.client.nthreads):
                    await asyncio.to_thread(future.cancel)
        try:
            return await asyncio.to_thread(future.result)
        except Exception as error:
            if type(error).__module__.startswith(("distributed", "concurrent")):
                return None
            raise

    async def connect(self, arm: ApiArm | AgentArm) -> Call:
        await asyncio.to_thread(self.client.run, worker.check_ready, arm, self.sandbox)

        async def call(case: Case, number: int, limit: int) -> Attempt:
            ticket = uuid.uuid4().hex
            if isinstance(arm, ApiArm):
                return await self._on_a_worker(worker.call_api, ticket, arm, case, limit) or worker.LOST
            trees = [(case.start, case.objects)] if isinstance(case, CodeCase) else []
            trees += [(arm.config_tree, arm.config_objects)] if arm.config_tree and arm.config_objects else []
            pack = await asyncio.to_thread(_pack, *trees)
            return await self._on_a_worker(worker.call_agent, ticket, arm, case, self.sandbox, pack) or worker.LOST

        return call

    async def grade_code(self, case: CodeCase, reply: Reply) -> Grade:
        pack = await asyncio.to_thread(_pack, (case.start, case.objects))
        lost = Grade("error", Reason.WORKER_LOST, "the cluster lost the grading of this reply")
        return await self._on_a_worker(worker.grade_code, case, reply, self.sandbox, pack) or lost


@asynccontextmanager
async def cluster(address: str, sandbox: SandboxSettings) -> AsyncIterator[Cluster]:
    with DaskTaskRunner(address=address, client_kwargs={"timeout": 15, "set_as_default": False}) as runner:
        try:
            client = await asyncio.to_thread(lambda: runner.client)
            await asyncio.to_thread(client.wait_for_workers, 1, timeout=EMPTY_SECONDS)
        except OSError as error:
            fix = "Start them, or remove `dask` from [run]."
            raise PitbirdError(address, f"no Dask scheduler with a worker answers ({error})", fix) from None
        yield Cluster(client, sandbox)
