"""Shadowed and live requests, counted for the gate."""

import json
from collections import Counter
from collections.abc import Sequence
from datetime import datetime, timedelta

from pitbird.tasks_lib.arms.prices import cost_of
from pitbird.tasks_lib.model import Arm, Json, Usage
from pitbird.tasks_lib.model.evidence import FaultResult
from pitbird.tasks_lib.rollout.moves import PRIMARY_WINDOW, WINDOW
from pitbird.tasks_lib.rollout.stages import Rollout, Stage
from pitbird.tasks_lib.rules.criteria import RequestResult, kind_of
from pitbird.tasks_lib.rules.gate import Cause, GateArms
from pitbird.warehouse.history import Connection, rows

# A year has millions of these rows, so they are joined by a hash, and with as few columns as will do.
REQUESTS = """
    WITH ours AS NOT MATERIALIZED (
        SELECT *, hash(run_id, case_id, repeat) AS request FROM trials WHERE run_id IN (SELECT unnest($runs))
    )
    SELECT hash(c.case_id) AS asked, c.started_at, c.reason, c.detail, c.fault, c.attempts, c.total_seconds,
        coalesce(c.sampled, c.reason IS DISTINCT FROM 'not_compared') AS sampled, primary_prose, primary_repeats,
        -- Damage that pitbird injected is not the model's.
        CASE WHEN c.outcome = 'hard_fail' AND c.fault LIKE '%truncation' THEN 'error' ELSE c.outcome END AS outcome
    FROM (FROM ours WHERE arm = $candidate) c
    LEFT JOIN (
        SELECT request, CASE WHEN reason = 'prose' THEN true WHEN outcome = 'pass' THEN false END AS primary_prose
        FROM ours WHERE arm = $primary
    ) USING (request)
    LEFT JOIN (
        SELECT request, CASE WHEN outcome IN ('pass', 'unchecked') THEN true WHEN outcome = 'soft_fail' THEN false END
            AS primary_repeats
        FROM ours WHERE arm = $second_opinion
    ) USING (request)
"""
ONCE_EACH = """WHERE rowid IN (
    SELECT arg_min(rowid, coalesce(epoch(started_at), 0) + 1e10 * (NOT sampled)::INTEGER)
    FROM pitbird_requests GROUP BY asked)"""
LATEST = f"ORDER BY started_at DESC LIMIT {WINDOW}"
LATEST_COMPARED = f"WHERE sampled AND primary_prose IS NOT NULL AND outcome NOT IN ('error', 'skipped') {LATEST}"
RECENT_RUNS = 200

Counted = tuple[Counter[RequestResult], dict[str, Cause]]


def count_requests(db: Connection, runs: Sequence[str], arms: GateArms) -> Counted:
    """The distinct requests by kind, and why some got no usable reply."""
    columns = "asked, started_at, outcome, reason, detail, primary_repeats, primary_prose, sampled"
    query = f"CREATE OR REPLACE TEMP TABLE pitbird_requests AS SELECT {columns} FROM ({REQUESTS})"
    rows(db, query, runs=runs, **arms._asdict())
    return _count(db, ONCE_EACH)


def latest_requests(db: Connection) -> tuple[Counter[RequestResult], Counter[RequestResult]]:
    """The latest of the requests that were last counted, and the latest that were compared."""
    return _count(db, LATEST)[0], _count(db, LATEST_COMPARED)[0]


def _count(db: Connection, narrowed: str) -> Counted:
    query = f"""SELECT outcome, reason, primary_repeats, primary_prose, sampled, count(*) AS n, min(detail) AS example
        FROM (FROM pitbird_requests {narrowed}) GROUP BY ALL ORDER BY ALL"""
    seen, causes = Counter[RequestResult](), dict[str, Cause]()
    for row in rows(db, query):
        kind = kind_of(row["outcome"], row["reason"])
        seen[RequestResult(kind, row["primary_repeats"], row["primary_prose"], row["sampled"])] += row["n"]
        if kind in ("incomplete", "damaged", "skipped"):
            causes[row["reason"]] = Cause(causes.get(row["reason"], Cause(0)).requests + row["n"], row["example"])
    return seen, causes


