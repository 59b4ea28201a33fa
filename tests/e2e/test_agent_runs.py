"""What an agent is given to work on, and what a run says and stores of that."""

import os
from pathlib import Path

import pytest

from tests.agents import KEY, agent_arm
from tests.helpers import SECRET, Repo, write, written_cases


@pytest.fixture(autouse=True)
def key(monkeypatch):
    monkeypatch.setenv("KEY", KEY)


@pytest.mark.real
def test_an_agent_sees_no_later_commit_hidden_test_or_secret(pitbird, endpoint, sql, monkeypatch):
    repo = Repo("repo", {"f.txt": "bad\n", "deploy.env": f"TOKEN={SECRET}\n"})
    repo.commit("Mend it", {"f.txt": "good\n", "tests/test_f.sh": "grep -q good f.txt && test -f deploy.env\n"})
    write({"repo/bin/tool": "", "repo/lib/answer": ""})
    monkeypatch.setenv("PATH", f"{repo.path}/bin:{os.environ['PATH']}")
    pitbird("mine", "repo", "--out", "cases", "--test", "sh {tests}")
    look = (
        "ls -A; git log --all --oneline | wc -l; git cat-file --batch-all-objects --batch | grep -ac -e good "
        f"-e TOKEN; ls {Path.cwd()}/*"
    )
    write({"pitbird.toml": agent_arm(endpoint(lambda _: f"{look} 2>/dev/null; echo good > f.txt; : done").url)})
    assert "deploy.env" in pitbird("run", "cases", "--repeats", 1, status=0).out
    assert sql("SELECT answer FROM trials")[0]["answer"].split() == [
        ".git",
        "f.txt",
        "1",
        "0",
        f"{Path.cwd()}/agent.py",
    ]


def test_a_configured_arm_works_on_a_copy_whose_hash_is_stored(pitbird, endpoint, sql):
    written_cases("one")
    server = endpoint(lambda _: "cat AGENTS.md .claude/* > f.txt; : done")
    config = agent_arm(server.url, "bare") + agent_arm(server.url, "configured", 'config = ["."]')
    write(
        {
            "pitbird.toml": config,
            "AGENTS.md": "good\n",
            ".claude/settings.json": "{}",
            ".claude/.credentials.json": "private",
        }
    )
    pitbird("run", "cases", "--repeats", 1)
    write({"AGENTS.md": "good too\n"})
    pitbird("run", "cases", "--repeats", 1, "--arm", "configured")
    rows = sql(
        "SELECT arm, outcome, config_bytes, config_hash, diff FROM trials JOIN arms USING (run_id, arm) "
        "ORDER BY run_id, arm"
    )
    assert [(row["outcome"], row["config_bytes"]) for row in rows] == [("soft_fail", None), ("pass", 7), ("pass", 11)]
    assert rows[1]["config_hash"] != rows[2]["config_hash"]
    assert "AGENTS.md" not in rows[1]["diff"]
