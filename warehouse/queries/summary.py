"""What `show` prints of a stored run, as plain data."""

import json

from pitbird.tasks_lib.jobs import job_of
from pitbird.tasks_lib.model import Json
from pitbird.tasks_lib.runs.folder import Run
from pitbird.tasks_lib.system.figures import counted, some
from pitbird.warehouse.history import Connection, open_history, rows

LISTED = 50

SAME_MODEL = """
    SELECT list(DISTINCT arm ORDER BY arm) AS arms, served_model FROM trials
    WHERE run_id = $run AND served_model IS NOT NULL GROUP BY served_model HAVING count(DISTINCT model) > 1
"""
SERVED_BY = """
    SELECT arm, histogram(provider) AS providers, histogram(served_model) AS models FROM trials
    WHERE run_id = $run GROUP BY arm HAVING count(DISTINCT provider) > 1 OR count(DISTINCT served_model) > 1
    ORDER BY arm
"""
REUSED = """
    SELECT arm, reused_from AS run_id, count(*) AS trials, sum(reused_cost_usd) AS saved_usd FROM trials
    WHERE run_id = $run AND reused_from IS NOT NULL GROUP BY ALL ORDER BY ALL
"""
FIELDS = "SELECT arm, field, planned, passed, pass_rate FROM field_scores WHERE run_id = $run ORDER BY field, arm"
FLIPS = """
    WITH rates AS (
        SELECT arm, case_id, avg((outcome = 'pass')::INTEGER) AS rate FROM trials
        WHERE run_id = $run AND outcome IN ('pass', 'soft_fail', 'hard_fail') GROUP BY ALL
    )
    SELECT ours.arm, ours.case_id, ours.rate, theirs.rate AS baseline_rate
    FROM rates ours JOIN rates theirs ON theirs.case_id = ours.case_id AND theirs.arm = $baseline
    WHERE ours.rate <> theirs.rate
"""


def _same_model(arms: list[str], served_model: str) -> str:
    return f"{' and '.join(arms[:2])} were both answered by {served_model}: the endpoint may ignore the model's name."


def _mixed(arm: str, providers: dict[str, int] | None, models: dict[str, int] | None) -> str:
    kind, trials = ("providers", providers) if providers and len(providers) > 1 else ("models", models or {})
    served = some([f"{name} ({counted(count, 'trial')})" for name, count in trials.items()])
    return f"{arm} was served by {len(trials)} {kind}, so its figures are of that mix: {served}."


def summarize(db: Connection, run: Run) -> Json:
    run.require_stored()
    header = rows(db, "SELECT * EXCLUDE (stage_id) FROM runs WHERE run_id = $run", run=run.id)[0]
    values = {"run": run.id, "baseline": job_of(run.plan).paired_baseline}
    verdicts = rows(db, "SELECT arm, rule, result, reasons, evidence FROM verdicts WHERE run_id = $run", **values)
    failures = f"""
        SELECT t.arm, t.case_id, arg_min(outcome, repeat) AS outcome, arg_min(reason, repeat) AS reason,
            arg_min(detail, repeat) AS detail, count(*) AS trials,
                coalesce(any_value(f.rate < f.baseline_rate), false) AS lost,
                count(*) OVER (PARTITION BY t.arm) AS failed_cases
        FROM trials t LEFT JOIN ({FLIPS}) f USING (arm, case_id)
        WHERE run_id = $run AND outcome IN ('soft_fail', 'hard_fail') GROUP BY t.arm, t.case_id
        QUALIFY row_number() OVER (PARTITION BY t.arm ORDER BY lost DESC, arg_min(outcome, repeat),
            t.case_id) <= {LISTED}
        ORDER BY t.arm, lost DESC, outcome, t.case_id"""
    flips = f"""
        SELECT arm, count(*) FILTER (rate < baseline_rate) AS losses, count(*) FILTER (rate > baseline_rate) AS wins,
            coalesce(list(case_id ORDER BY case_id) FILTER (rate < baseline_rate), [])[:{LISTED}] AS lost,
            coalesce(list(case_id ORDER BY case_id) FILTER (rate > baseline_rate), [])[:{LISTED}] AS won
        FROM ({FLIPS}) GROUP BY arm ORDER BY arm"""
    reasons = """
        SELECT arm, outcome, reason, count(*) AS trials, count(DISTINCT case_id) AS cases, min(detail)
            AS example FROM pitbird_trials
        WHERE run_id = $run AND needed AND outcome NOT IN ('pass', 'unchecked')
        GROUP BY ALL ORDER BY arm, trials DESC, reason"""
    scores = """
        SELECT s.* EXCLUDE (run_id, suite, kind, started_at), a.adapted
        FROM (FROM scores WHERE run_id = $run) s JOIN arms a USING (run_id, arm) ORDER BY a.position"""
    notes = [_same_model(**row) for row in rows(db, SAME_MODEL, **values)]
    notes += [_mixed(**row) for row in rows(db, SERVED_BY, **values)]
    return header | {
        "notes": header["notes"] + notes,
        "reused": rows(db, REUSED, **values),
        "verdicts": [verdict | {"evidence": json.loads(verdict["evidence"])} for verdict in verdicts],
        "failures": rows(db, failures, **values),
        "flips": rows(db, flips, **values),
        "reasons": rows(db, reasons, **values),
        "scores": rows(db, scores, **values),
        "fields": rows(db, FIELDS, **values),
        "expectations": rows(db, "SELECT * EXCLUDE (run_id) FROM expectations WHERE run_id = $run", **values),
    }


def stored_summary(run: Run) -> Json:
    with open_history(run.home, needed=run.may_be_in) as db:
        return summarize(db, run)
