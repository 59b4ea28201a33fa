"""What users' histories and programs depend on, seen only through the command line.

A changed case version or settings hash restarts a drift baseline. UPDATE_PINS=1 writes the files again.
"""

import hashlib
import json
import os
import re
import shutil
import stat
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
import yaml

from tests.endpoint import TOOL, completion, error, number, prompt
from tests.helpers import ROOT, Repo, write, write_cases

PINS = ROOT / "tests/fixtures/pinned"
VARIES = re.compile(r"\w*seconds|\w+ed_at|at|since|night|cli_version|base_url|pair|out")
FIX = "--- a/calc.py\n+++ b/calc.py\n@@ -1 +1 @@\n-ANSWER = 41\n+ANSWER = 42\n"
CALL = [("refund", '{"order": 7}')]
CASES = [
    {"prompt": "Say 0", "expected": 0},
    {"id": "phrases", "prompt": "Say 1", "required": ["1", "café"], "forbidden": "1", "tags": "a, b"},
    {"id": "pattern", "prompt": "Say 2", "regex": [r"^\d$", "x"], "max_tokens": 50},
    {"id": "schema", "prompt": "Say 3", "json_schema": {"type": "object", "required": ["a"]}, "critical": True},
    {"id": "any-call", "prompt": "Refund 7", "tools": [TOOL], "tool_call": "refund"},
    {"id": "call", "prompt": "Refund 8", "tools": [TOOL], "tool_call": {"arguments": {"order": 8}, "name": "refund"}},
    {"id": "all", "prompt": "Say 5", "regex": "5", "forbidden": ["6"], "required": "5", "expected": " 5 "},
    {"id": "open", "messages": [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Say 6"}]},
]


def answer(body):
    if "```diff" in prompt(body):
        return FIX
    return completion(calls=CALL) if body.get("tools") else str(number(body))


def steady(value, key=""):
    """Without ids, times and the wording of verdicts."""
    if isinstance(value, dict):
        return {name: steady(inner, name) for name, inner in value.items()}
    if value and VARIES.fullmatch(key):
        return "*"
    if isinstance(value, list):
        return len(value) if key == "reasons" and all(isinstance(v, str) for v in value) else [*map(steady, value)]
    if isinstance(value, str):
        return re.sub(r"\d{8}-\d{6}-\w+|\d{4}-\d\d-\d\d", "*", value)
    return float(f"{value:.6g}") if isinstance(value, float) else value


def assert_pinned(name, **outputs):
    lines = [f"{key} {json.dumps(steady(value), ensure_ascii=False)}" for key, value in outputs.items()]
    if os.environ.get("UPDATE_PINS"):
        (PINS / f"{name}.txt").write_text("\n".join(lines) + "\n")
    assert lines == (PINS / f"{name}.txt").read_text().splitlines()


@pytest.fixture
def query(pitbird):
    return lambda text: pitbird("sql", text, "--json", status=0).json


def test_case_versions_and_the_json_of_a_comparison(pitbird, endpoint, query):
    url = endpoint(lambda body: "?" if body["model"] == "new" and "0" in prompt(body) else answer(body)).url
    Repo("repo", {"calc.py": "ANSWER = 41\n"}).commit(
        "Fix the answer", {"calc.py": "ANSWER = 42\n", "test_calc.py": "import calc\nassert calc.ANSWER == 42\n"}
    )
    pitbird("mine", "repo", "--out", "suite", "--test", "python3 {tests}", "--stability-runs", 1, status=0)
    next(Path("suite").iterdir()).rename("suite/commit")
    write({"suite/commit/prompt.txt": "Fix the answer"})  # as every earlier version mined it
    fixture = {"prompt.txt": "Make it 42.", "fixture/calc.py": "ANSWER = 41\n", "check.sh": "grep -q 42 calc.py\n"}
    write(fixture | {"reference.diff": FIX, "case.json": '{"files": ["calc.py"]}'}, Path("suite/fixture"))
    write_cases(CASES, "suite/cases.jsonl")
    run = ("run", "suite", "--model", "old", "--model", "new", "--base-url", url, "--price", "1/2", "--repeats", 1)
    assert_pinned(
        "comparison",
        dry_run=pitbird(*run, "--dry-run", "--json", status=0).json,
        run=pitbird(*run, "--json", status=1).json,
        cases=query("SELECT * EXCLUDE (run_id) FROM cases ORDER BY case_id"),
        trials=query("FROM trials ORDER BY arm, case_id"),
        routes=pitbird("routes", "--json", status=0).json,
        regrade=pitbird("regrade", "--json", status=1).json,
        check=pitbird("check", "--json", status=0).json,
    )


def test_settings_hashes(pitbird, endpoint, query):
    url = endpoint(answer).url
    write({"agent.sh": '#!/bin/sh\necho \'{"type": "result", "result": "0"}\'\n'})
    Path("agent.sh").chmod(stat.S_IRWXU)
    arms = f"""[arms]
        plain = {{ model = "m", base_url = "{url}" }}
        tuned = {{ like = "plain", temperature = 1, max_tokens = 9, effort = "low", extra_body = {{ b = 1, a = 2.0 }} }}
        unset = {{ like = "plain", temperature = "default", retries = 1, timeout = 9 }}
        claude = {{ like = "tuned", agent = "claude", executable = "./agent.sh", max_turns = 3, tools = ["Read"] }}
        own = {{ command = ["echo", "0"], version_command = ["{sys.executable}", "-V"], env = {{ A = "b" }} }}"""
    write({"pitbird.toml": arms})
    pitbird("run", write_cases(CASES[:1]), status=0)
    usual, tuned = '8,0.5,["Read","Edit","Write","Bash"]', f'["{url}",1.0,9,{{"a":2.0,"b":1}},"low"]'
    hashed = {
        "plain": f'[["{url}",0.0,null,{{}},null],{usual},{{}},[]]',
        "tuned": f"[{tuned},{usual},{{}},[]]",
        "unset": f'[["{url}","default",null,{{}},null],{usual},{{}},[]]',
        "claude": f'[{tuned},3,0.5,["Read"],{{}},[]]',
        "own": f'[[null,0.0,null,{{}},null],{usual},{{"A":"b"}},[]]',
    }
    assert {row["arm"]: row["settings_hash"] for row in query("FROM arms")} == {
        arm: hashlib.sha256(text.encode()).hexdigest()[:16] for arm, text in hashed.items()
    }
    assert_pinned("arms", arms=query("SELECT * EXCLUDE (settings_hash) FROM arms ORDER BY position"))


def test_the_json_of_a_shadow_run(pitbird, endpoint, query):
    def script(body):
        order = number(body)
        if (body["model"], order) == ("old", 3):
            return error(400)
        wrong = body["model"] == "new" and order % 5 == 0
        return "No." if order == 4 else completion(calls=[("refund", json.dumps({"order": order + wrong}))])

    asked = {"tools": [TOOL], "seed": 1, "max_tokens": 99}
    write_cases({"messages": [{"role": "user", "content": f"Refund {n}"}], **asked} for n in range(40))
    shadow = ("shadow", "cases.jsonl", "--model", "old", "--model", "new", "--base-url", endpoint(script).url)
    assert_pinned(
        "shadow",
        shadow=pitbird(*shadow, "--client", "blind", "--json", status=1).json,
        versions=query("SELECT case_id, version FROM cases ORDER BY 1 LIMIT 3"),
        grades=query("SELECT arm, outcome, reason, checked, fault, count(*) FROM trials GROUP BY ALL ORDER BY ALL"),
    )


def test_the_json_of_a_drift(pitbird):
    today = datetime.now(UTC).date()
    lines = (
        f"{today - timedelta(25 - night)},m,{1 + (night > 20)}.0,c{case},{trial},{int(night <= 20 or case > 1)},0.01\n"
        for night in range(25)
        for case in range(6)
        for trial in (1, 2, 5)
    )
    write({"results.csv": "".join(lines)})
    assert_pinned(
        "drift",
        imported=pitbird("import", "results.csv", "--suite", "canary", "--json", status=0).json,
        again=pitbird("import", "results.csv", "--suite", "canary", "--json", status=0).json,
        drift=pitbird("drift", "canary", "--json", status=1).json,
        reset=pitbird("drift", "canary", "--reset", "--json", status=0).json,
    )


def test_what_format_1_holds(pitbird, query):
    shutil.copytree(ROOT / "tests/fixtures/format-1", ".pitbird")
    shutil.move(".pitbird/pitbird.toml", ".")
    runs = "run_id, suite, kind, rule, parent, baseline, repeats, budget_usd, charged_usd, notes"
    assert_pinned(
        "format-1",
        runs=query(f"SELECT {runs} FROM runs ORDER BY ALL"),
        **{table: query(f"FROM {table} ORDER BY ALL") for table in ("arms", "cases", "trials", "verdicts", "scores")},
        show=pitbird("show", "--json", status=1).json,
        drift=pitbird("drift", "canary", "--json", status=0).json,
        rollout=pitbird("rollout", "chat", "--json", status=0).json,
        resume=pitbird("resume", "--json", status=1).json,
        hashes=query("SELECT settings_hash, version FROM arms JOIN cases USING (run_id) ORDER BY ALL"),
    )


def test_the_help_pages(pitbird, monkeypatch):
    monkeypatch.setenv("COLUMNS", "110")
    front = pitbird("--help", status=0).out
    pages = {command: pitbird(command, "--help", status=0).out for command in re.findall(r"(?m)^│ ([a-z]+) ", front)}
    assert_pinned("help", **{name: re.sub(r"[\s│╭╮╰╯─]+", " ", page) for name, page in {"": front, **pages}.items()})


def test_the_entry_points_of_the_deployments(pitbird):
    from prefect.flows import load_flow_from_entrypoint

    pitbird("init", status=0)
    assert Path("prefect.yaml").read_bytes() == (ROOT / "prefect.yaml").read_bytes()
    entries = [entry["entrypoint"] for entry in yaml.safe_load(Path("prefect.yaml").read_text())["deployments"]]
    flows = {entry: load_flow_from_entrypoint(entry) for entry in entries}
    assert_pinned("deployments", **{entry: [f.name, f.parameters.model_dump()] for entry, f in flows.items()})
