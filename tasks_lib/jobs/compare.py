"""A comparison: may a candidate replace the baseline?"""

import random

from pitbird.tasks_lib.jobs.job import Job, Tables
from pitbird.tasks_lib.model import Json, Verdict
from pitbird.tasks_lib.rules.compare import CompareContext, Side, compare
from pitbird.tasks_lib.rules.routes import Route, routing_table
from pitbird.tasks_lib.runs.folder import Run


class CompareJob(Job):
    rule = regrade_rule = "compare"
    paired = True

    def judge(self, run: Run, tables: Tables) -> list[Verdict]:
        plan, critical, untested = self.plan, tables.critical_cases(), tables.has_untested_cases()
        baseline = Side(plan.baseline, tables.outcomes(plan.baseline)) if plan.baseline else None
        verdicts = []
        for name in plan.candidates:
            marks = [review.mark for review in run.reviews if review.arm == name]
            to_review = len(self.review_sample(tables, name)) if untested else 0
            context = CompareContext(plan.compare, critical, marks, to_review)
            verdicts.append(compare(Side(name, tables.outcomes(name)), baseline, context))
        return verdicts

    def review_sample(self, tables: Tables, arm: str) -> list[Json]:
        """Diffs that passed, one for each case, and first those that no test vouches for."""
        passed, seed = tables.passing_diffs(arm), f"{self.plan.parent or self.plan.run_id}{arm}"
        passed.sort(key=lambda row: (not row["needs_review"], random.Random(seed + row["case_id"]).random()))
        return passed[: self.plan.compare.review_sample]

    def routes(self, tables: Tables) -> list[Route]:
        baseline = self.plan.baseline or self.plan.arms[0].name
        return routing_table(tables.case_results(), baseline, tables.promoted(), mined=tables.has_diffs())
