"""Where calls are made and code is run: here, unless a flow brings a cluster."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from functools import cached_property
from typing import Protocol

from msgspec.structs import replace

from pitbird.tasks_lib.grading.replies import grade
from pitbird.tasks_lib.model import AgentArm, ApiArm, CodeCase, Grade, Reply
from pitbird.tasks_lib.model.settings import SandboxSettings
from pitbird.tasks_lib.runs.lane import Call
from pitbird.tasks_lib.system.resources import usable_cpus


class Machine(Protocol):
    async def connect(self, arm: ApiArm | AgentArm) -> Call: ...

    async def grade_code(self, case: CodeCase, reply: Reply) -> Grade: ...


class ThisMachine:
    def __init__(self, sandbox: SandboxSettings, stack: AsyncExitStack) -> None:
        self.sandbox, self.stack = sandbox, stack

    @cached_property
    def cores(self) -> asyncio.Semaphore:
        """One test run for each core. With more, sound code would hit the time limit."""
        return asyncio.Semaphore(usable_cpus())

    async def connect(self, arm: ApiArm | AgentArm) -> Call:
        if isinstance(arm, ApiArm):
            from pitbird.tasks_lib.arms.sdk import sdk_calls

            return await self.stack.enter_async_context(sdk_calls(arm))
        from pitbird.tasks_lib.arms.agents.install import cli_version
        from pitbird.tasks_lib.arms.agents.trial import attempt

        here = replace(arm, cli_version=await asyncio.to_thread(cli_version, arm, self.sandbox))
        return lambda case, number, limit: asyncio.to_thread(attempt, here, case, self.sandbox)

    async def grade_code(self, case: CodeCase, reply: Reply) -> Grade:
        async with self.cores:
            return await asyncio.to_thread(grade, case, reply, self.sandbox)


@asynccontextmanager
async def this_machine(sandbox: SandboxSettings) -> AsyncIterator[ThisMachine]:
    async with AsyncExitStack() as stack:
        yield ThisMachine(sandbox, stack)
