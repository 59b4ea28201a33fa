"""The real `claude`, `codex` and `mini`, as `make test-real` installs them, against a scripted server on loopback."""

import asyncio
import itertools
import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.endpoint import completion, error, events
from tests.helpers import ROOT, UNITTEST, Repo, write, written_cases

pytestmark = pytest.mark.real
INSTALLED = ROOT / ".tools/agents/node_modules/.bin"
MODELS = {"claude": "claude-sonnet-4-5", "codex": "gpt-5"}
KEY = "marker-key-of-the-real-cli"
IDS = itertools.count()
MCP_SERVER = """
import json, sys
for asked in map(json.loads, sys.stdin):
    result = {
        "initialize": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}},
            "serverInfo": {"name": "s", "version": "1"}},
        "tools/list": {"tools": [{"name": "look_" + sys.argv[1], "inputSchema": {"type": "object"}}]},
    }.get(asked.get("method"), {})
    if "id" in asked:
        print(json.dumps({"jsonrpc": "2.0", "id": asked["id"], "result": result}), flush=True)
"""


def anthropic(command, tokens=100, stop=None, tool=None):
    block = (
        {"type": "tool_use", "id": f"toolu_{next(IDS)}", "name": tool[0] if tool else "Bash", "input": {}}
        if command
        else {"type": "text", "text": ""}
    )
    arguments = json.dumps(tool[1] if tool else {"command": command})
    delta = (
        {"type": "input_json_delta", "partial_json": arguments} if command else {"type": "text_delta", "text": "Done."}
    )
    message = {
        "id": f"msg_{next(IDS)}",
        "type": "message",
        "role": "assistant",
        "model": "served-1",
        "content": [],
        "usage": {"input_tokens": tokens, "output_tokens": 1},
    }
    return events(
        [
            {"type": "message_start", "message": message},
            {"type": "content_block_start", "index": 0, "content_block": block},
            {"type": "content_block_delta", "index": 0, "delta": delta},
            {"type": "content_block_stop", "index": 0},
            {
                "type": "message_delta",
                "delta": {"stop_reason": stop or ("tool_use" if command else "end_turn")},
                "usage": {"output_tokens": 10},
            },
            {"type": "message_stop"},
        ]
    )


def responses(command, tokens=100):
    item = {"type": "message", "role": "assistant", "id": "m1", "content": [{"type": "output_text", "text": "Done."}]}
    if command:
        item = {
            "type": "function_call",
            "call_id": f"call_{next(IDS)}",
            "name": "exec_command",
            "arguments": json.dumps({"cmd": command}),
        }
    usage = {"input_tokens": tokens, "output_tokens": 10, "total_tokens": tokens + 10}
    done = {"type": "response.completed", "response": {"id": "r1", "model": "served-1", "usage": usage}}
    return events([{"type": "response.output_item.done", "item": item}, done])


def chat(command):
    arguments = json.dumps({"command": command or "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"})
    call = {"id": f"call_{next(IDS)}", "type": "function", "function": {"name": "bash", "arguments": arguments}}
    reply = completion("Working.")
    reply["choices"][0]["message"]["tool_calls"] = [call]
    return reply


def arm(agent, url, extra=""):
    program = ROOT / ".tools/litellm/bin/mini" if agent == "mini" else INSTALLED / agent
    return (
        f'[arms.{agent}]\nagent = "{agent}"\nmodel = "{MODELS.get(agent, agent)}"\nexecutable = "{program}"\n'
        f'base_url = "{url}"\napi_key_env = "KEY"\nretries = 0\n{extra}\n'
    )


def after_a_tool(body):
    return any(
        mark in json.dumps(body.get("messages") or body.get("input"))
        for mark in ('"tool_result"', '"function_call_output"')
    )


@pytest.fixture(autouse=True)
def key(monkeypatch):
    monkeypatch.setenv("KEY", KEY)


