"""What every job says: how to plan a run, grade its trials, judge it and follow it up."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, NamedTuple, Protocol

from msgspec.structs import replace

from pitbird.tasks_lib.arms.agents.own_project import for_cases
from pitbird.tasks_lib.cases.store import CaseStore
from pitbird.tasks_lib.cases.suite import SuiteReader, read_suite
from pitbird.tasks_lib.cases.tables import CaseTables
from pitbird.tasks_lib.config.case_table import table_of, with_files_read
from pitbird.tasks_lib.config.reading import Config
from pitbird.tasks_lib.config.suites import Suite
from pitbird.tasks_lib.model import (
    AgentArm,
    AnyArm,
    Arm,
    Case,
    CodeCase,
    Grade,
    Json,
    PitbirdError,
    Plan,
    PromptCase,
    RecordedArm,
    Request,
    Result,
    Verdict,
    digest,
)
from pitbird.tasks_lib.model.evidence import FaultResult
from pitbird.tasks_lib.model.history import PastArm, RunTally
from pitbird.tasks_lib.rules.criteria import Requests
from pitbird.tasks_lib.rules.gate import Cause, GateArms
from pitbird.tasks_lib.rules.marks import Answer, Pair, review_sample
from pitbird.tasks_lib.rules.pairing import Trials
from pitbird.tasks_lib.rules.routes import CaseResult, Route
from pitbird.tasks_lib.runs.engine import Runner, TrialRules
from pitbird.tasks_lib.runs.folder import Run
from pitbird.tasks_lib.runs.ledger import Offered
from pitbird.tasks_lib.runs.references import excuse_broken_cases
from pitbird.tasks_lib.system.notify import Notice

if TYPE_CHECKING:
    from pitbird.tasks_lib.rules.series import DriftSeries


class Work(NamedTuple):
    """What a run is to try."""

    arms: Sequence[AnyArm]
    baseline: str | None
    cases: Mapping[str, Case]
    repeats: int
    notes: list[str]

    def as_a_one_off(self, why: object) -> "Work":
        """Keep its arms' trials out of a canary's series."""
        arms = [replace(arm, overridden=True, settings_hash=digest(arm.settings_hash, why)) for arm in self.arms]
        return self._replace(arms=arms)


class Tables(Protocol):
    """What a job may ask of a run's checked tables. The warehouse answers."""

    def trials(self, arm: str) -> Trials: ...
    def first_replies(self, arm: str, cases: Sequence[str]) -> Mapping[str, Answer]: ...
    def wrong_answers(self, arm: str, baseline: str) -> Mapping[str, Sequence[str]]: ...
    def has_untested_cases(self) -> bool: ...
    def has_diffs(self) -> bool: ...
    def passing_diffs(self, arm: str) -> list[Json]: ...
    def case_results(self) -> Mapping[str, Sequence[CaseResult]]: ...
    def promoted(self) -> set[str]: ...
    def tallies(self, rules: Sequence[str]) -> list[RunTally]: ...
    def requests(self, arms: GateArms) -> tuple[Requests, Mapping[str, Cause]]: ...
    def prose_cases(self, arm: str) -> list[str]: ...
    def faults(self, arms: GateArms) -> tuple[FaultResult, ...]: ...


def tables_for(request: Request, arms: Iterable[Arm], config: Config) -> CaseTables:
    """Today's `case` table of the suite, with the request's `--case`; and the arms' own."""
    written = suite.case if (suite := config.suites.get(request.suite)) else {}
    own = {arm.name: arm.case for arm in arms if not isinstance(arm, RecordedArm)}
    return CaseTables(with_files_read(written | table_of(request.case), config.root), own)


