"""What a suite's earlier runs bought, for planning the next."""

from pathlib import Path

from pitbird.tasks_lib.model.history import PastArm
from pitbird.tasks_lib.runs.packs import is_of_a_suite

PAST_ARMS = """
    SELECT t.*, r.started_at, a.model, a.agent, a.settings_hash, a.config_hash, a.cli_version
    FROM (
        SELECT run_id, arm, count(*) AS replies, avg(input_chars) AS input_chars, avg(input_tokens) AS input_tokens,
            avg(output_tokens) AS output_tokens, avg(cost_usd) AS cost
        FROM trials JOIN cases USING (run_id, case_id)
        WHERE suite = $suite AND seconds IS NOT NULL AND reused_from IS NULL GROUP BY ALL
    ) t JOIN arms a USING (run_id, arm) JOIN runs r USING (run_id)
    WHERE r.kind = 'run' AND coalesce(a.base_url, a.agent) IS NOT NULL
"""


def past_arms(home: Path, suite: str) -> list[PastArm]:
    if not (home / "runs").is_dir():
        return []
    from pitbird.warehouse.history import open_history, rows

    with open_history(home, needed=is_of_a_suite) as db:
        return [PastArm(**row) for row in rows(db, PAST_ARMS, suite=suite)]
