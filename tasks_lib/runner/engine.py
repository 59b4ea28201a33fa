"""Runs planned trials: reserve, call, journal, grade."""

import asyncio
import random
import time
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol

from pitbird.tasks_lib.arms.arm import Arm, Hold
from pitbird.tasks_lib.arms.failures import SET_UP_FAULTS
from pitbird.tasks_lib.arms.requests import worst_case
from pitbird.tasks_lib.cases.case import Case
from pitbird.tasks_lib.plan import Plan
from pitbird.tasks_lib.records import Attempt, Failure, Grade, Key, Reply
from pitbird.tasks_lib.rules.early_stop import EarlyStop
from pitbird.tasks_lib.runner.budget import Budget
from pitbird.tasks_lib.runner.ledger import Event, Got, Graded, Ledger, Sent, charge_for
from pitbird.tasks_lib.runner.throttle import Mark, Throttle

HEAD_START = 0.5  # an arm's first call goes alone, to meet a bad key or an unsupported field once and not 64 times
OUT_OF_BUDGET = Grade("skipped", "budget", "the budget is spent")
STOPPED_EARLY = Grade("skipped", "stopped_early", "the candidate was already clearly worse")

Call = Callable[[Case, int], Awaitable[Attempt]]


class Journal(Protocol):
    ledger: Ledger
    disk_full: bool

    def write(self, event: Event) -> None: ...

    def reply(self, key: Key) -> Reply | None: ...


@dataclass
class Lane:
    """One arm's share of the runner."""

    arm: Arm
    call: Call
    stopped: Grade | None = None
    dispatched: int = 0
    replies: int = 0
    silent_trials: int = 0
    answered: asyncio.Event = field(default_factory=asyncio.Event)
    waits: set[asyncio.Timeout] = field(default_factory=set)

    def __post_init__(self) -> None:
        self.slots = asyncio.Semaphore(self.arm.slots)
        self.throttle = Throttle(self.arm.requests_per_minute)

    def stop(self, why: Grade) -> None:
        self.stopped = self.stopped or why
        self.answered.set()
        while self.waits:
            self.waits.pop().reschedule(0)

    async def ready(self, pause: float) -> Mark | None:
        """Returns when a call may go; None as soon as the lane is stopped."""
        if self.stopped:
            return None
        try:
            async with asyncio.timeout(None) as wait:
                self.waits.add(wait)
                if pause:
                    await asyncio.sleep(pause)
                return await self.throttle.wait()
        except TimeoutError:
            return None
        finally:
            self.waits.discard(wait)


def backoff(failure: Failure, tries: int) -> float:
    if failure.wait is not None:
        return failure.wait * random.uniform(1, 1.1)
    return min(0.5 * 2.0 ** (tries - 1), 30) * random.uniform(0.5, 1)