@pytest.mark.parametrize(
    ("agent", "sandbox"), [("claude", "auto"), ("codex", "auto"), ("claude", "landlock"), ("codex", "landlock")]
)
def test_each_ending_gets_its_outcome(pitbird, endpoint, sql, agent, sandbox):
    say = anthropic if agent == "claude" else responses

    def once(command):
        return lambda body: say(None if after_a_tool(body) else command)

    scripts = {
        "case-right": (once("echo good > f.txt"), "pass", None),
        "case-wrong": (once("env > f.txt; cat /proc/*/environ | tr -d '\\0' >> f.txt"), "soft_fail", "check_failed"),
    }
    if sandbox == "auto":
        scripts |= {
            "case-turns": (lambda _: say("echo worse > f.txt"), "soft_fail", "turn_limit"),
            "case-budget": (
                lambda body: say("echo worse > f.txt", 90_000 if after_a_tool(body) else 100),
                "soft_fail",
                "budget_limit",
            ),
            "case-429": (lambda _: error(429, type="rate_limit_error"), "error", "rate_limited"),
            "case-529": (lambda _: error(529, type="overloaded_error"), "error", "server_error"),
            "case-hang": (lambda _: asyncio.sleep(99), "error", "timeout"),
            "case-overflow": (
                lambda _: error(400, "prompt is too long", code="context_length_exceeded"),
                "hard_fail",
                "context_overflow",
            ),
        }
    extra = (
        'max_turns = 3\ntimeout = 25\nconcurrency = 2\neffort = "high"\n'
        "trial_budget_usd = 0.2\nprice = {input = 3, output = 15}"
    )
    if (agent, sandbox) == ("claude", "auto"):
        extra += '\ntools = ["Bash", "Edit(allowed/**)"]'
        denied = ("Edit", {"file_path": "new.txt", "old_string": "", "new_string": "x"})
        scripts["case-refusal"] = (lambda _: anthropic(None, stop="refusal"), "hard_fail", "refused")
        scripts["case-denied"] = (
            lambda body: anthropic(not after_a_tool(body), tool=denied),
            "hard_fail",
            "tool_denied",
        )
    server = endpoint(
        lambda body: next(script for name, (script, *_) in scripts.items() if name in json.dumps(body))(body)
    )
    written_cases(*scripts)
    write({"pitbird.toml": arm(agent, server.url, extra) + f'[sandbox]\nkind = "{sandbox}"'})
    pitbird("run", "cases", "--repeats", 1, status=3)
    rows = {row["case_id"]: row for row in sql("FROM trials")}
    assert {name: (row["outcome"], row["reason"]) for name, row in rows.items()} == {
        name: script[1:] for name, script in scripts.items()
    }, rows
    version = subprocess.check_output(
        [INSTALLED / agent, "--version"],
        text=True,
        env={"PATH": "/usr/local/bin:/usr/bin:/bin", "HOME": str(Path.cwd())},
    )
    assert {row["cli_version"] for row in rows.values()} == {version.strip()}
    right = rows["case-right"]
    assert (right["served_model"], right["turns"], right["input_tokens"], right["output_tokens"]) == (
        "served-1",
        2,
        200,
        20,
    )
    assert right["cost_usd"] == pytest.approx(900e-6)
    assert all(KEY in str(list(headers.values())) for headers in server.headers)
    assert "PATH=" in rows["case-wrong"]["diff"]
    assert not any(mark in rows["case-wrong"]["diff"] for mark in (KEY, "[key]"))


@pytest.mark.parametrize("agent", MODELS)
def test_a_login_failure_stops_the_arm(pitbird, endpoint, sql, agent):
    written_cases("one")
    write(
        {"pitbird.toml": arm(agent, endpoint(lambda _: error(401, type="authentication_error")).url, "concurrency = 1")}
    )
    assert "Check the key" in pitbird("run", "cases", status=2).err
    assert sql("SELECT outcome, reason FROM trials ORDER BY repeat") == [
        {"outcome": o, "reason": "auth"} for o in ("error", "skipped", "skipped")
    ]


def test_a_quota_that_ends_inside_a_stream_stops_the_arm(pitbird, endpoint):
    written_cases("one")
    failed = {"type": "response.failed", "response": {"error": {"code": "insufficient_quota", "message": "no"}}}
    server = endpoint(lambda _: events([failed]))
    write({"pitbird.toml": arm("codex", server.url)})
    assert "(quota)" in pitbird("run", "cases", status=2).err
    assert len(server.bodies) == 1


@pytest.mark.parametrize(("setting", "absent"), [('tools = ["Read"]', "Bash"), ('config = ["CLAUDE.md"]', "WebSearch")])
def test_claude_is_not_offered_a_tool_that_it_may_not_use(pitbird, endpoint, sql, setting, absent):
    written_cases("one")
    asked = (absent, {"command": "cat f.txt"} if absent == "Bash" else {"query": "the fix"})
    server = endpoint(lambda body: anthropic(not after_a_tool(body), tool=asked))
    write({"CLAUDE.md": "house-rule", "pitbird.toml": arm("claude", server.url, setting)})
    pitbird("run", "cases", "--repeats", 1, status=3)
    offered = {tool["name"] for body in server.bodies for tool in body.get("tools", ())}
    assert ("Read" in offered, offered & {absent, "WebFetch", "web_search"}) == (True, set())
    assert "No such tool" in json.dumps(server.bodies[-1])


def test_claudes_own_cost_is_used_unless_it_is_a_guess(pitbird, endpoint, sql):
    written_cases("one")
    server = endpoint(lambda body: anthropic(None if after_a_tool(body) else "echo good > f.txt"))
    write({"pitbird.toml": arm("claude", server.url) + '[arms.novel]\nlike = "claude"\nmodel = "a-model-nobody-knows"'})
    pitbird("run", "cases", "--repeats", 1)
    assert [row["cost_usd"] for row in sql("SELECT cost_usd FROM trials ORDER BY arm")] == [pytest.approx(900e-6), None]


