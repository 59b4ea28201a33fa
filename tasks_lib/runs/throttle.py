"""Pacing one arm to a rate limit, stated or not."""

import asyncio
import time
from collections import deque
from math import inf
from typing import NamedTuple

SLOWEST, FIRST_PACES = 0.1, (40, 120)  # calls a second
GROWTH_AFTER_429, GROWTH_INITIAL, GROWTH_MAX = 0.008, 0.3, 0.7  # of the pace, at each step
STEP_SECONDS, STEP_CALLS = 0.25, 4
FAIR_SAMPLE = 8
UNPACED_TOLERANCE, MOST_CREDIT = 0.1, 12


class Mark(NamedTuple):
    at: float
    sent: int
    refused: int

    @property
    def accepted(self) -> int:
        return self.sent - self.refused


class Throttle:
    """Paces calls, once some are refused.

    At each 429 the endpoint's allowance is used up, so what it accepted between two of them is its capacity, or less.
    A 429 brings the pace down towards that figure. Without one the pace grows, slowly at first.
    """

    def __init__(self, per_minute: float | None = None) -> None:
        self.ceiling = self.rate = per_minute / 60 if per_minute else inf
        self._turn, self._last, self._refused_at = asyncio.Lock(), 0.0, 0.0
        self._sent = self._refused = 0
        self._step = self._furthest = Mark(0, 0, 0)
        self._marks: deque[Mark] = deque()
        self._growth, self._noise, self._credit = GROWTH_MAX, 0.0, 2.0
        self._best, self._best_at = 0.0, self._step

    async def wait(self) -> Mark:
        """Returns when the next call may go, with the mark to report if it is refused."""
        if self.rate < inf:
            async with self._turn:
                while (early := self._last + 1 / self.rate - time.monotonic()) > 0:
                    await asyncio.sleep(min(early, STEP_SECONDS))
                self._last = time.monotonic() + max(early, -0.002)  # makes up for a timer that fired late
        self._sent += 1
        self._credit = min(self._credit + self._noise + UNPACED_TOLERANCE * (self.rate == inf), MOST_CREDIT)
        now, step = Mark(time.monotonic(), self._sent, self._refused), self._step
        if now.at - step.at >= STEP_SECONDS and now.sent - step.sent >= STEP_CALLS:
            held_back = (now.sent - step.sent) / (now.at - step.at) > self.rate / 2
            if held_back and self._refused_at <= step.at:
                self.rate = min(self.rate * (1 + self._growth), self.ceiling)
                self._growth = min(self._growth * 1.5, GROWTH_MAX)
            self._step, self._noise = now, self._noise * 0.99
        return now

    def refused(self, call: Mark) -> None:
        self._refused += 1
        self._furthest = max(self._furthest, call)
        now, marks = self._furthest._replace(refused=self._refused), self._marks
        while marks and marks[-1].accepted > now.accepted:  # 429s come back out of order, so that one counted too many
            marks.pop()
        if self._credit >= 1:
            self._credit -= 1
            return
        self._refused_at = now.at
        # Only the first of a run of them, so that an outage leaves the pace alone.
        if not marks or now.accepted > marks[-1].accepted:
            marks.append(now)
        last = marks[-1]
        while len(marks) > 1 and marks[1].at <= last.at - 1 and last.accepted - marks[1].accepted >= FAIR_SAMPLE:
            marks.popleft()
        if self.rate == inf:
            self.rate = min(max(now.accepted - self._step.accepted, FIRST_PACES[0]), FIRST_PACES[1])
            self._growth, self._step = GROWTH_INITIAL, now
        elif (seconds := last.at - marks[0].at) >= 0.9:
            self._slow_down((last.accepted - marks[0].accepted) / seconds, now)

    def _slow_down(self, capacity: float, now: Mark) -> None:
        self.rate, self._growth = min(self.rate, max(capacity, self.rate * 0.8, SLOWEST)), GROWTH_AFTER_429
        if min(capacity, self.rate) > self._best:
            self._best, self._best_at = min(capacity, self.rate), now
        elif self.rate < self._best / 3:  # a third of what it once took is refused, so the pace is not the cause
            share = (now.refused - self._best_at.refused) / max(now.sent - self._best_at.sent, 1)
            self._best = 0.0
            if share < 0.5:
                self._noise, self._growth, self._credit = min(2 * share, 0.7), GROWTH_MAX, MOST_CREDIT
