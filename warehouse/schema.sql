-- Any change to this file makes the next open rebuild these tables from the run folders. Times are UTC.

CREATE OR REPLACE TABLE runs (
    run_id VARCHAR, suite VARCHAR, kind VARCHAR, rule VARCHAR, parent VARCHAR, baseline VARCHAR, repeats INTEGER,
    night DATE, started_at TIMESTAMP, finished_at TIMESTAMP, budget_usd DOUBLE, charged_usd DOUBLE, notes VARCHAR[],
    stage_id VARCHAR
);

CREATE OR REPLACE TABLE arms (
    run_id VARCHAR, arm VARCHAR, position INTEGER, model VARCHAR, base_url VARCHAR, agent VARCHAR, cli_version VARCHAR,
    planned BIGINT, settings_hash VARCHAR, configured BOOLEAN, config_hash VARCHAR, config_bytes BIGINT,
    adapted VARCHAR[], overridden BOOLEAN, case_table MAP(VARCHAR, VARCHAR)
);

CREATE OR REPLACE TABLE cases (
    run_id VARCHAR, case_id VARCHAR, version VARCHAR, prompt VARCHAR, reference VARCHAR, input_chars BIGINT,
    tags VARCHAR[], critical BOOLEAN, needs_review BOOLEAN, grader VARCHAR
);

CREATE OR REPLACE TABLE trials (
    run_id VARCHAR, suite VARCHAR, arm VARCHAR, model VARCHAR, served_model VARCHAR, cli_version VARCHAR,
    case_id VARCHAR, repeat INTEGER, outcome VARCHAR, reason VARCHAR, detail VARCHAR, answer VARCHAR,
    attempts INTEGER, input_tokens BIGINT, output_tokens BIGINT, cost_usd DOUBLE, seconds DOUBLE,
    total_seconds DOUBLE, started_at TIMESTAMP, checked BOOLEAN, reasoning VARCHAR,
    tool_calls STRUCT(name VARCHAR, arguments VARCHAR)[], diff VARCHAR, patch VARCHAR, turns INTEGER, fault VARCHAR,
    provider VARCHAR, fingerprint VARCHAR, reused_from VARCHAR, reused_cost_usd DOUBLE, strayed VARCHAR[],
    fields MAP(VARCHAR, BOOLEAN), first_token_seconds DOUBLE, sampled BOOLEAN
);

CREATE OR REPLACE TABLE verdicts (
    run_id VARCHAR, suite VARCHAR, arm VARCHAR, rule VARCHAR, result VARCHAR, reasons VARCHAR[], evidence JSON
);

CREATE OR REPLACE TABLE reviews (run_id VARCHAR, arm VARCHAR, case_id VARCHAR, repeat INTEGER, mark VARCHAR);

CREATE OR REPLACE TABLE expectations (run_id VARCHAR, expectation VARCHAR, success BOOLEAN, checked_rows BIGINT);

CREATE OR REPLACE TABLE pitbird_loaded (run_id VARCHAR, stamp VARCHAR);

-- `reply_cost_usd` is for comparing arms, and `cost_usd` for adding up what was spent.
CREATE OR REPLACE VIEW pitbird_trials AS
SELECT
    *,
    checked OR reason IS DISTINCT FROM 'stopped_early' AS needed,
    if(reused_from IS NULL, cost_usd, reused_cost_usd) AS reply_cost_usd
FROM trials;

