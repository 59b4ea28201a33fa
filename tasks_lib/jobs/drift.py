"""A canary: has an arm got worse than its own past?"""

from collections.abc import Sequence
from datetime import UTC, datetime

from msgspec.structs import replace

from pitbird.tasks_lib.config.reading import Config
from pitbird.tasks_lib.config.suites import Suite
from pitbird.tasks_lib.jobs.job import Job, Tables, Work
from pitbird.tasks_lib.model import AnyArm, Request, Verdict
from pitbird.tasks_lib.model.evidence import DriftEvidence, Evidence
from pitbird.tasks_lib.rules.drift import drift_verdicts
from pitbird.tasks_lib.rules.series import DriftSeries
from pitbird.tasks_lib.rules.tallies import series_by_arm
from pitbird.tasks_lib.runs.folder import Run
from pitbird.tasks_lib.runs.resets import read_resets
from pitbird.tasks_lib.system.notify import Notice

RETEST_REPEATS = 2
SERIES_RULES = ("drift", "compare")  # the runs of a suite that count as its nights


class DriftJob(Job):
    rule, regrade_rule = "drift", "compare"  # a regrade is no night of the series
    arms_are_independent = True

    @classmethod
    def plan_work(cls, request: Request, suite: Suite, arms: Sequence[AnyArm], config: Config) -> Work:
        work = super().plan_work(request, suite, arms, config)
        if request.case:  # it changes the cases' versions, which would restart the usual series
            work = work.as_a_one_off(request.case)
        if apart := ", ".join(arm.name for arm in work.arms if arm.overridden):
            work.notes.append(f"The options change what {apart} is asked, so this run stays out of its usual series.")
        return work

    def series(self, run: Run, tables: Tables) -> dict[str, DriftSeries]:
        """Each arm's series, as of this run's night."""
        plan = self.plan
        tallies = [tally for tally in tables.tallies(SERIES_RULES) if tally.night <= plan.night]
        return series_by_arm(tallies, read_resets(run.home, plan.suite), plan.drift, plan.parent or run.id)

    def judge(self, run: Run, tables: Tables) -> list[Verdict]:
        arms, unchecked = [arm.name for arm in self.plan.arms], ("No case has a check, so there is nothing to watch.",)
        verdicts = drift_verdicts(self.series(run, tables), arms)
        return verdicts or [Verdict(arm, self.rule, "inconclusive", unchecked, Evidence()) for arm in arms]

    def retest(self, run: Run, verdicts: Sequence[Verdict]) -> Run | None:
        doubted = {arm for verdict, e in _watched(verdicts) if e.wants_retest for arm in (verdict.arm, e.twin)}
        return retest_of(run, arms) if (arms := self.plan.planned.keys() & doubted) else None

    def notices(self, verdicts: Sequence[Verdict]) -> list[Notice]:
        suite, notices = self.plan.suite, []
        for verdict, evidence in _watched(verdicts):
            series, body = (suite, verdict.arm, evidence.model), "\n".join(verdict.reasons)
            if verdict.result == "drifted":
                title = f"pitbird: {verdict.arm} has drifted on {suite}"
                notices.append(Notice((series, evidence.raised), title, body))
            if evidence.gone_blind:
                title = f"pitbird: {suite} has been blind to {verdict.arm} for {evidence.blind_nights} nights"
                notices.append(Notice((series, "blind since", evidence.last_night), title, body))
        return notices


def _watched(verdicts: Sequence[Verdict]) -> list[tuple[Verdict, DriftEvidence]]:
    """The verdicts with their evidence, less those of a suite with no checks, which have none."""
    return [(verdict, verdict.evidence) for verdict in verdicts if isinstance(verdict.evidence, DriftEvidence)]


def retest_of(night: Run, names: set[str]) -> Run:
    """Plan twice the night's trials again, under the night's cap. One that was begun keeps its arms."""
    run, plan, repeats = night.retest, night.plan, RETEST_REPEATS * night.plan.repeats
    names, started = (set(run.plan.planned), run.plan.started_at) if run.exists else (names, datetime.now(UTC))
    arms = tuple(arm for arm in plan.arms if arm.name in names)
    retest = replace(plan, run_id=run.id, started_at=started, kind="retest", parent=night.id, parents_night=plan.night)
    retest = replace(
        retest, arms=arms, repeats=repeats, planned=dict.fromkeys(sorted(names), plan.case_count * repeats)
    )
    return Run.create(night.home, retest, night.cases.values())
