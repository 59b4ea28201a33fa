"""Whole runs with what teams bring: their prompts as arms, their own functions, and their app."""

import venv
from pathlib import Path

import pytest

from pitbird.tasks_lib.arms.validation import load_config
from pitbird.tasks_lib.grading.checks.required import Required
from pitbird.tasks_lib.jobs import job_of
from pitbird.tasks_lib.jobs.planning import dry_run
from pitbird.tasks_lib.jobs.regrading import regraded
from pitbird.tasks_lib.model import PitbirdError, Request
from pitbird.warehouse.history import open_history
from pitbird.warehouse.queries.run_tables import RunTables
from tests.comparing import bought, compared, judged, query
from tests.endpoint import TOOL, echo, number, refund
from tests.engine import PASS, carry_on, planned, tried
from tests.helpers import arms, needs, numbered_cases, write, write_cases

SUITE = """[suites.s]
cases = "cases.jsonl"
case = { system = { file = "s.txt" }, prompt = "Say {{ n }}", target = "{{ n }}" }
"""
CHECKS = """
import os, time
import helper

def same(reply, row):
    print("noise")
    if row["n"] == 1:
        return False, f"{reply} is odd, and I see {os.environ.get('ENTRY')}"
    if row["n"] == 2:
        helper.crash()
    if row["n"] == 3:
        time.sleep(60)
    if row["n"] == 4:
        os._exit(1)
    return "yes" if row["n"] == 5 else int(reply) == row["n"]
"""


def regrade(run, *case):
    return judged(carry_on(regraded(run.run, load_config(Path.cwd()), case)))


def test_two_prompts_are_two_arms_and_a_new_model_meets_the_baselines(endpoint):
    server = endpoint(lambda body: "?" if body["messages"][0]["content"] == "Terse" else echo(body))
    own = 'case = { prompt = "Now: {{ prompt }}" }\n[arms.terse]\nlike = "now"\ncase = { system = "Terse" }'
    write(
        {
            "pitbird.toml": arms(server.url, "now", extra=own) + SUITE.replace("\n", '\narms = ["now", "terse"]\n', 1),
            "s.txt": "Long",
        }
    )
    write_cases({"n": n} for n in range(40))
    notes = dry_run(Request("s"), load_config(Path.cwd()))["notes"]
    assert " asks terse: [system] Terse [user] Now: Say " in notes[1]
    run = judged(tried("s"))
    asked = {tuple(message["content"] for message in body["messages"]) for body in server.bodies if number(body) == 7}
    assert asked == {("Long", "Now: Say 7"), ("Terse", "Now: Say 7")}
    assert (run.verdict.arm, run.verdict.result, run.verdict.evidence.losses) == ("terse", "reject", 40)
    assert query(run, "SELECT case_table.system FROM arms ORDER BY arm") == [(None,), ("Terse",)]
    bought(server)
    assert compared(server, "new", suite="s").verdict.result == "promote"
    assert {body["messages"][1]["content"][:4] for body in server.bodies} == {"Now:"}
    assert bought(server) == {"now": 20, "new": 40}
    write({"pitbird.toml": Path("pitbird.toml").read_text().replace("Now:", "Then:")})
    compared(server, "newer", suite="s")
    assert bought(server) == {"now": 40, "newer": 40}


@pytest.mark.parametrize(
    ("config", "words"),
    [
        ('[arms.a]\ncase = { target = "x" }', "cannot be set for one arm"),
        ('[arms.a]\ncase = { system = "x" }\n[rollouts.r]\nprimary = "a"\ncandidate = "a"', "live requests"),
    ],
)
def test_an_arms_table_that_cannot_apply_is_refused(config, words):
    write({"pitbird.toml": config})
    with pytest.raises(PitbirdError, match=words):
        load_config(Path.cwd())


def test_losses_by_format_are_named_and_a_regrade_accepts_them(endpoint):
    server = endpoint(
        lambda body: ("Billing.", "**billing**")[number(body) % 2] if body["model"] == "new" else "billing"
    )
    run = compared(server, "old", "new", suite=numbered_cases(40, expected="billing"))
    assert (run.verdict.result, run.verdict.evidence.format_losses) == ("reject", 40)
    assert "in format alone" in run.verdict.reasons[1]
    assert "`target`" in run.verdict.reasons[1]
    assert regrade(run, "target={{ expected }}").verdict.result == "promote"
    wrong = compared(server, "old", "new", suite=numbered_cases(40, expected="billing", forbidden=[".", "*"]))
    assert wrong.verdict.evidence.format_losses is None


def test_a_critical_case_that_wants_no_call_rejects_a_refund(endpoint):
    server = endpoint(lambda body: refund(body) if body["model"] == "new" else "No.")
    write_cases([{"prompt": "Refund 7", "tools": [TOOL], "tool_call": [], "critical": True}])
    assert compared(server, "old", "new").verdict.result == "reject"