class Runner:
    def __init__(
        self,
        plan: Plan,
        cases: Mapping[str, Case],
        journal: Journal,
        lanes: Mapping[str, Lane],
        grade: Callable[[Case, Reply], Awaitable[Grade]],
    ) -> None:
        self.cases, self.journal, self.lanes, self.grade = cases, journal, lanes, grade
        self.plan, self.ledger = plan, journal.ledger
        self.budget = Budget(plan.caps, self.ledger.usd, self.ledger.tokens)
        self.early_stop = EarlyStop(plan, cases) if plan.request.stop_early else None
        self.done = sum(map(self.settled, list(self.ledger.trials)))
        self.interrupted = False
        self._door = asyncio.Lock()
        self._stop_losers()

    def settled(self, key: Key) -> bool:
        """To a gate, a candidate's failure to answer is a result, which a resumed run must not wash away."""
        tally = self.ledger.trials[key]
        if tally.outcome == "error" and self.plan.rule == "gate" and key.arm in self.plan.candidates:
            return tally.reason not in SET_UP_FAULTS
        return tally.finished

    def interrupt(self) -> None:
        """Send nothing more. Calls in flight finish, since they are paid for."""
        self.interrupted = True
        self._stop_all(Grade("skipped", "interrupted"))

    async def run(self, keys: Iterable[Key], on_turn: Callable[[], object] = lambda: None) -> None:
        """Start these trials in order, after those of earlier batches, and wait for them to end."""
        running: list[asyncio.Task[None]] = []
        try:
            async with self._door:
                on_turn()
                for key in keys:
                    if self.interrupted:
                        break
                    if not self.settled(key):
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
        if lane.dispatched == 1:
            asyncio.get_running_loop().call_later(HEAD_START, lane.answered.set)
            await lane.answered.wait()
        lane.dispatched += 1
        await lane.slots.acquire()
        return self._trial(key, lane)

    async def _trial(self, key: Key, lane: Lane) -> None:
        try:
            answer = await self._ask(key, lane)
        finally:
            lane.slots.release()
        await self._finish(key, answer)

    async def _finish(self, key: Key, answer: Reply | Grade) -> None:
        grade = await self.grade(self.cases[key.case_id], answer) if isinstance(answer, Reply) else answer
        if grade.outcome == "skipped" and self.ledger.trials[key].outcome == "error":
            self.done += 1  # an earlier error says more than "not tried again"
        elif grade.reason != "interrupted":
            self.journal.write(Graded(key, grade))
            self.done += 1
            self._stop_losers()

    async def _ask(self, key: Key, lane: Lane) -> Reply | Grade:
        """The slot is held through each backoff, so a struggling endpoint sees fewer calls and not more."""
        failure, pause, tries, patience, replies_before = None, 0.0, 0, float(lane.arm.retries), lane.replies
        while attempt := await self._attempt(key, lane, pause):
            if attempt.reply:
                lane.replies, lane.silent_trials = lane.replies + 1, 0
                return attempt.reply
            failure, tries = attempt.failure or Failure("no_reply"), tries + 1
            limited = failure.reason == "rate_limited" and not attempt.fault
            # A 429 is cheap and expected; while others get through, it is no sign of an outage at all.
            patience -= (0.125 if lane.replies > replies_before else 0.5) if limited else 1
            if failure.then == "stop_arm":
                lane.stop(Grade("skipped", failure.reason, failure.detail))
            if failure.then != "retry" or patience < 0:
                break
            pause = backoff(failure, min(tries, 4) if lane.replies > replies_before else tries)
        if failure is None or attempt is None:
            return lane.stopped or OUT_OF_BUDGET
        if failure.then == "retry" and lane.replies == replies_before and not attempt.fault:
            lane.silent_trials += 1
            if lane.silent_trials >= max(16, 2 * lane.arm.slots):
                lane.stop(
                    Grade("skipped", "outage", f"{lane.silent_trials} trials in a row got no reply: {failure.detail}")
                )
        return Grade("error", failure.reason, failure.detail)

    async def _attempt(self, key: Key, lane: Lane, pause: float) -> Attempt | None:
        paced = await lane.ready(pause)
        if paced is None:
            return None
        case = self.cases[key.case_id]
        hold = await self.budget.reserve(key.arm, worst_case(lane.arm, case))
        if hold is None:
            self._stop_all(OUT_OF_BUDGET)
            return None
        charge = Hold()
        try:
            if self.journal.disk_full:
                self.interrupt()
            if lane.stopped:
                return None
            self.journal.write(Sent(key, hold, time.time()))
            charge = hold
            attempt = await lane.call(case, self.ledger.trials[key].answered + 1)
            self.journal.write(Got(key, attempt))
            charge = charge_for(attempt, hold)
        finally:
            self.budget.settle(key.arm, hold, charge)
            lane.answered.set()
        if (failure := attempt.failure) and not attempt.fault and (failure.reason == "rate_limited" or failure.wait):
            lane.throttle.refused(paced)
        return attempt

    def _stop_all(self, why: Grade) -> None:
        for lane in self.lanes.values():
            lane.stop(why)

    def _stop_losers(self) -> None:
        if self.early_stop and (losers := self.early_stop.advance(self.ledger)):
            for name in self.lanes if len(losers) == len(self.plan.candidates) else losers:
                self.lanes[name].stop(STOPPED_EARLY)
