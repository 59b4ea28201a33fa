"""Shadowed and live requests, counted for the gate."""

from collections import Counter
from collections.abc import Sequence
from datetime import datetime, timedelta

from pitbird.tasks_lib.model.evidence import FaultResult
from pitbird.tasks_lib.rollout.moves import WINDOW
from pitbird.tasks_lib.rollout.stages import Rollout, Stage
from pitbird.tasks_lib.rules.gate import GateArms, RequestResult, kind_of
from pitbird.warehouse.history import Connection, rows

REQUESTS = """
    WITH ours AS (FROM trials WHERE run_id IN (SELECT unnest($runs)))
    SELECT c.case_id, c.started_at, c.outcome, c.reason, c.fault, c.attempts, c.total_seconds,
        coalesce(p.reason = 'prose', false) AS primary_prose,
        CASE WHEN a.outcome IN ('pass', 'unchecked') THEN true WHEN a.outcome = 'soft_fail' THEN false END
            AS primary_repeats
    FROM (FROM ours WHERE arm = $candidate) c
    LEFT JOIN (FROM ours WHERE arm = $primary) p USING (run_id, case_id, repeat)
    LEFT JOIN (FROM ours WHERE arm = $second_opinion) a USING (run_id, case_id, repeat)
"""
ONCE_EACH = """QUALIFY row_number() OVER (
    PARTITION BY case_id ORDER BY reason IS NOT DISTINCT FROM 'not_compared', started_at) = 1"""
LATEST = f"ORDER BY started_at DESC LIMIT {WINDOW}"
LATEST_COMPARED = f"WHERE outcome IN ('pass', 'soft_fail') {LATEST}"
PROMOTED_IN_SHADOW = """
    SELECT r.run_id, v.result FROM runs r JOIN verdicts v USING (run_id)
    JOIN arms c ON c.run_id = r.run_id AND c.arm = v.arm JOIN arms p ON p.run_id = r.run_id AND p.arm = r.baseline
    WHERE r.started_at > $since::TIMESTAMP AND c.arm = $candidate AND c.model = $model
        AND c.base_url = $url
        AND p.model = $primary AND p.base_url = $primary_url AND (v.evidence ->> 'client') = 'guarded'
    ORDER BY r.started_at DESC LIMIT 1
"""


def count_requests(
    db: Connection, runs: Sequence[str], arms: GateArms, narrowed: str = ONCE_EACH
) -> tuple[Counter[RequestResult], str]:
    """The requests by kind, and the causes of the incomplete ones in words. `narrowed` is SQL that picks among them."""
    query = f"""SELECT outcome, reason, primary_repeats, primary_prose, count(*) AS n
        FROM (FROM ({REQUESTS}) {narrowed}) GROUP BY ALL"""
    seen, causes = Counter[RequestResult](), Counter[str]()
    for row in rows(db, query, runs=runs, **arms._asdict()):
        kind = kind_of(row["outcome"], row["reason"])
        seen[RequestResult(kind, row["primary_repeats"], row["primary_prose"])] += row["n"]
        if kind in ("incomplete", "skipped"):
            causes[row["reason"]] += row["n"]
    return seen, ", ".join(f"{count} {reason}" for reason, count in causes.most_common())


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


def promoting_shadow_run(db: Connection, rollout: Rollout, stage: Stage) -> str | None:
    ours, theirs = rollout.candidate, rollout.primary
    since = stage.at.replace(tzinfo=None)
    arms = {"model": ours.model, "url": ours.base_url, "primary": theirs.model, "primary_url": theirs.base_url}
    found = rows(db, PROMOTED_IN_SHADOW, since=since, candidate=ours.name, **arms)
    return found[0]["run_id"] if found and found[0]["result"] == "promote" else None
