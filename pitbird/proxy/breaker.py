"""Stops sending to a candidate that is dead, and notices when it is back."""

import time
from collections import deque
from math import inf

FAILURES = 3
REST_SECONDS = 5.0
SILENT_SECONDS = 3.0


class Breaker:
    def __init__(self) -> None:
        self._failures, self._next_probe, self._answered = 0, 0.0, 0.0
        self._waiting: dict[object, float] = {}
        self._latencies: deque[float] = deque(maxlen=50)

    @property
    def tripped(self) -> bool:
        """Whether a few calls in a row have failed, or a few have waited far longer than any reply took."""
        if self._failures >= FAILURES:
            return True
        if len(self._waiting) < FAILURES:
            return False
        overdue = self._overdue()
        return self._answered < overdue and sum(sent < overdue for sent in self._waiting.values()) >= FAILURES

    def _overdue(self) -> float:
        return time.monotonic() - max(SILENT_SECONDS, 3 * max(self._latencies, default=SILENT_SECONDS))

    def withdraw(self, ticket: object) -> bool:
        """A caller has hung up. That is a failure, and True, only if it had waited far longer than any reply took."""
        if hung := self._waiting.get(ticket, inf) < self._overdue():
            self.report(ticket, answered=False)
        self._waiting.pop(ticket, None)
        return hung

    def admit(self) -> object | None:
        """A ticket for `report`; None if the candidate is to be left alone. One call in a while probes it."""
        now = time.monotonic()
        if self.tripped and now < self._next_probe:
            return None
        self._next_probe = now + REST_SECONDS
        self._waiting[ticket := object()] = now
        return ticket

    def report(self, ticket: object, answered: bool) -> None:
        """A stream is reported at its first token, and again at its end."""
        now = time.monotonic()
        if answered and ticket not in self._waiting:
            return
        sent = self._waiting.pop(ticket, now)
        hung = self._answered < sent < now - SILENT_SECONDS  # callers should not sit through three such waits
        self._failures = 0 if answered else self._failures + (FAILURES if hung else 1)
        if answered:
            self._answered = now
            self._latencies.append(now - sent)
        else:
            self._next_probe = now + REST_SECONDS
