"""Shadowed and live requests, counted for the gate."""

from collections import Counter
from collections.abc import Sequence

from msgspec.structs import replace

from pitbird.tasks_lib.plan import Plan
from pitbird.tasks_lib.records import Json, Verdict
from pitbird.tasks_lib.rules.gate import Seen, gate, kind_of
from pitbird.warehouse.history import Connection, rows

REQUESTS = """
    WITH ours AS (FROM trials WHERE run_id IN (SELECT unnest($runs)))
    SELECT c.case_id, c.started_at, c.outcome, c.reason, c.fault, c.attempts, c.total_seconds,
        coalesce(p.reason = 'prose', false) AS primary_prose,
        CASE WHEN a.outcome IN ('pass', 'unchecked') THEN true WHEN a.outcome = 'soft_fail' THEN false END
            AS primary_repeats
    FROM (FROM ours WHERE arm = $candidate) c
    LEFT JOIN (FROM ours WHERE arm = $primary) p USING (run_id, case_id, repeat)
    LEFT JOIN (FROM ours WHERE arm = $primary || ' (again)') a USING (run_id, case_id, repeat)
"""
ONCE_EACH = (
    "QUALIFY row_number() OVER (PARTITION BY case_id ORDER BY reason IS NOT DISTINCT FROM 'not_compared', "
    "started_at) = 1"
)


def count_requests(
    db: Connection, runs: Sequence[str], candidate: str, primary: str, narrowed: str = ONCE_EACH
) -> tuple[Counter[Seen], str]:
    """The requests by kind, and the causes of the incomplete ones in words. `narrowed` is SQL that picks among them."""
    query = (
        f"SELECT outcome, reason, primary_repeats, primary_prose, count(*) AS n FROM (FROM ({REQUESTS}) "
        f"{narrowed}) GROUP BY ALL"
    )
    seen, causes = Counter[Seen](), Counter[str]()
    for row in rows(db, query, runs=list(runs), candidate=candidate, primary=primary):
        kind = kind_of(row["outcome"], row["reason"])
        seen[Seen(kind, row["primary_repeats"], row["primary_prose"])] += row["n"]
        if kind in ("incomplete", "skipped"):
            causes[row["reason"]] += row["n"]
    return seen, ", ".join(f"{count} {reason}" for reason, count in causes.most_common())


def by_fault(db: Connection, runs: Sequence[str], candidate: str, primary: str) -> list[Json]:
    """Each request under the first fault that it met."""
    query = f"""
        SELECT coalesce(fault, 'none') AS fault, count(*) AS requests, count(*) FILTER (outcome = 'pass') AS agreed,
            count(*) FILTER (reason = 'silent_fallback') AS silent,
            count(*) FILTER (outcome IN ('error', 'hard_fail')
                AND reason NOT IN ('silent_fallback', 'no_reference')) AS incomplete,
            avg(attempts) AS calls_per_request, quantile_cont(total_seconds, 0.5) AS p50_seconds,
            quantile_cont(total_seconds, 0.99) AS p99_seconds
        FROM ({REQUESTS}) WHERE outcome <> 'skipped' GROUP BY ALL ORDER BY requests DESC, fault"""
    return rows(db, query, runs=list(runs), candidate=candidate, primary=primary)


def shadow_verdict(db: Connection, plan: Plan, candidate: str) -> Verdict:
    which = ([plan.run_id], candidate, plan.baseline or "")
    seen, causes = count_requests(db, *which)
    verdict = gate(candidate, seen, plan.gate, causes=causes)
    return replace(verdict, evidence=verdict.evidence | {"client": plan.request.client, "faults": by_fault(db, *which)})
