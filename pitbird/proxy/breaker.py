"""Stops sending to a candidate that is dead, and notices when it is back."""

import time
from collections import deque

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

    def withdraw(self, ticket: object, last_token_at: float) -> bool:
        """A caller has hung up. That is a failure, and True, only after a silence far longer than any before."""
        if hung := self._waiting.get(ticket, last_token_at) < self._overdue():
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

    def hear(self, ticket: object) -> None:
        """A reply has begun. It may yet break off."""
        if ticket in self._waiting:
            self._answered = time.monotonic()
            self._latencies.append(self._answered - self._waiting.pop(ticket))

    def report(self, ticket: object, answered: bool) -> None:
        if answered:
            self.hear(ticket)
            self._failures = 0
            return
        now = time.monotonic()
        hung = self._answered < self._waiting.pop(ticket, now) < now - SILENT_SECONDS
        self._failures += FAILURES if hung else 1  # callers should not sit through three such waits
        self._next_probe = now + REST_SECONDS