def test_each_field_has_a_pass_rate_and_the_response_format_is_sent(endpoint):
    server = endpoint(lambda body: "no" if number(body) == 3 else f'{{"n": {number(body)}, "to": {{"half": 0}}}}')
    rows = (
        {"prompt": f"Say {n}", "fields": {"n": n, "to": {"half": n // 2}}, "response_format": "json_object"}
        for n in range(4)
    )
    run = compared(server, "m", suite=write_cases(rows))
    assert query(run, "SELECT field, passed, planned FROM field_scores ORDER BY ALL") == [
        ("n", 3, 4),
        ("to.half", 2, 4),
    ]
    assert {body["response_format"]["type"] for body in server.bodies} == {"json_object"}


def test_a_python_checks_faults_are_errors_that_a_regrade_recovers(endpoint, monkeypatch):
    monkeypatch.setenv("ENTRY", "a-long-key")
    server = endpoint(lambda body: "" if number(body) == 6 else echo(body))
    config = arms(server.url, "m", extra='api_key_env = "ENTRY"') + "[sandbox]\ncheck_timeout = 1"
    write({"pitbird.toml": config, "evals/checks.py": CHECKS, "evals/helper.py": "def crash():\n    1 / 0\n"})
    run = judged(
        tried(
            write_cases(
                ({"id": n, "prompt": f"Say {n}", "n": n, "python": "checks.py:same"} for n in range(7)), "evals/a.jsonl"
            )
        )
    )
    rows = sorted(run.rows, key=lambda row: row.case_id)
    assert [row.outcome for row in rows] == ["pass", "soft_fail", "error", "error", "error", "error", "hard_fail"]
    for row, words in zip(
        rows[1:], ("1 is odd, and I see None", "by zero (line 10)", "within 1 s", "ended", "not a bool"), strict=False
    ):
        assert words in row.detail
    bought(server)
    write({"evals/checks.py": "def same(reply, row):\n    return int(reply) == row['n']\n"})
    again = regrade(run)
    assert sum(row.outcome == "pass" for row in again.rows) == 6
    assert again.run.cases["0"].version != run.run.cases["0"].version
    assert not bought(server)
    assert all("has changed since this run began" in row.detail for row in run.resume().rows if row.outcome == "error")


@pytest.mark.parametrize(
    ("source", "words"),
    [("import absent", "No module named"), ("x = 1", "has no function f"), ("def f(reply): ...", "too many")],
)
def test_a_python_check_that_cannot_load_is_refused_first(source, words):
    write({"c.py": source})
    with pytest.raises(PitbirdError, match=words):
        planned(numbered_cases(1), "http://127.0.0.1:1/v1", case=("python=c.py:f",))


APP = """
import os, sys
from pathlib import Path
from shop.words import last

def readable(path):
    try:
        return bool(Path(path).read_text())
    except OSError:
        return False

root = Path(__file__).parent
Path("scratch.log").write_text("x")
assert not any(map(readable, (root / ".env", root / "data/cases.jsonl", "data/cases.jsonl", ".env")))
print(last(sys.stdin.read()) + Path("data/suffix.txt").read_text())
"""


@pytest.mark.parametrize("sandbox", ["bubblewrap", "landlock"])
def test_an_app_needs_only_its_command_and_sees_its_project_less_the_answers(sandbox):
    needs(sandbox)
    write(
        {
            "app.py": APP,
            "src/shop/words.py": "def last(text):\n    return text.split()[-1]\n",
            "data/suffix.txt": "",
            ".env": "A=b",
        }
    )
    write({"pitbird.toml": f'[sandbox]\nkind = "{sandbox}"\n[arms.app]\ncommand = ["own-python", "app.py"]'})
    venv.create(".venv", symlinks=True)
    Path(".venv/bin/own-python").symlink_to("python")
    run = tried(numbered_cases(2, "data/cases.jsonl"))
    assert run.outcomes == PASS, run.rows[0].detail
    assert ({row.cli_version for row in run.rows}, Path("scratch.log").exists()) == ({"unversioned"}, False)


def test_a_new_way_to_grade_starts_a_canarys_case_again(endpoint, monkeypatch):
    write({"pitbird.toml": arms(endpoint().url, "m") + '[suites.s]\ncases = "cases.jsonl"\nrule = "drift"'})
    write_cases([{"prompt": "Say 711", "required": 11}, {"prompt": "Say 1", "expected": 1}])
    with monkeypatch.context() as earlier:
        earlier.setattr(Required, "revision", 0)
        judged(tried("s"))
    run = judged(tried("s")).run
    with open_history(run.home) as db:
        assert len(job_of(run.plan).series(run, RunTables(db, run))["m"].columns) == 3
        assert db.execute("SELECT count(DISTINCT version) FROM cases").fetchall() == [(2,)]
