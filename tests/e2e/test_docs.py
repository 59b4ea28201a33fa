"""The manual's commands, queries and examples, run as they are written."""

import os
import re
import shlex
from pathlib import Path
from typing import NamedTuple

import pytest
import xlsxwriter

from pitbird.cli import build
from tests.endpoint import TOOL, prompt, refund
from tests.helpers import BIN, Repo, results_csv, write, write_cases
from tests.manual import blocks

EXAMPLE_URL = "https://api.example.com/v1"
RUN_BY_OTHER_TESTS = ("serve", "proxy")  # these never end, so here they are only parsed
RUN_TRIALS = ("run", "shadow", "resume", "regrade")


class Step(NamedTuple):
    """A command of a page, with its exit status and, if it runs trials, how many of them end in each outcome."""

    command: str
    status: int = 0
    outcomes: dict[str, int] | None = None


# `model` is the same on every arm. It fails the ticket "twice", and nothing else.
TICKETS = {"pass": 2, "soft_fail": 2}
STEPS = {
    "README.md": [Step("init"), Step("run", 0, {"pass": 2}), Step("serve")],
    "compare.md": [
        Step("run", 0, {"pass": 2}),
        Step("run"),
        Step("run", 3, TICKETS),
        Step("show", 3),
        Step("resume", 3, TICKETS),
        Step("regrade", 3, TICKETS),
        Step("forget"),
    ],
    "cost.md": [Step("run"), Step("run", 3, TICKETS)],
    "mining.md": [Step("mine"), Step("run", 0, {"pass": 2}), Step("routes"), Step("review"), *[Step("routes")] * 2],
    # Five requests are too few to prove an endpoint. The primary is asked each of them twice.
    "rollout.md": [
        Step("shadow", 3, {"pass": 15}),
        Step("shadow", 3, {"pass": 14, "hard_fail": 1}),  # the blind client acts on a seeded truncation
        *[Step("rollout")] * 6,
    ],
    "proxy.md": [Step("proxy")],
    "prefect.md": [Step("serve")],
    "drift.md": [
        Step("run", 0, {"pass": 1, "soft_fail": 1}),
        Step("drift"),
        Step("report"),
        *[Step("drift")] * 2,
        Step("import"),
    ],
    # "twice" is kept as a critical case, and fails again.
    "reports.md": [*[Step("report")] * 3, Step("keep"), Step("run", 1, {"soft_fail": 2}), Step("completion")],
    "tables.md": [Step("sql"), Step("check")],
}


def latest_outcomes(sql):
    latest = "SELECT arg_max(run_id, started_at) FROM runs"
    rows = sql(f"SELECT outcome, count(*) AS n FROM trials WHERE run_id = ({latest}) GROUP BY outcome")
    return {row["outcome"]: row["n"] for row in rows}


def model(body):
    if "Fix the answer" in prompt(body):
        return "--- a/calc.py\n+++ b/calc.py\n@@ -1 +1 @@\n-ANSWER = 41\n+ANSWER = 42\n"
    return refund(body) if body.get("tools") else "billing IS NULL"


@pytest.fixture
def follow(pitbird, endpoint, sql, monkeypatch):
    """A repository with the manual's example files, and a function that runs a page's commands in it."""
    url = endpoint(model).url
    monkeypatch.setenv("PATH", f"{BIN}:{os.environ['PATH']}")
    for name in ("MODEL_API_KEY", "EXAMPLE_API_KEY"):
        monkeypatch.setenv(name, "a-key")
    Repo(".", {"calc.py": "ANSWER = 41\n"}).commit(
        "Fix the answer",
        {"calc.py": "ANSWER = 42\n", "test_calc.py": "import calc\n\ndef test():\n    assert calc.ANSWER == 42\n"},
    )
    write(
        {
            "tickets.jsonl": blocks("compare.md", "jsonl")[0],
            "results.csv": results_csv(2, [1], ago=1, model="big-model"),
        }
    )
    write(
        {
            "pitbird.toml": blocks("config.md", "toml")[0].replace(EXAMPLE_URL, url),
            "cases/canary/cases.jsonl": Path("tickets.jsonl").read_text(),
        }
    )
    write({"triage.txt": "Name the team."})
    with xlsxwriter.Workbook("tickets.xlsx") as book:
        (sheet := book.add_worksheet()).write_row(0, 0, ["Ticket", "Team"])
        sheet.write_row(1, 0, ["Charged twice", "Billing is null"])
    write_cases(({"prompt": f"Refund {n}", "tools": [TOOL]} for n in range(5)), "traffic.jsonl")

    def run(page):
        commands = [
            line
            for block in blocks(page, "sh")
            for line in block.replace("\\\n", "").splitlines()
            if line.startswith("pitbird ")
        ]
        for command, step in zip(commands, STEPS[page], strict=True):
            words = shlex.split(command.replace(EXAMPLE_URL, url).partition(" > ")[0], comments=True)[1:]
            assert words[0] == step.command
            if words[0] in RUN_BY_OTHER_TESTS:
                build().parse_args(words, exit_on_error=False)
            else:
                assert pitbird(*words, status=step.status).out
            if words[0] in RUN_TRIALS and "--dry-run" not in words:
                assert latest_outcomes(sql) == step.outcomes, command
        return len(commands)

    return run


def test_the_readme(follow, sql):
    write({"pitbird.toml": None})
    assert follow("README.md") <= 4
    assert sql("SELECT DISTINCT suite, pass_rate FROM scores") == [{"suite": "history", "pass_rate": 1}]


@pytest.mark.parametrize("page", ["compare.md", "cost.md", "mining.md", "rollout.md", "proxy.md", "prefect.md"])
def test_a_guide(follow, page):
    if page == "compare.md":
        write({"pitbird.toml": None})
    assert follow(page)


def test_the_guides_that_read_earlier_runs(follow, pitbird, sql):
    follow("drift.md")
    exec(blocks("python.md", "python")[0], {})
    assert latest_outcomes(sql) == TICKETS
    follow("reports.md")
    follow("tables.md")
    queries = [query for query in re.sub("--.*", "", blocks("tables.md", "sql")[0]).split(";") if query.strip()]
    assert len(queries) == 10
    assert sum(bool(sql(query)) for query in queries) >= 7
