"""A suite's runs, tallied for the drift rule."""

from collections.abc import Sequence
from datetime import date

from pitbird.tasks_lib.model import Json
from pitbird.tasks_lib.model.history import RunTally
from pitbird.warehouse.history import Connection, rows

MOST_FAILURES = 200
# One row for each arm of each run, with its cases as lists. Errors are missing data.
# A case that pitbird grades in a new way counts as a new version.
TALLIES = """
    WITH by_case AS (
        SELECT run_id, arm, case_id, count(*) AS planned,
            count(*) FILTER (outcome NOT IN ('error', 'skipped')) AS graded,
            count(*) FILTER (outcome IN ('soft_fail', 'hard_fail')) AS failed, max(cli_version) AS cli_version,
            max(served_model) AS served_model, avg(input_tokens + output_tokens) FILTER (seconds IS NOT NULL) AS tokens
        FROM trials WHERE suite = $suite AND checked AND reused_from IS NULL GROUP BY ALL
    ), by_arm AS (
        SELECT run_id, arm, list((case_id, version || coalesce(grader, ''), graded, failed)) AS cases,
            sum(graded) / sum(planned) AS completion,
            mode(cli_version) AS cli_version, mode(served_model) AS served_model, avg(tokens) AS tokens
        FROM by_case JOIN cases USING (run_id, case_id) GROUP BY ALL
    )
    SELECT t.*, r.kind, r.night, r.started_at, a.model, a.agent, a.settings_hash, a.configured, a.config_hash,
        a.overridden
    FROM by_arm t JOIN runs r USING (run_id) JOIN arms a USING (run_id, arm)
    WHERE r.kind IN ('run', 'retest', 'import') AND r.rule IN (SELECT unnest($rules))
"""


def suite_tallies(db: Connection, suite: str, rules: Sequence[str]) -> list[RunTally]:
    return [RunTally(**row) for row in rows(db, TALLIES, suite=suite, rules=rules)]


def has_runs(db: Connection, suite: str, rule: str) -> bool:
    return bool(rows(db, "FROM runs WHERE suite = $suite AND rule = $rule LIMIT 1", suite=suite, rule=rule))


def failures_since(db: Connection, suite: str, arm: str, model: str, since: date, first: Sequence[str]) -> list[Json]:
    """The failing trials of a series, with those of the cases in `first` ahead of the rest."""
    query = f"""
        SELECT run_id, night, arm, model, served_model, cli_version, case_id, repeat, outcome, reason, detail, prompt,
            diff, input_tokens, output_tokens, turns, kind
        FROM trials t JOIN cases USING (run_id, case_id) JOIN runs r USING (run_id)
        WHERE t.suite = $suite AND arm = $arm AND model = $model AND night >= $since::DATE
            AND outcome IN ('soft_fail', 'hard_fail') AND kind <> 'regrade' AND reused_from IS NULL
        ORDER BY case_id IN (SELECT unnest($first)) DESC, night DESC, case_id, repeat LIMIT {MOST_FAILURES}"""
    return rows(db, query, suite=suite, arm=arm, model=model, since=since, first=first)


def trials_of(db: Connection, runs: Sequence[str]) -> list[Json]:
    return rows(db, "FROM trials WHERE run_id IN (SELECT unnest($runs)) ORDER BY repeat", runs=runs)
