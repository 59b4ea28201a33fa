"""The steps of a run's trials, in order."""

from collections.abc import Awaitable, Callable
from contextlib import aclosing

from pitbird.tasks_lib.model.arm import AnyArm, RecordedArm
from pitbird.tasks_lib.model.case import Case, RequestCase
from pitbird.tasks_lib.model.errors import PitbirdError
from pitbird.tasks_lib.model.reasons import Reason
from pitbird.tasks_lib.model.trial import Attempt, Failure, Grade, Key, Usage, unbilled
from pitbird.tasks_lib.runs.engine import Runner, TrialRules
from pitbird.tasks_lib.runs.folder import Run
from pitbird.tasks_lib.runs.journal import Journal
from pitbird.tasks_lib.runs.lane import Lane
from pitbird.tasks_lib.runs.machine import Machine
from pitbird.tasks_lib.runs.opening import open_arms
from pitbird.tasks_lib.system.resources import usable_connections


async def new_runner(run: Run, journal: Journal, rules: TrialRules, machine: Machine) -> Runner:
    lanes = {arm.name: await _open_lane(arm, run, rules, machine) for arm in run.plan.arms}
    return Runner(run, journal, lanes, rules, machine)


async def run_all(runner: Runner, fan_out: Callable[[Runner, list[Key]], Awaitable[None]]) -> PitbirdError | None:
    """Open the arms, and let `fan_out` run each stage. Returns the error of an arm that could not start."""
    error, opened = None, False
    async with aclosing(runner.functions):
        for stage in runner.rules.stages(runner):
            if keys := list(filter(runner.due, stage)):
                if not opened:
                    error, opened = await open_arms(runner, keys), True
                await fan_out(runner, keys)
            if runner.interrupted:
                break
            await runner.rules.after_stage(runner)
    return error


async def _open_lane(arm: AnyArm, run: Run, rules: TrialRules, machine: Machine) -> Lane:
    if run.plan.kind == "regrade":
        lane = Lane(arm, _recorded_reply)
        lane.stop(Grade("skipped", Reason.NO_REPLY, "no reply is stored, and a regrade makes no calls"))
        return lane
    call = _recorded_reply if isinstance(arm, RecordedArm) else await machine.connect(arm)
    slots = max(min(arm.slots, usable_connections() // len(run.plan.arms)), 1)
    return Lane(arm, rules.wrap_call(arm, call, run.home.parent), slots)


async def _recorded_reply(case: Case, number: int, limit: int) -> Attempt:
    if isinstance(case, RequestCase) and case.recorded:
        return Attempt(case.recorded, usage=Usage(), cost=0.0)
    return unbilled(Failure(Reason.NO_REPLY, then="give_up"))
