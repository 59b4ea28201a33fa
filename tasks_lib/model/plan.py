"""What a user asks for, and the plan that is written before the first call."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import date, datetime
from typing import Any, Literal

from msgspec import field

from pitbird.tasks_lib.model import settings
from pitbird.tasks_lib.model.arm import AnyArm
from pitbird.tasks_lib.model.money import Caps, Expected
from pitbird.tasks_lib.model.record import Record
from pitbird.tasks_lib.model.trial import Key, Trial

FORMAT = 6


@dataclass(frozen=True)
class Request:
    """The options of `pitbird run` and `pitbird shadow`. It is a Prefect parameter, so it never holds a key."""

    suite: str
    arms: tuple[str, ...] = ()
    models: tuple[str, ...] = ()
    base_url: str | None = None
    baseline: str | None = None
    prices: tuple[str, ...] = ()
    budget: float | None = None
    budget_tokens: int | None = None
    repeats: int | None = None
    concurrency: int | None = None
    max_tokens: int | None = None
    stop_early: bool = False
    test: str | None = None
    client: str | None = None  # set for a shadow run only
    primary_once: bool = False
    key_env: str | None = None
    fresh: bool = False
    against: str | None = None
    case: tuple[str, ...] = ()  # each is FIELD=TEMPLATE
    rule: str | None = None  # in place of the suite's


class Plan(Record, frozen=True, omit_defaults=False):
    run_id: str
    suite: str
    started_at: datetime
    rule: str  # names its job
    arms: tuple[AnyArm, ...]
    planned: dict[str, int]
    request: Request
    caps: Caps
    kind: Literal["run", "retest", "regrade", "import", "proxy"] = "run"
    parent: str | None = None  # the run that a retest or a regrade follows
    baseline: str | None = None
    repeats: int = 1
    source: str | None = None
    notes: tuple[str, ...] = ()
    compare: settings.CompareSettings = settings.CompareSettings()
    drift: settings.DriftSettings = settings.DriftSettings()
    gate: settings.GateSettings = settings.GateSettings()
    faults: settings.FaultSettings = settings.FaultSettings()
    sandbox: settings.SandboxSettings = settings.SandboxSettings()
    format: int = FORMAT
    parents_night: date | None = None  # for a retest
    stage_id: str | None = None  # for the proxy's records
    expected: dict[str, Expected] = field(default_factory=dict)  # of one trial, for each arm
    baseline_changed: bool = False  # since the stored trials that it was offered, which nothing may reuse any more
    extended_at: tuple[int, ...] = ()  # how many cases it had before each extension
    earlier_sizes: tuple[int, ...] = ()  # those of them at which it had given a verdict

    @property
    def trial_count(self) -> int:
        return sum(self.planned.values())

    @property
    def case_count(self) -> int:
        return max(self.planned.values()) // self.repeats

    @property
    def candidates(self) -> list[str]:
        return [arm.name for arm in self.arms if arm.name != self.baseline and not arm.second_opinion]

    @property
    def night(self) -> date:
        """The UTC day. A retest shares the night of the run that it follows."""
        return self.parents_night or self.started_at.date()

    def order(self, case_ids: Sequence[str]) -> Iterator[Key]:
        """The trials by repeat, then case, then arm, so that a stop hits all arms alike."""
        for repeat in range(1, self.repeats + 1):
            for case_id in case_ids:
                for arm in self.arms:
                    yield Key(arm.name, case_id, repeat)


def recorded_plan(suite: str, rule: str, arms: Iterable[AnyArm], trials: Sequence[Trial], **fields: Any) -> Plan:
    """The plan of trials that were made elsewhere, by the proxy or by another script."""
    planned, repeats = Counter(trial.arm for trial in trials), max(trial.repeat for trial in trials)
    fields |= {"arms": tuple(arm for arm in arms if planned[arm.name]), "planned": planned, "repeats": repeats}
    return Plan(trials[0].run_id, suite, rule=rule, request=Request(suite), caps=Caps(0, {}), **fields)
