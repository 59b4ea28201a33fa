"""Projects that earlier versions stored."""

import json
import shutil
from pathlib import Path

from pitbird.tasks_lib.runs.lookup import find_run
from tests.helpers import ROOT, write, write_cases


def test_a_project_stored_in_format_2_opens_whole(pitbird, sql, project):
    shutil.copytree(ROOT / "tests/fixtures/format-2", project / ".pitbird")
    shutil.move(".pitbird/pitbird.toml", project)
    assert sql("SELECT kind, overridden, passed FROM scores JOIN arms USING (run_id, arm) ORDER BY run_id") == [
        {"kind": "run", "overridden": False, "passed": 2},
        {"kind": "retest", "overridden": False, "passed": 4},
        {"kind": "run", "overridden": True, "passed": 2},
    ]
    night = sql("SELECT min(run_id) AS id FROM runs")[0]["id"]
    scores = pitbird("show", night, "--json", status=0).json["scores"]
    assert pitbird("resume", night, "--json", status=0).json["scores"] == scores
    assert "limit is raised" in scores[0]["adapted"][0]
    pitbird("check", status=0)


def test_a_project_stored_in_format_1_opens_whole(pitbird, sql, project):
    shutil.copytree(ROOT / "tests/fixtures/format-1", project / ".pitbird")
    shutil.move(".pitbird/pitbird.toml", project)
    assert sql("SELECT kind, rule, count(*) AS n FROM trials JOIN runs USING (run_id) GROUP BY ALL ORDER BY ALL") == [
        {"kind": "import", "rule": "drift", "n": 4},
        {"kind": "proxy", "rule": "gate", "n": 6},
        {"kind": "run", "rule": "compare", "n": 8},
    ]
    summary = pitbird("show", "--json", status=1).json
    assert [(score["arm"], score["passed"]) for score in summary["scores"]] == [("old", 4), ("new", 2)]
    assert summary["verdicts"][0]["result"] == "reject"
    resumed = pitbird("resume", "--json", status=1).json
    assert resumed["scores"] == summary["scores"]  # the plan, the cases and the journal too
    assert pitbird("drift", "canary", "--json").verdict["evidence"]["nights"] == 2
    assert pitbird("rollout", "chat", "--json").json["stage"] == "canary"
    pitbird("check", status=0)


def test_a_night_imported_in_format_1_takes_more_lines_and_none_twice(pitbird, sql, project):
    shutil.copytree(ROOT / "tests/fixtures/format-1", project / ".pitbird")
    night = "SELECT * FROM trials WHERE run_id LIKE 'import-20270101%' ORDER BY case_id, repeat"
    before = sql(night)
    lines = [
        f"2027-01-01,{r['model']},{r['cli_version']},{r['case_id']},{r['detail'][-1]},{int(r['outcome'] == 'pass')}\n"
        for r in before
    ]
    write({"results.csv": "".join(lines) + f"2027-01-01,{before[0]['model']},1,last,7,1\n"})
    counts = [pitbird("import", "results.csv", "--suite", "canary", "--json").json["trials"] for _ in range(2)]
    assert counts == [1, 0]
    assert sql(night)[:-1] == before


def test_the_proxys_runs_of_format_1_have_their_stage(sql, project):
    shutil.copytree(ROOT / "tests/fixtures/format-1", project / ".pitbird")
    stages = {row["kind"]: row["stage_id"] for row in sql("FROM runs")}
    heading = next(project.glob(".pitbird/rollouts/*/records/*")).read_text().splitlines()[0]
    assert stages == {"proxy": json.loads(heading)["stage"], "import": None, "run": None}


