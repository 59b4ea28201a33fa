"""The events of a journal, and what they add up to. A live run and a resumed one fold them the same way."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

import msgspec

from pitbird.tasks_lib.model import UNGRADED, Attempt, Grade, Key, Outcome, Record, Reservation
from pitbird.tasks_lib.runs.budget import Spending


class Sent(Record, frozen=True, tag="sent"):
    """A call, written before it goes, so that one lost in a crash still counts against the budget."""

    key: Key
    reserved: Reservation = msgspec.field(name="hold")
    at: float


class Got(Record, frozen=True, tag="got"):
    key: Key
    attempt: Attempt


class Graded(Record, frozen=True, tag="graded"):
    key: Key
    grade: Grade


class Offered(Record, frozen=True, tag="offered"):
    """A reply that the run `source` bought, and that may stand in for a call. Its cost is that of the whole trial."""

    key: Key
    source: str
    attempt: Attempt
    passed: bool
    at: float


class Reused(Record, frozen=True, tag="reused"):
    """The reply on offer is this trial's, to be graded like any other."""

    key: Key


Event = Sent | Got | Graded | Offered | Reused


@dataclass(slots=True)
class Tally:
    """One trial so far. Replies stay in the journal; this holds only where to find them."""

    attempts: int = 0
    answered: int = 0  # attempts less those lost in a crash
    input_tokens: int | None = 0
    output_tokens: int | None = 0
    cost: float | None = 0.0
    seconds: float = 0.0
    started: float | None = None
    fault: str | None = None
    unsettled: Reservation | None = None
    reply_at: int | None = None
    offer_at: int | None = None
    grade_at: int | None = None
    outcome: Outcome | None = None
    reason: str = ""
    strayed: bool = False

    @classmethod
    def of(cls, attempts: Sequence[Attempt], started: datetime) -> "Tally":
        """Tally attempts that went through no journal."""
        tally = cls(len(attempts), started=started.timestamp())
        for attempt in attempts:
            tally.add(attempt)
        return tally

    def add(self, attempt: Attempt) -> None:
        """One unknown count or cost makes the trial's unknown."""
        if attempt.usage is None or self.input_tokens is None or self.output_tokens is None:
            self.input_tokens = self.output_tokens = None
        else:
            self.input_tokens += attempt.usage.input
            self.output_tokens += attempt.usage.output
        self.cost = None if attempt.cost is None or self.cost is None else self.cost + attempt.cost
        self.seconds += attempt.seconds
        self.fault = self.fault or attempt.fault

    @property
    def finished(self) -> bool:
        return self.outcome not in (None, *UNGRADED)

    @property
    def begun(self) -> bool:
        return bool(self.attempts) or self.reply_at is not None

    @property
    def reused(self) -> bool:
        return self.reply_at is not None and self.reply_at == self.offer_at


class Ledger:
    def __init__(self) -> None:
        self.trials: defaultdict[Key, Tally] = defaultdict(Tally)
        self.spent = Spending()
        self.adapted: defaultdict[str, dict[str, None]] = defaultdict(dict)

    @property
    def graded(self) -> int:
        return sum(bool(tally.outcome) for tally in self.trials.values())

    def add(self, event: Event, offset: int) -> None:
        tally = self.trials[event.key]
        if isinstance(event, Sent):
            self._write_off(event.key, tally)
            tally.attempts += 1
            tally.unsettled, tally.started = event.reserved, tally.started or event.at
        elif isinstance(event, Got):
            self._settle(event.key, tally, event.attempt)
            tally.answered += 1
            if event.attempt.reply:
                tally.reply_at = offset
        elif isinstance(event, Offered):
            tally.offer_at = offset
        elif isinstance(event, Reused):
            tally.reply_at = tally.offer_at
        else:
            tally.grade_at, tally.outcome, tally.reason = offset, event.grade.outcome, event.grade.reason
            tally.strayed = bool(event.grade.strayed) and event.grade.outcome == "pass"

    def write_off_lost_calls(self) -> None:
        for key, tally in self.trials.items():
            self._write_off(key, tally)

    def _write_off(self, key: Key, tally: Tally) -> None:
        if tally.unsettled:
            self._settle(key, tally, Attempt())

    def _settle(self, key: Key, tally: Tally, attempt: Attempt) -> None:
        self.spent.add(key.arm, tally.unsettled or Reservation(), attempt)
        tally.add(attempt)
        tally.unsettled = None
        if attempt.adapted:
            self.adapted[key.arm].update(dict.fromkeys(attempt.adapted))
