"""Pacing one arm to a rate limit, stated or not."""

import asyncio
import time
from collections import deque

SLOWEST = 0.1
TOLERATED = 0.03  # the share of 429s at which the pace holds steady: the price of knowing where the limit is
MEMORY_SECONDS = 2.0


class Throttle:
    """Unpaced until most recent calls are refused; then each success nudges the pace up and each 429 down."""

    def __init__(self, per_minute: float | None = None) -> None:
        self.ceiling = per_minute / 60 if per_minute else None
        self.rate = self.ceiling
        self._turn = asyncio.Lock()
        self._last = self._paced_since = self._refused_at = 0.0
        self._recent: deque[bool] = deque(maxlen=10)
        self._served: deque[float] = deque()
        self._clean = self._refused_in_a_row = 0
        self._searching = False
        self._tolerated = TOLERATED
        self._peak, self._since_peak = 0.0, [0, 0]

    async def wait(self) -> float:
        """Returns when the next call may go, with the time."""
        if self.rate:
            async with self._turn:
                while (early := self._last + 1 / self.rate - time.monotonic()) > 0:
                    await asyncio.sleep(min(early, 0.25))
                self._last = time.monotonic() + max(early, -0.02)
        return time.monotonic()

    def record(self, sent: float, refused: bool) -> None:
        now = time.monotonic()
        self._recent.append(refused)
        if not refused:
            self._served.append(now)
        while len(self._served) > 10 and self._served[0] < now - MEMORY_SECONDS:
            self._served.popleft()
        if self.rate is None:
            if sum(self._recent) >= 6 and self._served:
                self.rate, self._paced_since, self._searching = max(self._goodput(now), 1.0), now, True
        elif sent > self._paced_since:
            self._since_peak[refused] += 1
            rate = self._slower(self.rate, now) if refused else self._faster(self.rate, now)
            self.rate = min(max(rate, SLOWEST), self.ceiling or 1e6)

    def _goodput(self, now: float) -> float:
        return len(self._served) / max(now - self._served[0], 1.0)

    def _faster(self, rate: float, now: float) -> float:
        self._clean, self._refused_in_a_row = self._clean + 1, 0
        self._tolerated += (TOLERATED - self._tolerated) / 2000
        if rate > self._peak:
            self._peak, self._since_peak = rate, [0, 0]
        far_below = self._searching or (self._clean > 2 / TOLERATED and now - self._refused_at > MEMORY_SECONDS)
        return rate + _step(rate) * (1 if far_below else self._tolerated)

    def _slower(self, rate: float, now: float) -> float:
        self._clean, self._refused_in_a_row = 0, self._refused_in_a_row + 1
        self._searching, self._refused_at = False, now
        if self._refused_in_a_row > 10 or not self._served:
            return rate  # an outage says nothing of the limit, and each trial's own backoff covers it
        if rate < self._peak / 2:
            share = self._since_peak[True] / sum(self._since_peak)
            if share < 0.45:  # half the pace did not stop them, so these 429s are not about the pace
                self._tolerated = TOLERATED + 2 * share / (1 - share)
            self._peak, self._since_peak = rate, [0, 0]
        return min(rate - _step(rate), max(1.5 * self._goodput(now), rate * 0.8))


def _step(rate: float) -> float:
    return min(0.7, rate / 8)
