"""What a job asks of its run's tables."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from pitbird.tasks_lib.model import Json
from pitbird.tasks_lib.model.evidence import FaultResult
from pitbird.tasks_lib.model.history import RunTally
from pitbird.tasks_lib.rules.criteria import Requests
from pitbird.tasks_lib.rules.gate import Cause, GateArms
from pitbird.tasks_lib.rules.marks import Answer
from pitbird.tasks_lib.rules.pairing import Row, Trials
from pitbird.tasks_lib.rules.routes import CaseResult
from pitbird.tasks_lib.runs.folder import Run
from pitbird.tasks_lib.runs.packs import is_of_a_suite
from pitbird.tasks_lib.system.sql_text import literal
from pitbird.warehouse.history import Connection, open_history, rows
from pitbird.warehouse.queries.nights import suite_tallies
from pitbird.warehouse.queries.traffic import by_fault, count_requests


class RunTables:
    """One run's rows in `db`, which holds the whole history or, with `alone`, only this run."""

    def __init__(self, db: Connection, run: Run, alone: bool = False) -> None:
        self.db, self.run, self.alone = db, run, alone

    def _rows(self, query: str, **values: object) -> list[Json]:
        return rows(self.db, query, run=self.run.id, **values)

    def trials(self, arm: str) -> Trials:
        query = f"""SELECT case_id, repeat, outcome, coalesce(reason, ''), reply_cost_usd, seconds,
                strayed IS NOT NULL AND outcome = 'pass' FROM pitbird_trials
            WHERE run_id = {literal(self.run.id)} AND arm = {literal(arm)} AND (checked OR reason = 'not_in_run')"""
        return Trials(arm, {row[:2]: Row._make(row[2:]) for row in self.db.execute(query).fetchall()})

    def first_replies(self, arm: str, cases: Sequence[str]) -> dict[str, Answer]:
        query = """SELECT case_id, outcome, coalesce(reason, '') AS reason, reply_cost_usd, seconds, answer, tool_calls
            FROM pitbird_trials WHERE run_id = $run AND arm = $arm AND repeat = 1
                AND case_id IN (SELECT unnest($cases))"""

        def text(answer: str | None, calls: list[Json] | None) -> str | None:
            called = (f"{call['name']}({call['arguments']})" for call in calls or ())
            return None if answer is None else "\n".join([answer, *called]).strip()

        found = (list(row.values()) for row in self._rows(query, arm=arm, cases=cases))
        return {row[0]: Answer(Row(*row[1:5]), text(*row[5:])) for row in found}

    def wrong_answers(self, arm: str, baseline: str) -> dict[str, list[str]]:
        """By case, where each of the arm's failures is a wrong answer, and the baseline has a pass."""
        query = """SELECT case_id, list(DISTINCT answer) AS answers FROM trials
            SEMI JOIN (FROM trials WHERE run_id = $run AND arm = $baseline AND outcome = 'pass') USING (case_id)
            WHERE run_id = $run AND arm = $arm AND outcome IN ('soft_fail', 'hard_fail')
            GROUP BY case_id HAVING bool_and(reason = 'wrong_answer')"""
        return {row["case_id"]: row["answers"] for row in self._rows(query, arm=arm, baseline=baseline)}

    def has_untested_cases(self) -> bool:
        return bool(self._rows("FROM cases WHERE run_id = $run AND needs_review LIMIT 1"))

    def has_diffs(self) -> bool:
        return bool(self._rows("FROM trials WHERE run_id = $run AND (patch IS NOT NULL OR diff IS NOT NULL) LIMIT 1"))

    def passing_diffs(self, arm: str) -> list[Json]:
        """One for each case."""
        query = """SELECT DISTINCT ON (case_id) arm, case_id, repeat, diff, prompt, reference, needs_review
            FROM trials JOIN cases USING (run_id, case_id)
            WHERE run_id = $run AND arm = $arm AND outcome = 'pass' AND diff IS NOT NULL ORDER BY case_id, repeat"""
        return self._rows(query, arm=arm)

    def case_results(self) -> dict[str, list[CaseResult]]:
        query = """SELECT arm, case_id, any_value(tags) AS tags, count(*) AS planned,
                count(*) FILTER (outcome = 'pass') AS passed,
                count(*) FILTER (outcome = 'error') AS ungraded,
                CASE WHEN count(reply_cost_usd) = count(*) THEN sum(reply_cost_usd) END AS cost
            FROM pitbird_trials JOIN cases USING (run_id, case_id) WHERE run_id = $run AND checked
                AND outcome <> 'skipped'
            GROUP BY arm, case_id"""
        by_arm = defaultdict(list)
        for row in self._rows(query):
            by_arm[row.pop("arm")].append(CaseResult(**row))
        return by_arm

    def promoted(self) -> set[str]:
        return {row["arm"] for row in self._rows("SELECT arm FROM verdicts WHERE run_id = $run AND result = 'promote'")}

    def tallies(self, rules: Sequence[str]) -> list[RunTally]:
        """Tally the whole suite, with this run's rows in place of any that were stored for it before."""
        found = suite_tallies(self.db, self.run.plan.suite, rules)
        if not self.alone:
            return found
        with open_history(self.run.home, needed=is_of_a_suite) as history:
            return found + [t for t in suite_tallies(history, self.run.plan.suite, rules) if t.run_id != self.run.id]

    def requests(self, arms: GateArms) -> tuple[Requests, Mapping[str, Cause]]:
        return count_requests(self.db, [self.run.id], arms)

    def prose_cases(self, arm: str) -> list[str]:
        query = "SELECT case_id FROM trials WHERE run_id = $run AND arm = $arm AND reason IN ('prose', 'same_prose')"
        return [row["case_id"] for row in self._rows(query, arm=arm)]

    def faults(self, arms: GateArms) -> tuple[FaultResult, ...]:
        return by_fault(self.db, [self.run.id], arms)
