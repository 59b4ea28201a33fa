"""Runs planned trials: reserve, call, journal, grade."""

import asyncio
import time
from collections.abc import Callable, Coroutine, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

from pitbird.tasks_lib.arms.failures import SET_UP_FAULTS
from pitbird.tasks_lib.grading.functions import CheckFunctions
from pitbird.tasks_lib.grading.replies import grade, with_function
from pitbird.tasks_lib.model import Arm, Attempt, Case, CodeCase, Failure, Grade, Key, Plan, Reason, Reply, Reservation
from pitbird.tasks_lib.runs.budget import Budget
from pitbird.tasks_lib.runs.calls import BudgetedCall, backoff
from pitbird.tasks_lib.runs.caps import is_oversized
from pitbird.tasks_lib.runs.folder import Run
from pitbird.tasks_lib.runs.journal import Journal
from pitbird.tasks_lib.runs.lane import Call, Lane
from pitbird.tasks_lib.runs.ledger import Got, Graded, Sent
from pitbird.tasks_lib.runs.machine import Machine

OUT_OF_BUDGET = Grade("skipped", Reason.BUDGET, "the budget is spent")
OVER_BUDGET = Grade("skipped", Reason.OVER_BUDGET, "this case alone may cost more than is left of the budget")
INTERRUPTED = Grade("skipped", Reason.INTERRUPTED)


class TrialRules:
    """What a run's job decides about its trials."""

    arms_are_independent: ClassVar[bool] = False  # one that cannot start does not stop the others

    def __init__(self, plan: Plan) -> None:
        self.plan = plan

    def stages(self, runner: "Runner") -> Iterator[Iterable[Key]]:
        """Yield the trials to try. Each stage has ended before the next is asked for."""
        yield self.plan.order(list(runner.cases))

    def wrap_call(self, arm: Arm, call: Call, root: Path) -> Call:
        return call

    def keeps_errors(self, arm: str) -> bool:
        """Whether this arm's failure to answer is a result, which a resume must not try again."""
        return False

    def grades_later(self, arm: str) -> bool:
        """Whether this arm's replies wait for `after_stage`."""
        return False

    async def grade(self, machine: Machine, case: Case, reply: Reply) -> Grade:
        if isinstance(case, CodeCase):
            return await machine.grade_code(case, reply)
        return grade(case, reply, self.plan.sandbox)

    async def after_stage(self, runner: "Runner") -> None:
        """Write any grades that depend on other trials."""


