"""Records of the past, as planning and the drift rule read them."""

from collections.abc import Callable, Sequence
from datetime import date, datetime
from typing import NamedTuple

from pitbird.tasks_lib.model.record import Record
from pitbird.tasks_lib.model.trial import Outcome


class RunTally(NamedTuple):
    """One arm of one stored run. Each of `cases` is an id, a version, and the trials graded and failed."""

    run_id: str
    arm: str
    cases: list[tuple[str, str | None, int, int]]
    completion: float
    cli_version: str
    served_model: str | None
    tokens: float | None
    kind: str
    night: date
    started_at: datetime
    model: str
    agent: str | None
    settings_hash: str | None
    configured: bool
    config_hash: str | None
    overridden: bool | None


class PastArm(NamedTuple):
    """The replies that one arm of a stored run bought. The sizes and the cost are a trial's mean."""

    run_id: str
    arm: str
    started_at: datetime
    model: str
    agent: str | None
    settings_hash: str | None
    config_hash: str | None
    cli_version: str
    replies: int
    input_chars: float | None
    input_tokens: float | None
    output_tokens: float | None
    cost: float | None


History = Callable[[str], Sequence[PastArm]]  # given a suite's name


class Reset(Record, frozen=True):
    """The moment from which an arm's series starts again, and the latest run before it."""

    arm: str
    at: datetime
    run_id: str | None = None

    def precedes(self, run: RunTally) -> bool:
        """Whether the run came after this. Ids keep their order whatever the clock did, so they decide if they can."""
        return run.run_id > self.run_id if self.run_id and run.kind != "import" else run.started_at > self.at


class ImportedLine(NamedTuple):
    """A trial in another script's results, from the line `number` of its file."""

    number: int
    day: date
    model: str
    cli_version: str
    case_id: str
    trial: int
    outcome: Outcome
    cost: float | None
