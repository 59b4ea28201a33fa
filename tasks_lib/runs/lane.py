"""One arm's share of the runner: when its next call may go, and when it has had enough."""

import asyncio
from collections.abc import Awaitable, Callable

from pitbird.tasks_lib.arms.output_limit import OutputLimit
from pitbird.tasks_lib.model import Arm, Attempt, Case, Failure, Grade, Key, Reason
from pitbird.tasks_lib.runs.throttle import Mark, Throttle

SILENT_TRIALS = 16
FIRST_TIMEOUTS = 3  # before the first reply calls go one by one, so each timeout is waited out in turn
REPLIES_TO_WIDEN = 50

Call = Callable[[Case, int, int], Awaitable[Attempt]]  # the case, the attempt's number and the output limit


class Lane:
    """One arm's calls. They go one at a time until the model has run, which shows what one costs."""

    def __init__(self, arm: Arm, call: Call, slots: int | None = None) -> None:
        self.arm, self.call, self.most = arm, call, slots or arm.slots
        self.slots = asyncio.Semaphore(self.most)
        self.throttle, self.limit = Throttle(arm.requests_per_minute), OutputLimit(arm)
        self.stopped: Grade | None = None
        self.width, self.in_flight, self.replies, self.has_run = 1, 0, 0, False
        self.last_failure: Failure | None = None
        self.changed = asyncio.Event()  # set when a call ends, or the lane stops
        self._silent_trials = 0
        self._timed_out: set[Key] = set()
        self._waits: set[asyncio.Timeout] = set()

    def stop(self, why: Grade) -> None:
        self.stopped = self.stopped or why
        self.changed.set()
        while self._waits:
            self._waits.pop().reschedule(0)

    async def enter(self, pause: float) -> Mark | None:
        """Returns when a call may go, which must then `leave`; None as soon as the lane is stopped."""
        if self.stopped:
            return None
        entered = False
        try:
            async with asyncio.timeout(None) as wait:
                self._waits.add(wait)
                if pause:
                    await asyncio.sleep(pause)
                while self.in_flight >= self.width:
                    self.changed.clear()
                    await self.changed.wait()
                self.in_flight, entered = self.in_flight + 1, True
                return await self.throttle.wait()
        except TimeoutError:
            self.in_flight -= entered
            return None
        finally:
            self._waits.discard(wait)

    def leave(self, key: Key, attempt: Attempt | None, paced: Mark, width: int) -> None:
        """Take in how a call ended. `width` is what the lane's was when it went."""
        self.in_flight -= 1
        self.changed.set()
        if attempt is None:
            return
        if attempt.shows_billing and not self.has_run:
            self.has_run, self.width = True, self.most
        if attempt.reply:
            self.replies, self._silent_trials = self.replies + 1, 0
            self.width += self.has_run and self.width < self.most and not self.replies % REPLIES_TO_WIDEN
        if not (failure := attempt.failure) or attempt.fault:
            return
        self.last_failure = failure
        if failure.reason == Reason.RATE_LIMITED or failure.wait:
            self.throttle.refused(paced)
        if failure.reason == Reason.OVERLOADED:
            self.width = min(self.width, max(width // 2, 1))
        if failure.then == "stop_arm":
            self.stop(Grade("skipped", failure.reason, failure.detail))
        if failure.reason == Reason.TIMEOUT and not self.has_run:
            self._timed_out.add(key)
            if len(self._timed_out) >= FIRST_TIMEOUTS:
                self.stop(Grade("skipped", Reason.OUTAGE, f"{FIRST_TIMEOUTS} trials got {failure.detail}"))

    def count_silent_trial(self, failure: Failure) -> None:
        """Count a trial that failed while no other got a reply. Enough of them stop the arm."""
        self._silent_trials += 1
        if self._silent_trials >= max(SILENT_TRIALS, 2 * self.most):
            reason = Reason.AUTH if failure.reason == Reason.FORBIDDEN else Reason.OUTAGE
            self.stop(Grade("skipped", reason, f"{self._silent_trials} trials in a row got no reply: {failure.detail}"))
