"""Projects that earlier versions stored."""

import shutil

from tests.helpers import ROOT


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
