"""The figures behind each rule's verdict. A field at its default is left out of the stored JSON."""

from datetime import date
from typing import Literal

from msgspec import UNSET, UnsetType, field

from pitbird.tasks_lib.model.record import Record


class Evidence(Record, frozen=True):
    def alarm(self, worst_result: str) -> str | None:
        """The name of a failed state for the flow run, if this calls for one beside the run's worst result."""
        return None


class ReviewEvidence(Record, frozen=True):
    """The marks of a candidate's replies to cases with no check. Replies that are identical count as the same."""

    result: str
    better: int
    worse: int
    same: int
    unmarked: int
    low: float | None = None
    high: float | None = None


class CompareEvidence(Evidence, frozen=True):
    cases: int
    planned: int | None = None
    passed: int | None = None
    pass_rate: float | None = None
    no_replies: tuple[str, ...] = ()
    baseline: str | None = None
    baseline_pass_rate: float | None = None
    smoke_test: bool | None = None
    wins: int | None = None
    losses: int | None = None
    margin: float | None = None  # the tolerance that applied
    difference: float | None = None
    low: float | None = None
    high: float | None = None
    worst_case: float | None = None  # the loss that `low` had to rule out
    confidence: float | None = None  # in each bound
    early: bool = False
    worse_tags: tuple[str, ...] = ()
    cost_per_1000: float | None = None
    baseline_cost_per_1000: float | None = None
    p50_seconds: float | None = None
    baseline_p50_seconds: float | None = None
    cases_needed: int | None = None
    usd_needed: float | None = None
    format_losses: int | None = None  # the losses that differ from `expected` in format alone
    unchecked: int | None = None  # cases
    review: ReviewEvidence | None = None

    def alarm(self, worst_result: str) -> str | None:
        return "No replies" if self.no_replies and worst_result == "hold" else None


class FixedRule(Record, frozen=True):
    baseline: float
    recent: float
    alarm: bool


class MovedCase(Record, frozen=True):
    case_id: str
    before: float
    after: float


class SetupChange(Record, frozen=True):
    what: str
    before: str | int = field(name="from")
    after: str | int = field(name="to")
    day: date


class DriftEvidence(Evidence, frozen=True):
    model: str
    twin: str | None
    nights: int
    last_night: date | None
    blind_nights: int
    gone_blind: bool
    fixed_rule: FixedRule | None
    # While an alarm is up:
    onset: date | None = None
    raised: date | None = None
    baseline_pass_rate: float | None = None
    pass_rate: float | None = None
    moved: tuple[MovedCase, ...] | None = None
    changes: tuple[SetupChange, ...] | None = None
    cause: str | None = None
    chances: dict[str, float] | None = None
    # Once there is a baseline:
    score: float | None = None
    alarm_at: float | None = None
    wants_retest: bool | None = None
    poor_sensors: dict[str, float] | None = None
    detectable_drop: float | UnsetType | None = UNSET

    def alarm(self, worst_result: str) -> str | None:
        return "Blind" if self.gone_blind and worst_result != "drifted" else None


class CriterionResult(Record, frozen=True):
    name: str
    events: int
    requests: int
    limit: float
    state: Literal["passes", "open", "fails"]
    e_pass: float
    e_fail: float


class FaultResult(Record, frozen=True):
    """The requests that met one kind of injected fault first."""

    fault: str
    requests: int
    agreed: int
    silent: int
    incomplete: int
    calls_per_request: float
    p50_seconds: float | None
    p99_seconds: float | None


class GateEvidence(Evidence, frozen=True):
    requests: int
    prose: int
    criteria: tuple[CriterionResult, ...]
    self_agreement: float | None
    needed: int | UnsetType | None = UNSET
    unjudged: float = 0.0  # a share of the requests that were compared
    review: ReviewEvidence | None = None
    # In a shadow run:
    client: str | None = None
    faults: tuple[FaultResult, ...] | None = None


EVIDENCE: dict[str, type[Evidence]] = {"compare": CompareEvidence, "drift": DriftEvidence, "gate": GateEvidence}
