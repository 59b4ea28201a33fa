"""The tables that only a run's HTML report shows."""

from pitbird.tasks_lib.model import Json
from pitbird.tasks_lib.report.text import Table, more_rows
from pitbird.tasks_lib.runs.folder import Run
from pitbird.tasks_lib.system.figures import percent
from pitbird.warehouse.history import Connection, rows

MOST_ROWS = 200
GROUPS = {
    "Tag": "SELECT case_id, unnest(list_distinct(tags)) AS name, name AS rank FROM cases WHERE run_id = $run",
    "Input length": """
        SELECT case_id, len(input_chars::VARCHAR) AS rank, format('under {:,} characters', (10 ** rank)::BIGINT) AS name
        FROM cases WHERE run_id = $run AND input_chars IS NOT NULL""",
}


def failure_shapes(db: Connection, summary: Json, arms: list[str]) -> list[Table]:
    def pivot(title: str, cells: dict[tuple[str, str], str]) -> Table:
        names = list(dict.fromkeys(name for name, _ in cells))
        shown = [[name, *(cells.get((name, arm), "–") for arm in arms)] for name in names[:MOST_ROWS]]
        return [[title, *arms], *shown, *more_rows(len(names) - MOST_ROWS, "`tag_scores`", len(arms))]

    if not summary["reasons"]:
        return []
    reasons = [(f"{row['reason']} ({row['outcome'].replace('_', ' ')})", row) for row in summary["reasons"]]
    tables = [pivot("Trials by reason", {(name, row["arm"]): f"{row['trials']:,}" for name, row in reasons})]
    for title, groups in GROUPS.items():
        query = f"""SELECT name, arm, count(*) FILTER (outcome LIKE '%_fail') AS failed, count(*) AS planned
            FROM trials JOIN ({groups}) USING (case_id) WHERE run_id = $run AND checked GROUP BY name, rank,
                arm ORDER BY rank"""
        if found := rows(db, query, run=summary["run_id"]):
            cells = {(r["name"], r["arm"]): f"{percent(r['failed'] / r['planned'])} of {r['planned']:,}" for r in found}
            tables.append(pivot(f"Failing, by {title.lower()}", cells))
    return tables


def consistency(db: Connection, run: Run) -> Table | None:
    """How steady outcomes are across this run's repeats, and against the previous run of the same arm and model."""
    rates = """SELECT case_id, version || coalesce(grader, '') AS version,
            avg((outcome = 'pass')::INTEGER) AS rate
        FROM trials JOIN cases USING (run_id, case_id)
        WHERE run_id = ${} AND arm = $arm AND outcome IN ('pass', 'soft_fail', 'hard_fail') AND reused_from IS NULL
        GROUP BY ALL"""
    counts = f"""SELECT count(*) AS cases, count(*) FILTER (now.rate IN (0, 1)) AS steady, count(old.rate) AS shared,
            count(*) FILTER (now.rate < old.rate) AS worse, count(*) FILTER (now.rate > old.rate) AS better
        FROM ({rates.format("run")}) now LEFT JOIN ({rates.format("previous")}) old USING (case_id, version)"""
    earlier = """SELECT max(run_id) AS id FROM runs JOIN arms USING (run_id)
        WHERE suite = $suite AND arm = $arm AND model = $model AND kind = 'run' AND run_id < $run"""
    table = [["Arm", "Same outcome on every repeat", "Previous run", "Cases now worse", "Cases now better"]]
    for arm in run.plan.arms:
        previous = rows(db, earlier, suite=run.plan.suite, arm=arm.name, model=arm.model, run=run.id)[0]["id"]
        c = rows(db, counts, run=run.id, previous=previous, arm=arm.name)[0]
        moved = [f"{c[name]:,} of {c['shared']:,}" if previous else "–" for name in ("worse", "better")]
        steady = f"{c['steady']:,} of {c['cases']:,} cases" if run.plan.repeats > 1 else "one try each"
        table.append([arm.name, steady, previous or "none", *moved])
    return table if run.plan.repeats > 1 or any(row[2] != "none" for row in table[1:]) else None