def by_fault(db: Connection, runs: Sequence[str], arms: GateArms) -> tuple[FaultResult, ...]:
    """Each request under the first fault that it met."""
    query = f"""
        SELECT coalesce(fault, 'none') AS fault, count(*) AS requests, count(*) FILTER (outcome = 'pass') AS agreed,
            count(*) FILTER (reason = 'silent_fallback') AS silent,
            count(*) FILTER (outcome IN ('error', 'hard_fail') AND reason <> 'no_reference') AS incomplete,
            avg(attempts) AS calls_per_request, quantile_cont(total_seconds, 0.5) AS p50_seconds,
            quantile_cont(total_seconds, 0.99) AS p99_seconds
        FROM ({REQUESTS}) WHERE outcome <> 'skipped' GROUP BY ALL ORDER BY requests DESC, fault"""
    return tuple(FaultResult(**row) for row in rows(db, query, runs=runs, **arms._asdict()))


def stage_runs(db: Connection, rollout: Rollout, stage: Stage) -> list[str]:
    """The proxy's records of one stage."""
    query = "SELECT run_id FROM runs WHERE suite = $name AND stage_id = $stage ORDER BY started_at"
    return [row["run_id"] for row in rows(db, query, name=rollout.name, stage=stage.id)]


def time_served(db: Connection, now: datetime) -> timedelta:
    """How long the requests last counted went on. A week counts only if they went on into its last day."""
    first, last = rows(db, "SELECT min(started_at), max(started_at) FROM pitbird_requests")[0].values()
    served: timedelta = min(now.replace(tzinfo=None), last + timedelta(1)) - first if first else timedelta(0)
    return served


def primary_fails(db: Connection, runs: Sequence[str], primary: str) -> bool:
    """Whether most of the latest calls to the primary got no reply."""
    query = f"""SELECT avg((outcome = 'error')::INTEGER) > 0.5 AND count(*) > 2 AS fails FROM (
        FROM trials WHERE run_id IN (SELECT unnest($runs)) AND arm = $primary
        ORDER BY started_at DESC, run_id DESC, repeat DESC LIMIT {PRIMARY_WINDOW})"""
    return bool(rows(db, query, runs=runs[-RECENT_RUNS:], primary=primary)[0]["fails"])


def saving_per_request(db: Connection, runs: Sequence[str], rollout: Rollout) -> float | None:
    """Over recent requests that both arms answered. A stream with no usage is priced by the other's."""
    query = """
        WITH ours AS (FROM trials WHERE run_id IN (SELECT unnest($runs)) AND outcome <> 'error' AND fault IS NULL)
        SELECT arm, avg(cost_usd) AS cost, avg(input_tokens) AS input, avg(output_tokens) AS output FROM (
            FROM ours WHERE arm IN ($primary, $candidate) QUALIFY count(*) OVER (PARTITION BY run_id, repeat) = 2
        ) GROUP BY arm"""
    found = rows(db, query, runs=runs[-RECENT_RUNS:], primary=rollout.primary.name, candidate=rollout.candidate.name)
    known: dict[str, float] = {row["arm"]: row["cost"] for row in found if row["cost"] is not None}
    usage = next((Usage(round(row["input"]), round(row["output"])) for row in found if row["input"] is not None), None)

    def cost(arm: Arm) -> float | None:
        return known.get(arm.name, cost_of(usage, arm.price))

    before, after = cost(rollout.primary), cost(rollout.candidate)
    return None if before is None or after is None else before - after


def shadow_verdicts(db: Connection, rollout: Rollout) -> list[Json]:
    """Those of guarded shadow runs of the candidate since the rollout began, the latest first."""
    query = """SELECT v.* FROM runs r JOIN verdicts v USING (run_id)
        WHERE r.started_at > $since::TIMESTAMP AND v.arm = $arm AND (v.evidence ->> 'client') = 'guarded'
        ORDER BY r.started_at DESC"""
    found = rows(db, query, since=rollout.began().replace(tzinfo=None), arm=rollout.candidate.name)
    return [row | {"evidence": json.loads(row["evidence"])} for row in found]
