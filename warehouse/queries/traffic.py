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

REQUESTS = """
    WITH ours AS (FROM trials WHERE run_id IN (SELECT unnest($runs)))
    SELECT c.case_id, c.started_at, c.reason, c.detail, c.fault, c.attempts, c.total_seconds,
        coalesce(c.sampled, c.reason IS DISTINCT FROM 'not_compared') AS sampled,
        -- Damage that pitbird injected is not the model's.
        CASE WHEN c.outcome = 'hard_fail' AND c.fault LIKE '%truncation' THEN 'error' ELSE c.outcome END AS outcome,
        CASE WHEN p.reason = 'prose' THEN true WHEN p.outcome = 'pass' THEN false END AS primary_prose,
        CASE WHEN a.outcome IN ('pass', 'unchecked') THEN true WHEN a.outcome = 'soft_fail' THEN false END
            AS primary_repeats
    FROM (FROM ours WHERE arm = $candidate) c
    LEFT JOIN (FROM ours WHERE arm = $primary) p USING (run_id, case_id, repeat)
    LEFT JOIN (FROM ours WHERE arm = $second_opinion) a USING (run_id, case_id, repeat)
"""
ONCE_EACH = "QUALIFY row_number() OVER (PARTITION BY case_id ORDER BY NOT sampled, started_at) = 1"
LATEST = f"ORDER BY started_at DESC LIMIT {WINDOW}"
LATEST_COMPARED = f"WHERE sampled AND primary_prose IS NOT NULL AND outcome NOT IN ('error', 'skipped') {LATEST}"


def count_requests(
    db: Connection, runs: Sequence[str], arms: GateArms, narrowed: str = ONCE_EACH
) -> tuple[Counter[RequestResult], dict[str, Cause]]:
    """The requests by kind, and why some got no usable reply. `narrowed` is SQL that picks among them."""
    query = f"""SELECT outcome, reason, primary_repeats, primary_prose, sampled, count(*) AS n, min(detail) AS example
        FROM (FROM ({REQUESTS}) {narrowed}) GROUP BY ALL ORDER BY ALL"""
    seen, causes = Counter[RequestResult](), dict[str, Cause]()
    for row in rows(db, query, runs=runs, **arms._asdict()):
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
            count(*) FILTER (outcome IN ('error', 'hard_fail')
                AND reason NOT IN ('silent_fallback', 'no_reference')) AS incomplete,
            avg(attempts) AS calls_per_request, quantile_cont(total_seconds, 0.5) AS p50_seconds,
            quantile_cont(total_seconds, 0.99) AS p99_seconds
        FROM ({REQUESTS}) WHERE outcome <> 'skipped' GROUP BY ALL ORDER BY requests DESC, fault"""
    return tuple(FaultResult(**row) for row in rows(db, query, runs=runs, **arms._asdict()))


def stage_runs(db: Connection, rollout: Rollout, stage: Stage) -> list[str]:
    """The proxy's records of one stage."""
    query = "SELECT run_id FROM runs WHERE suite = $name AND stage_id = $stage"
    return [row["run_id"] for row in rows(db, query, name=rollout.name, stage=stage.id)]


def time_served(db: Connection, runs: Sequence[str], now: datetime) -> timedelta:
    """How long their traffic has been going. A week counts only if the traffic went on into its last day."""
    query = """SELECT min(started_at) AS first, max(started_at) AS last FROM trials
        WHERE run_id IN (SELECT unnest($runs))"""
    first, last = rows(db, query, runs=runs)[0].values()
    served: timedelta = min(now.replace(tzinfo=None), last + timedelta(1)) - first if first else timedelta(0)
    return served


def primary_fails(db: Connection, runs: Sequence[str], primary: str) -> bool:
    """Whether most of the latest calls to the primary got no reply."""
    query = f"""SELECT avg((outcome = 'error')::INTEGER) > 0.5 AND count(*) > 2 AS fails FROM (
        FROM trials WHERE run_id IN (SELECT unnest($runs)) AND arm = $primary
        ORDER BY started_at DESC, run_id DESC, repeat DESC LIMIT {PRIMARY_WINDOW})"""
    return bool(rows(db, query, runs=runs, primary=primary)[0]["fails"])


def saving_per_request(db: Connection, runs: Sequence[str], rollout: Rollout) -> float | None:
    """Over the requests that both arms answered. A stream may have no usage, and is then priced by the other's."""
    query = """
        WITH ours AS (FROM trials WHERE run_id IN (SELECT unnest($runs)) AND outcome <> 'error' AND fault IS NULL)
        SELECT arm, avg(cost_usd) AS cost, avg(input_tokens) AS input, avg(output_tokens) AS output FROM (
            FROM ours WHERE arm IN ($primary, $candidate) QUALIFY count(*) OVER (PARTITION BY run_id, repeat) = 2
        ) GROUP BY arm"""
    found = rows(db, query, runs=runs, primary=rollout.primary.name, candidate=rollout.candidate.name)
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