CREATE OR REPLACE VIEW scores AS
WITH counted AS (
    SELECT
        run_id, arm,
        string_agg(DISTINCT cli_version, ', ' ORDER BY cli_version) AS cli_version,
        count(*) FILTER (checked) AS planned,
        count(*) FILTER (outcome = 'pass') AS passed,
        count(*) FILTER (outcome = 'soft_fail') AS soft_fails,
        count(*) FILTER (outcome = 'hard_fail') AS hard_fails,
        count(*) FILTER (outcome = 'error' AND checked) AS errors,
        count(*) FILTER (outcome = 'skipped' AND checked) AS skipped,
        count(*) FILTER (NOT checked AND needed) AS unchecked,
        count(*) FILTER (NOT needed) AS unneeded,
        count(reused_from) AS reused,
        avg((outcome NOT IN ('error', 'skipped'))::INTEGER) FILTER (needed) AS completion_rate,
        avg((attempts > 1)::INTEGER) FILTER (needed AND reused_from IS NULL) AS retry_rate,
        count(*) FILTER (cost_usd IS NULL) AS unknown_costs,
        sum(cost_usd) AS known_cost_usd,
        CASE WHEN count(reply_cost_usd) = count(*) THEN sum(reply_cost_usd) FILTER (checked) END AS checked_cost_usd,
        CASE WHEN count(input_tokens) = count(*) THEN sum(input_tokens)::BIGINT END AS input_tokens,
        CASE WHEN count(output_tokens) = count(*) THEN sum(output_tokens)::BIGINT END AS output_tokens,
        quantile_cont(seconds, [0.5, 0.95, 0.99]) AS latency,
        median(first_token_seconds) AS p50_first_token_seconds,
        count(patch) AS diffs_asked,
        count(*) FILTER (patch = 'as_written') AS diffs_valid,
        count(*) FILTER (patch = 'repaired') AS diffs_repaired,
        count(strayed) AS strayed
    FROM pitbird_trials GROUP BY run_id, arm
)
SELECT
    c.run_id, r.suite, r.kind, r.started_at, c.arm, a.model, c.cli_version, c.planned, passed,
    passed / nullif(c.planned, 0) AS pass_rate, completion_rate, retry_rate,
    CASE WHEN unknown_costs = 0 THEN known_cost_usd END AS cost_usd,
    checked_cost_usd / nullif(passed, 0) AS cost_per_pass,
    latency[1] AS p50_seconds, latency[2] AS p95_seconds, latency[3] AS p99_seconds,
    soft_fails, hard_fails, errors, skipped, unchecked, known_cost_usd, unknown_costs, input_tokens, output_tokens,
    diffs_asked, diffs_valid, diffs_repaired, unneeded, reused, strayed, p50_first_token_seconds
FROM counted c JOIN arms a USING (run_id, arm) JOIN runs r USING (run_id);

CREATE OR REPLACE VIEW daily AS
SELECT
    r.night AS day, t.suite, arm, model,
    string_agg(DISTINCT cli_version, ', ' ORDER BY cli_version) AS cli_version,
    count(*) AS planned,
    count(*) FILTER (outcome = 'pass') AS passed,
    avg((outcome = 'pass')::INTEGER) AS pass_rate,
    avg((outcome NOT IN ('error', 'skipped'))::INTEGER) AS completion_rate,
    CASE WHEN count(cost_usd) = count(*) THEN sum(cost_usd) END AS cost_usd
FROM trials t JOIN runs r USING (run_id) ANTI JOIN (
    SELECT run_id, arm FROM arms JOIN runs USING (run_id) WHERE overridden AND rule = 'drift'
) one_off USING (run_id, arm)
WHERE checked AND reused_from IS NULL AND r.kind NOT IN ('retest', 'regrade')
GROUP BY r.night, t.suite, arm, model;

CREATE OR REPLACE VIEW failures AS
SELECT run_id, suite, arm, model, case_id, repeat, outcome, reason, detail, c.prompt, answer, c.tags, started_at
FROM trials JOIN cases c USING (run_id, case_id)
WHERE outcome IN ('soft_fail', 'hard_fail');

CREATE OR REPLACE VIEW field_scores AS
SELECT
    run_id, suite, arm, model, entry.key AS field,
    count(*) AS planned,
    count(*) FILTER (entry.value) AS passed,
    passed / planned AS pass_rate
FROM (SELECT run_id, suite, arm, model, unnest(map_entries(fields)) AS entry FROM trials WHERE checked)
GROUP BY run_id, suite, arm, model, field;

CREATE OR REPLACE VIEW tag_scores AS
SELECT
    run_id, suite, arm, model, tag,
    count(DISTINCT case_id) AS cases,
    count(*) AS planned,
    count(*) FILTER (outcome = 'pass') AS passed,
    passed / planned AS pass_rate,
    CASE WHEN count(t.cost_usd) = count(*) THEN sum(t.cost_usd) END AS cost_usd,
    CASE WHEN count(reply_cost_usd) = count(*) THEN sum(reply_cost_usd) / nullif(passed, 0) END AS cost_per_pass
FROM pitbird_trials t
JOIN (SELECT run_id, case_id, unnest(list_distinct(tags)) AS tag FROM cases) USING (run_id, case_id)
WHERE checked
GROUP BY run_id, suite, arm, model, tag;
