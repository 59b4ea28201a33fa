"""Every model that a comparison suite has tried."""

from collections import defaultdict

from pitbird.tasks_lib.model import Json
from pitbird.warehouse.history import Connection, rows

# A trial with no reply says nothing of a model, so it is left out. So is a baseline that --against only named.
RESULTS = """
    WITH graded AS (
        SELECT run_id, arm, count(*) AS graded, count(*) FILTER (outcome = 'pass') AS passed,
            count(DISTINCT case_id) AS cases, median(seconds) AS p50_seconds,
            CASE WHEN count(reply_cost_usd) = count(*) THEN 1000 * avg(reply_cost_usd) END AS cost_per_1000,
            histogram(reason) FILTER (outcome <> 'pass') AS failures
        FROM pitbird_trials WHERE suite = $suite AND outcome IN ('pass', 'soft_fail', 'hard_fail') GROUP BY ALL
    )
    SELECT g.*, passed / graded AS pass_rate, r.started_at, r.baseline, a.model, a.settings_hash, v.result, v.reasons
    FROM graded g JOIN runs r USING (run_id) JOIN arms a USING (run_id, arm) LEFT JOIN verdicts v USING (run_id, arm)
    WHERE r.rule = $rule AND coalesce(a.base_url, a.agent) IS NOT NULL ORDER BY run_id, a.position
"""


def results_by_model(db: Connection, suite: str, rule: str) -> dict[str, list[Json]]:
    """Each model's results, the earliest first. One that was tried with several settings is listed for each."""
    settings: defaultdict[str, defaultdict[str, list[Json]]] = defaultdict(lambda: defaultdict(list))
    for row in rows(db, RESULTS, suite=suite, rule=rule):
        settings[row["model"]][row["settings_hash"]].append(row)
    found: dict[str, list[Json]] = {}
    for model, tried in settings.items():
        for settings_hash, results in tried.items():
            arm = results[-1]["arm"]
            name = model if len(tried) == 1 or arm == model else f"{model}, as {arm}"
            found[f"{name}, with settings {settings_hash[:6]}" if name in found else name] = results
    return dict(sorted(found.items(), key=lambda item: -item[1][-1]["pass_rate"]))
