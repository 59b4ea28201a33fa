"""A comparison: may a candidate replace the baseline?"""

import dataclasses
import random
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from pitbird.tasks_lib.arms.agents.repository_work import for_a_repository
from pitbird.tasks_lib.cases.store import CaseStore
from pitbird.tasks_lib.cases.suite import read_suite
from pitbird.tasks_lib.config.reading import Config
from pitbird.tasks_lib.config.suites import Suite
from pitbird.tasks_lib.grading.replies import differs_in_format_alone
from pitbird.tasks_lib.jobs import job_for_rule
from pitbird.tasks_lib.jobs.against import named_replies, with_named_baseline
from pitbird.tasks_lib.jobs.compare_stages import CompareStages, context_of
from pitbird.tasks_lib.jobs.job import Job, Tables, Work, tables_for
from pitbird.tasks_lib.jobs.stored_baseline import recent_replies
from pitbird.tasks_lib.model import AgentArm, AnyArm, Arm, Case, CommitCase, Json, Key, PitbirdError, Request, Verdict
from pitbird.tasks_lib.model.history import PastArm
from pitbird.tasks_lib.rules.compare import compare
from pitbird.tasks_lib.rules.marks import PAIR_MARKS, Pair, with_marks
from pitbird.tasks_lib.rules.routes import Route, routing_table
from pitbird.tasks_lib.runs.engine import Runner
from pitbird.tasks_lib.runs.folder import Run
from pitbird.tasks_lib.runs.ledger import Offered
from pitbird.tasks_lib.system.figures import counted


class CompareJob(Job):
    rule = regrade_rule = "compare"
    paired = True

    @classmethod
    def plan_work(cls, request: Request, suite: Suite, arms: Sequence[AnyArm], config: Config) -> Work:
        work = super().plan_work(request, suite, arms, config)
        if any(isinstance(case, CommitCase) for case in work.cases.values()):
            arms = [for_a_repository(arm) if isinstance(arm, AgentArm) else arm for arm in work.arms]
            work = work._replace(arms=arms)
        if job_for_rule(suite.settings.rule) is not cls:
            work = work.as_a_one_off(cls.rule)
        return with_named_baseline(work, request, config.home) if request.against else work

    @classmethod
    def usual_repeats(cls, arms: Sequence[Arm], cases: Mapping[str, Case]) -> int:
        return 1 if all(arm.is_steady for arm in arms) else super().usual_repeats(arms, cases)

    def stored_replies(self, cases: Mapping[str, Case], past: Sequence[PastArm], home: Path) -> list[Offered]:
        if self.plan.request.against:
            return named_replies(self.plan, cases, home)
        return recent_replies(self.plan, cases, past, home)

    def gained_cases(self, run: Run, config: Config) -> tuple[CaseStore, list[str]]:
        from pitbird.tasks_lib.cases.preflight import preflight

        plan, suite = self.plan, config.suites.get(self.plan.request.suite)
        if plan.kind != "run":
            raise PitbirdError("--extend", f"run {run.id} is a {plan.kind}", f"Extend {plan.parent} instead.")
        if plan.request.against:
            raise PitbirdError("--extend", f"run {plan.request.against} lacks the new cases", "Start a new run.")
        path = config.path(suite.cases if suite else plan.source or "")
        today = read_suite(path, config, tables_for(plan.request, plan.arms, config))
        if not (gained := today.only(key for key in today if key not in run.cases)):
            raise PitbirdError(path, f"it has gained no case since run {run.id}", "Add cases, or leave out --extend.")
        notes = preflight(gained, plan.arms, config)
        notes.append(f"Extended by {counted(len(gained), 'case')}, after the first {plan.case_count:,}.")
        if edited := sum(today[key].version != run.cases[key].version for key in today if key in run.cases):
            notes.append(f"The run keeps its own version of {counted(edited, 'case')} edited since it began.")
        return gained, notes

    def stages(self, runner: Runner) -> Iterator[Iterable[Key]]:
        return iter(CompareStages(runner))

    def judge(self, run: Run, tables: Tables) -> list[Verdict]:
        plan, untested, cases = self.plan, tables.has_untested_cases(), run.cases.values()
        baseline, context = tables.trials(plan.baseline) if plan.baseline else None, context_of(plan, run.cases)
        verdicts = []
        for name in plan.candidates:
            marks = {review.case_id: review.mark for review in run.reviews if review.arm == name}
            known = dataclasses.replace(
                context,
                marks=[mark for mark in marks.values() if mark not in PAIR_MARKS],
                to_review=len(self.review_sample(tables, name)) if untested else 0,
                format_alone=_failing_by_format(run, tables.wrong_answers(name, plan.baseline or name)),
            )
            verdict = compare(tables.trials(name), baseline, known)
            verdicts.append(with_marks(verdict, cases, self.review_pairs(run, tables, name), marks, plan))
        return verdicts

    def review_pairs(self, run: Run, tables: Tables, arm: str) -> list[Pair]:
        return self._pairs(run.cases.values(), tables, arm)

    def review_sample(self, tables: Tables, arm: str) -> list[Json]:
        """Diffs that passed, one for each case, and first those that no test vouches for."""
        passed, seed = tables.passing_diffs(arm), f"{self.plan.parent or self.plan.run_id}{arm}"
        passed.sort(key=lambda row: (not row["needs_review"], random.Random(seed + row["case_id"]).random()))
        return passed[: self.plan.compare.review_sample]

    def routes(self, tables: Tables) -> list[Route]:
        baseline = self.plan.baseline or self.plan.arms[0].name
        return routing_table(tables.case_results(), baseline, tables.promoted(), mined=tables.has_diffs())


def _failing_by_format(run: Run, answers: Mapping[str, Sequence[str]]) -> set[str]:
    return {case for case, texts in answers.items() if all(differs_in_format_alone(run.cases[case], t) for t in texts)}