class Runner:
    """Runs the trials of one plan."""

    def __init__(self, run: Run, journal: Journal, lanes: dict[str, Lane], rules: TrialRules, machine: Machine) -> None:
        self.journal, self.lanes, self.rules, self.machine = journal, lanes, rules, machine
        self.plan, self.cases, self.ledger, self.save_plan = run.plan, run.cases, journal.ledger, run.save_plan
        self.budget = Budget(run.plan.caps, [self.ledger.spent, *run.spent_elsewhere()])
        self.functions = CheckFunctions(run.home.parent, run.plan.sandbox, run.plan.arms)
        self.begun: dict[Key, asyncio.Task[None]] = {}  # out of turn, and not yet taken up by `run`
        self.done = sum(not self.due(key) for key in list(self.ledger.trials))
        self.interrupted, self.in_flight = False, 0
        self._turn = asyncio.Lock()

    def due(self, key: Key) -> bool:
        """Whether this trial is still to be tried."""
        tally = self.ledger.trials[key]
        if key in self.begun:
            return True
        if tally.outcome == "error" and self.rules.keeps_errors(key.arm):
            return tally.reason in SET_UP_FAULTS or not self.ledger.spent.has_run(key.arm)
        return not tally.finished

    def interrupt(self) -> None:
        """Send nothing more. Calls in flight finish, since they are paid for."""
        self.interrupted = True
        self.stop_all(INTERRUPTED)

    def begin(self, key: Key, pause: float) -> asyncio.Task[None]:
        """Start a trial that has no saved reply, ahead of its turn."""

        async def trial() -> None:
            await self._finish(key, await self._ask(key, self.lanes[key.arm], pause))

        self.begun[key] = asyncio.create_task(trial())
        return self.begun[key]

    async def run(self, keys: Iterable[Key], on_turn: Callable[[], object] = lambda: None) -> None:
        """Start these trials in order, after those of earlier batches, and wait for them to end."""
        running: list[asyncio.Task[None]] = []
        try:
            async with self._turn:
                on_turn()
                for key in keys:
                    if key in self.begun:
                        running.append(self.begun.pop(key))
                    elif not self.interrupted and self.due(key):
                        running.append(asyncio.create_task(await self._admit(key)))
            if running:
                await asyncio.wait(running)  # a fault in one trial must not cancel calls that are paid for
        except asyncio.CancelledError:
            for task in running:
                task.cancel()
            raise
        for error in [task.exception() for task in running]:
            if error:
                raise error

    async def _admit(self, key: Key) -> Coroutine[Any, Any, None]:
        lane = self.lanes[key.arm]
        if saved := self.journal.reply(key):
            return self._finish(key, saved)
        await lane.slots.acquire()
        return self._trial(key, lane)

    async def _trial(self, key: Key, lane: Lane) -> None:
        try:
            answer = await self._ask(key, lane)
        finally:
            lane.slots.release()
        await self._finish(key, answer)

    async def grade(self, case: Case, reply: Reply) -> Grade:
        """Grade a reply. A second crash is that trial's error, and the reply stays saved for a resume to grade."""
        for _ in range(2):
            try:
                return await with_function(
                    await self.rules.grade(self.machine, case, reply), case, reply, self.functions
                )
            except Exception as error:
                crash = ascii(error)[:400]
        return Grade("error", Reason.GRADER_CRASHED, f"pitbird could not grade this reply: {crash}")

    async def _finish(self, key: Key, answer: Reply | Grade) -> None:
        if isinstance(answer, Reply) and self.interrupted:
            return
        if isinstance(answer, Reply) and self.rules.grades_later(key.arm):
            self.done += 1
            return
        grade = await self.grade(self.cases[key.case_id], answer) if isinstance(answer, Reply) else answer
        if grade.outcome == "skipped" and self.ledger.trials[key].outcome == "error":
            self.done += 1  # an earlier error says more than "not tried again"
        elif grade is not INTERRUPTED:
            self.journal.write(Graded(key, grade))
            self.done += 1

    async def _ask(self, key: Key, lane: Lane, pause: float = 0.0) -> Reply | Grade:
        """Get a reply, with retries. The slot is kept in each backoff, so a struggling endpoint sees fewer calls."""
        call = BudgetedCall(self.budget, lane.limit, self.cases[key.case_id])
        failed_before = self.ledger.trials[key].outcome == "error"
        tries, retries_left, replies_before = 0, float(lane.arm.retries), lane.replies
        while True:
            attempt, crowded = await self._attempt(key, lane, pause, call)
            if isinstance(attempt, Grade):
                return attempt
            if attempt.reply:
                return attempt.reply
            failure, others_get_through = attempt.failure or Failure(Reason.NO_REPLY), lane.replies > replies_before
            if attempt.needs_more_tokens:
                pause = 0
                continue
            if failure.reason == Reason.RATE_LIMITED and not attempt.fault:
                retries_left -= 0.125 if others_get_through else 0.5  # cheap, expected, and no sign of an outage
            elif not (failure.reason == Reason.OVERLOADED and crowded):
                retries_left -= 1
            if failure.then != "retry" or retries_left < 0 or (lane.stopped and lane.stopped.reason == Reason.OUTAGE):
                break
            tries += 1
            pause = backoff(failure, min(tries, 4) if others_get_through else tries)
        # A case that failed in an earlier try at this run may always fail, and says nothing of the endpoint.
        excused = others_get_through or attempt.fault or failed_before
        if (failure.then == "retry" or failure.reason == Reason.FORBIDDEN) and not excused:
            lane.count_silent_trial(failure)
        return Grade("error", failure.reason, failure.detail)

    async def _attempt(self, key: Key, lane: Lane, pause: float, call: BudgetedCall) -> tuple[Attempt | Grade, bool]:
        """The attempt or why there is none, and whether other calls could go beside it."""
        paced = await lane.enter(pause)
        if paced is None:
            return lane.stopped or INTERRUPTED, False
        width, attempt = lane.width, None
        try:
            if attempt := await call.attempt(partial(self._send, key, lane)):
                return attempt, width > 1
            if not (lane.stopped or self._is_outlier(lane, call)):
                self.stop_all(OUT_OF_BUDGET)
            return lane.stopped or OVER_BUDGET, False
        finally:
            lane.leave(key, attempt, paced, width)

    async def _send(self, key: Key, lane: Lane, limit: int, reserved: Reservation) -> Attempt | None:
        """Journal the reservation, call, and journal the result. None if the lane has stopped meanwhile."""
        if self.journal.disk_full:
            self.interrupt()
        if lane.stopped:
            return None
        self.journal.write(Sent(key, reserved, time.time()))
        self.in_flight += 1
        try:
            attempt = await lane.call(self.cases[key.case_id], self.ledger.trials[key].answered + 1, limit)
            self.journal.write(Got(key, attempt))
            return attempt
        finally:
            self.in_flight -= 1

    def _is_outlier(self, lane: Lane, call: BudgetedCall) -> bool:
        """Whether this call needs far more than the others, by a reply that runs on or by the size of its case."""
        runs_on = lane.replies > 0 and call.limit > lane.limit.for_case(call.case)
        return runs_on or is_oversized(lane.arm, call.case, self.cases)

    def stop_all(self, why: Grade) -> None:
        for lane in self.lanes.values():
            lane.stop(why)