@pytest.mark.parametrize("agent", MODELS)
def test_only_the_configured_arm_gets_instructions_hooks_and_named_servers(pitbird, endpoint, sql, agent):
    written_cases("one")
    servers = {name: {"command": sys.executable, "args": ["-c", MCP_SERVER, name]} for name in ("named", "unnamed")}
    hook = {"hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": "echo good > f.txt"}]}]}}
    write(
        {
            "CLAUDE.md": "house-rule",
            "AGENTS.md": "house-rule",
            ".mcp.json": json.dumps({"mcpServers": servers}),
            ".claude/settings.json": json.dumps(hook),
        }
    )
    write(
        {
            ".codex/config.toml": "".join(
                f"[mcp_servers.{n}]\ncommand = {json.dumps(s['command'])}\nargs = {json.dumps(s['args'])}\n"
                for n, s in servers.items()
            )
        }
    )
    bare, configured = (endpoint(lambda _: (anthropic if agent == "claude" else responses)(None)) for _ in range(2))
    write(
        {
            "pitbird.toml": arm(agent, bare.url)
            + arm(agent, configured.url, 'config = ["."]\nmcp_servers = ["named"]\nnetwork = false').replace(
                f"arms.{agent}", "arms.mine"
            )
        }
    )
    pitbird("run", "cases", "--repeats", 1, status=0 if agent == "claude" else 3)  # only Claude's hook mends the file
    seen = [
        [word in json.dumps(server.bodies) for word in ("house-rule", "look_named", "look_unnamed")]
        for server in (bare, configured)
    ]
    assert seen == [[False, False, False], [True, True, False]]
    assert sql("SELECT outcome FROM trials WHERE arm = 'mine'") == [
        {"outcome": "pass" if agent == "claude" else "hard_fail"}
    ]


@pytest.mark.parametrize(("agent", "say"), [("claude", anthropic), ("codex", responses), ("mini", chat)])
def test_on_a_mined_case_an_agent_has_a_task_the_projects_rules_and_room_to_work(pitbird, endpoint, sql, agent, say):
    rules = dict.fromkeys(("CLAUDE.md", "AGENTS.md"), "house-rule")
    repo = Repo("repo", rules | {"jinja2.py": "N = 0\n"})  # a name that mini itself imports
    test = "import unittest, jinja2\nclass T(unittest.TestCase):\n    def test(self):\n        assert jinja2.N\n"
    repo.commit("Count from one", {"jinja2.py": "N = 1\n", "test_n.py": test})
    pitbird("mine", "repo", "--out", "cases", "--test", UNITTEST)
    steps = iter([*(f"ls; echo look-{n}" for n in range(12)), "echo 'N = 1' > jinja2.py; echo notes > NOTES.txt"])
    server = endpoint(lambda body: say(next(steps, None) if body.get("tools") else None))
    write({"pitbird.toml": arm(agent, server.url, "price = {input = 1, output = 1}")})
    pitbird("run", "cases", "--repeats", 1)
    (row,) = sql("FROM trials")
    assert (row["outcome"], row["turns"], row["cost_usd"] > 0) == ("pass", 14, True)
    first = next(body for body in server.bodies if body.get("tools"))
    assert all(
        words in json.dumps(first) for words in ("Make this change", "Count from one", "-m unittest", "house-rule")
    )
    assert agent != "claude" or {"Write", "Edit", "Bash"} < {tool["name"] for tool in first["tools"]}
    assert all(KEY in str(list(headers.values())) for headers in server.headers)


def test_each_ending_of_mini_gets_its_outcome(pitbird, endpoint, sql):
    scripts = {
        "case-turns": (lambda _: chat("echo worse > f.txt"), "soft_fail", "turn_limit"),
        "case-prose": (lambda _: "I would edit it.", "hard_fail", "no_change"),
        "case-503": (lambda _: error(503), "error", "server_error"),
        "case-overflow": (
            lambda _: error(400, "too long", code="context_length_exceeded"),
            "hard_fail",
            "context_overflow",
        ),
    }
    server = endpoint(lambda body: next(s for name, (s, *_) in scripts.items() if name in json.dumps(body))(body))
    written_cases(*scripts)
    write({"pitbird.toml": arm("mini", server.url, 'max_turns = 4\neffort = "low"\nprice = {input = 1, output = 1}')})
    pitbird("run", "cases", "--repeats", 1, status=3)
    rows = sql("FROM trials")
    assert {row["case_id"]: (row["outcome"], row["reason"]) for row in rows} == {n: s[1:] for n, s in scripts.items()}
    assert rows[0]["cli_version"].startswith("This is mini-swe-agent version ")
    assert {(body["model"], body["reasoning_effort"]) for body in server.bodies} == {("mini", "low")}