class Job(TrialRules, ABC):
    """The defaults suit a suite of cases that are graded one by one."""

    rule: ClassVar[str]
    regrade_rule: ClassVar[str]
    paired: ClassVar[bool] = False  # candidates are compared with a baseline, case by case
    shows_consistency: ClassVar[bool] = True
    replays_traffic: ClassVar[bool] = False

    def __init__(self, plan: Plan) -> None:
        super().__init__(plan)
        self._references: dict[str, Grade] = {}

    @property
    def paired_baseline(self) -> str | None:
        return self.plan.baseline if self.paired else None

    # Planning

    @classmethod
    def scheduled_suites(cls, config: Config) -> list[str]:
        return [name for name, suite in config.suites.items() if suite.rule == cls.rule and suite.arms]

    @classmethod
    def plan_work(cls, request: Request, suite: Suite, arms: Sequence[AnyArm], config: Config) -> Work:
        """Read the cases, and refuse whatever could not run. The first of `arms` is the baseline, if there is one."""
        from pitbird.tasks_lib.cases.preflight import preflight

        reader = SuiteReader(suite.path, config, tables_for(request, arms, config))
        cases, notes = reader.cases, preflight(reader.cases, arms, config)
        arms = [for_cases(arm, suite.path, cases.values()) if isinstance(arm, AgentArm) else arm for arm in arms]
        repeats = request.repeats or suite.settings.repeats or config.run.repeats or cls.usual_repeats(arms, cases)
        return Work(arms, arms[0].name if cls.paired and arms[1:] else None, cases, repeats, reader.notes + notes)

    @classmethod
    def usual_repeats(cls, arms: Sequence[Arm], cases: Mapping[str, Case]) -> int:
        return 3 if any(isinstance(case, CodeCase) for case in cases.values()) else 1

    def stored_replies(self, cases: Mapping[str, Case], past: Sequence[PastArm], home: Path) -> list[Offered]:
        """The replies of earlier runs that this one may use in place of calls."""
        return []

    def arms_on_resume(self, today: Sequence[Arm]) -> Sequence[Arm]:
        """Adjust the arms that the run's options give today, as planning would."""
        return today

    def cases_to_regrade(self, cases: CaseStore, config: Config) -> CaseStore:
        """Today's form of each case that still asks the same thing."""
        plan = self.plan
        today = read_suite(config.path(plan.source or ""), config, tables_for(plan.request, plan.arms, config))

        def asked(case: Case) -> list[str]:
            return [case.asked_by(arm).input_hash for arm in plan.arms]

        return today.only(key for key in cases if key in today and asked(cases[key]) == asked(today[key]))

    def gained_cases(self, run: Run, config: Config) -> tuple[CaseStore, list[str]]:
        """The cases to extend the run by, and notes."""
        raise PitbirdError("--extend", f"run {run.id} is no comparison", "Start a new run.")

    async def after_stage(self, runner: Runner) -> None:
        await excuse_broken_cases(runner, self._references)

    # Judging

    @abstractmethod
    def judge(self, run: Run, tables: Tables) -> list[Verdict]: ...

    # Following up

    def retest(self, run: Run, verdicts: Sequence[Verdict]) -> Run | None:
        """Plan more trials, if the verdicts call for them."""
        return None

    def notices(self, verdicts: Sequence[Verdict]) -> list[Notice]:
        return []

    def resume_could_matter(self, results: Iterable[Result]) -> bool:
        return True

    def review_sample(self, tables: Tables, arm: str) -> list[Json]:
        return []

    def review_pairs(self, run: Run, tables: Tables, arm: str) -> list[Pair]:
        return []

    def _pairs(self, cases: Iterable[Case], tables: Tables, arm: str) -> list[Pair]:
        """An arm's replies and the baseline's, to a sample of those cases that have no check."""
        if not (self.plan.baseline and (sample := review_sample(cases, self.plan.compare))):
            return []
        ours, theirs = (tables.first_replies(name, [case.id for case in sample]) for name in (arm, self.plan.baseline))
        return [Pair(case, ours[case.id], theirs[case.id]) for case in sample]

    def routes(self, tables: Tables) -> list[Route]:
        return []

    def series(self, run: Run, tables: Tables) -> "dict[str, DriftSeries]":
        """The history to draw for each arm."""
        return {}

    def checks_to_keep(self, run: Run, case: Case) -> Json:
        """The checks for a regression case that is made from this one."""
        return case.written_checks if isinstance(case, PromptCase) else {}
