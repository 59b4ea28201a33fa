"""Pacing one arm to a rate limit, stated or not."""

import asyncio
import time
from dataclasses import dataclass
from math import inf, sqrt
from statistics import median

SLOWEST = 0.1
TOLERATED = 0.06  # a few 429s are the price of knowing where the limit is
CREEP, LEAP = 0.02, 1.0  # growth in a round: near a known limit, and far from any
FRUITLESS_CUTS = 3


@dataclass
class Round:
    """A second or more of calls. What was not refused counts as accepted at once, however long its answer takes."""

    began: float
    sent: int = 0
    refused: int = 0


class Throttle:
    """Unpaced until calls are refused. Then each round sets the pace to what was accepted, or tries a little more."""

    def __init__(self, per_minute: float | None = None) -> None:
        self.ceiling = self.rate = per_minute / 60 if per_minute else None
        self._turn, self._last = asyncio.Lock(), 0.0
        self._round: Round | None = None
        self._growth, self._noise = LEAP, 0.0
        self._cuts: list[tuple[float, float]] = []

    async def wait(self) -> Round:
        """Returns when the next call may go. A 429 is then counted in the round that this returns."""
        if self.rate:
            async with self._turn:
                while (early := self._last + 1 / (self.rate or inf) - time.monotonic()) > 0:
                    await asyncio.sleep(min(early, 0.25))
                self._last = time.monotonic() + max(early, -0.002)  # makes up for a timer that fired late
        now = time.monotonic()
        if not self._round or self._ended(self._round, now - self._round.began):
            self._round = Round(now)
        self._round.sent += 1
        return self._round

    def _ended(self, past: Round, seconds: float) -> bool:
        """One in which nothing was accepted goes on: an outage says nothing of the limit, and backoff covers it."""
        enough = past.refused >= 4 or past.sent >= (8 if self._growth == LEAP else 30)
        if seconds < 1 or not enough or past.sent == past.refused:
            return False
        share, accepted = past.refused / past.sent, (past.sent - past.refused) / seconds
        rate, noise = self.rate, self._noise
        self._noise *= 0.95
        if share > noise + TOLERATED + 2 * sqrt(noise / past.sent) and past.refused > 1:
            rate, self._growth = accepted, LEAP if share > 0.5 else CREEP
            falling = self._cuts and accepted < 0.93 * self._cuts[-1][0]
            self._cuts = [*(self._cuts if falling else ()), (accepted, share)]
            # At a real limit, what is accepted holds steady as the pace falls. These 429s are not about the pace.
            if len(self._cuts) > FRUITLESS_CUTS:
                rate, self._noise, self._cuts = self.ceiling, min(0.5, median(s for _, s in self._cuts)), []
        elif rate and share <= noise + TOLERATED / 3:
            rate, self._growth = min(rate * (1 + self._growth), 4 * accepted), min(2 * self._growth, LEAP)
        else:
            self._growth = CREEP
        self.rate = rate and min(max(rate, SLOWEST), self.ceiling or inf)
        return True