def test_a_project_stored_in_format_3_opens_whole(pitbird, sql, project):
    shutil.copytree(ROOT / "tests/fixtures/format-3", project / ".pitbird")
    shutil.move(".pitbird/pitbird.toml", project)
    assert [tuple(row.values()) for row in sql("SELECT suite, arm, passed FROM scores ORDER BY ALL")] == [
        ("canary", "m", 1),
        ("cases", "m", 2),
        ("cases", "own", 1),
        ("traffic", "m", 1),
        ("traffic", "recorded", 2),
    ]
    for suite in ("cases", "traffic"):
        shown = pitbird("show", suite, "--json", status=3).json
        resumed = pitbird("resume", suite, "--json", status=3).json
        assert (resumed["scores"], resumed["verdicts"]) == (shown["scores"], shown["verdicts"])
    write({"results.csv": "2027-01-01,m,1.0,c1,4,0,0.01\n"})
    assert pitbird("import", "results.csv", "--suite", "canary", "--json").json["already_there"] == 1


def test_a_project_stored_in_format_4_opens_whole(pitbird, sql, project):
    shutil.copytree(ROOT / "tests/fixtures/format-4", project / ".pitbird")
    shutil.move(".pitbird/pitbird.toml", project)
    scores = sql("SELECT arm, planned, passed, unneeded, reused FROM scores ORDER BY run_id, arm")
    assert [tuple(row.values()) for row in scores] == [
        ("old", 52, 52, 0, 0),
        ("new-1", 50, 0, 2, 0),
        ("old", 50, 50, 2, 30),
    ]
    shown, resumed = (pitbird(command, "--json", status=1).json for command in ("show", "resume"))
    assert (resumed["scores"], resumed["verdicts"]) == (shown["scores"], shown["verdicts"])
    pitbird("check")


def test_a_project_stored_in_format_5_opens_whole(pitbird, sql, project):
    shutil.copytree(ROOT / "tests/fixtures/format-5", project / ".pitbird")
    shutil.move(".pitbird/pitbird.toml", project)
    assert sql("SELECT arm, field FROM field_scores WHERE passed = 0") == [{"arm": "short", "field": "by"}]
    shown = pitbird("show", "--json", status=3).json
    assert shown["verdicts"][0]["evidence"]["review"]["same"] == 1
    assert pitbird("resume", "--json", status=3).json["scores"] == shown["scores"]
    assert "[system]" not in pitbird("review", "--again", typed="s\n", status=3).out
    assert "Pass rate of each field" in Path(pitbird("report").out.strip()).read_text()


def test_a_project_stored_in_format_6_opens_whole(pitbird, sql, project):
    shutil.copytree(ROOT / "tests/fixtures/format-6", project / ".pitbird")
    shutil.move(".pitbird/pitbird.toml", project)
    assert sql("SELECT count(p50_first_token_seconds) AS n FROM scores WHERE kind = 'run'") == [{"n": 2}]
    packed = sql("SELECT run_id, sampled FROM trials WHERE suite = 'packed' AND arm = 'new' ORDER BY ALL")
    assert [row["sampled"] for row in packed] == [True, False]
    assert pitbird("show", packed[1]["run_id"], "--json").json["scores"][0]["passed"] == 1
    assert pitbird("resume", "cases", "--json").json["scores"] == pitbird("show", "cases", "--json").json["scores"]
    assert "1 of 1" in pitbird("review", "chat", typed="s\n", status=3).out
    standing = pitbird("rollout", "chat", "--json").json
    assert (standing["stage"], standing["requests"], standing["verdict"]["evidence"]["review"]["same"]) == (
        "promoted",
        3,
        2,
    )


def test_a_verdict_of_an_earlier_rule_stands_and_a_regrade_uses_todays(pitbird, project):
    shutil.copytree(ROOT / "tests/fixtures/format-1", project / ".pitbird")
    shutil.move(".pitbird/pitbird.toml", project)
    given = pitbird("show", "--json", status=1).verdict
    assert pitbird("resume", "--json", status=1).verdict == given
    run = find_run(project / ".pitbird")
    write_cases(({"id": c.id, "messages": c.messages, **c.checks} for c in run.cases.values()), run.plan.source)
    assert "Under 30 cases" in pitbird("regrade", status=3).out
