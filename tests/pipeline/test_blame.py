"""A trial is the model's failure only when the model caused it."""

from pathlib import Path

import pytest

from pitbird.tasks_lib.runs import engine
from tests.endpoint import TOOL, completion, error, number, prompt, refund
from tests.engine import PASS, tried
from tests.helpers import numbered_cases, write, write_cases


def test_replies_that_only_look_cut_short(endpoint):
    optional = {"type": "function", "function": {"name": "list", "parameters": {"properties": {"page": {}}}}}
    apart = {"prompt_tokens": 9, "completion_tokens": 12, "completion_tokens_details": {"reasoning_tokens": 5000}}
    call, one = [("refund", '{"order": 1}')], completion("B", "length", (9, 1))
    rows = {
        "reasoning apart": ({"tools": [TOOL], "tool_call": "refund"}, completion(calls=call, usage=apart), "pass"),
        "a call that fits exactly": (
            {"tools": [TOOL], "tool_call": "refund", "max_tokens": 5},
            completion(calls=call),
            "pass",
        ),
        "one token": ({"expected": "B", "max_tokens": 1}, one, "pass"),
        "one token, by phrase": ({"required": "b", "max_tokens": 1}, one, "pass"),
        "one token, by pattern": ({"regex": "^[AB]$", "max_tokens": 1}, one, "pass"),
        "a story": ({"required": "bird", "max_tokens": 5}, completion("A bird once", "length"), "hard_fail"),
        "only forbidden": ({"forbidden": "x", "max_tokens": 1}, one, "hard_fail"),
        "no arguments": (
            {"tools": [optional], "tool_call": {"name": "list", "arguments": {}}},
            completion(calls=[("list", "")]),
            "pass",
        ),
        "half a surrogate": (
            {"json_schema": {"additionalProperties": {"type": "integer"}}},
            '{"\\ud83d":"x"}',
            "soft_fail",
        ),
        "a call that Groq cannot read": ({"expected": "x"}, error(400, code="tool_use_failed"), "hard_fail"),
    }
    server = endpoint(lambda body: rows[prompt(body)][1])
    run = tried(write_cases({"id": name, "prompt": name} | row[0] for name, row in rows.items()), server.url)
    assert {row.case_id: row.outcome for row in run.rows} == {name: row[2] for name, row in rows.items()}


@pytest.mark.parametrize(
    ("text", "counted", "fingerprint", "cut"),
    [
        ("Some plain words of a report. " * 1400, 4096, None, True),
        ("x" * 40_000, 4096, None, True),
        ("Some plain words of a report. " * 700, 2050, "fp_ollama", True),
        ("Some plain words of a report. " * 1400, 310, "fp_ollama", True),
        ("这是一份很长的报告。" * 2000, 4095, None, True),
        ("Some plain words of a report. " * 600, 4096, "fp_ollama", True),
        ("Some plain words of a report. " * 585, 4096, None, False),
        ("Some plain words of a report. " * 585, 4100, "fp_ollama", False),
        ("x = 1\n" + " " * 40_000, 1024, None, False),
    ],
    ids=lambda value: str(value)[:9],
)
def test_a_prompt_that_the_server_cut_is_an_error_which_a_resume_mends(endpoint, text, counted, fingerprint, cut):
    server = endpoint(lambda _: completion("no", usage=(counted, 1)) | {"system_fingerprint": fingerprint})
    run = tried(write_cases([{"prompt": text, "required": "yes"}]), server.url)
    assert run.outcomes == {("error", "prompt_cut") if cut else ("soft_fail", "missing_phrase")}
    if cut:
        assert "OLLAMA_CONTEXT_LENGTH" in run.rows[0].detail
        server.script = lambda _: completion("yes", usage=(20_001, 1))
        assert run.resume().outcomes == PASS


def test_one_count_for_prompts_of_different_sizes_is_a_cut(endpoint):
    cases = write_cases({"prompt": "Several lengthy words. " * (800 + 99 * (n % 2)) + str(n)} for n in range(12))
    rows = tried(cases, endpoint(lambda _: completion("no", usage=(4096, 1))).url, concurrency=1).rows
    assert [row.reason for row in rows[4:]] == ["prompt_cut"] * 8


def test_a_failure_that_the_primary_shares_is_not_the_candidates(endpoint):
    faults = [completion(calls=[("refund", '{"ord')], finish="length"), completion(calls=[("refund", "{}")])]
    faults.append(completion(None, "content_filter"))
    server = endpoint(
        lambda body: faults[number(body) % 3] if number(body) < 3 or body["model"] == "bad" else refund(body)
    )
    write({"pitbird.toml": "[faults]\ntruncation = 0\nburst = 0"})
    traffic = write_cases({"prompt": f"Refund {n}", "tools": [TOOL]} for n in range(6))
    rows = tried(traffic, server.url, ["old", "twin", "bad"], client="guarded", primary_once=True).rows
    assert sorted(row.outcome for row in rows if row.arm == "twin") == ["pass"] * 3 + ["unchecked"] * 3
    assert sorted(row.outcome for row in rows if row.arm == "bad") == ["hard_fail"] * 3 + ["unchecked"] * 3


def diff(before, after):
    removed, added = ([f"{sign}{line}\n" for line in text.splitlines()] for sign, text in (("-", before), ("+", after)))
    return f"--- a/f.sh\n+++ b/f.sh\n@@ -1,{len(removed)} +1,{len(added)} @@\n{''.join(removed + added)}"


def test_a_broken_machine_is_an_error_and_a_script_may_end_in_exit_0(endpoint):
    runs, loads = 'test "$(sh f.sh)" = good', '. ./f.sh\ntest "$X" = good'
    rows = {  # the check, the reply, the reference, and the right grade
        "a": ("absent-tool f.sh", "echo good", None, ("error", "broken_check")),
        "b": ("if ! absent-tool; then exit 1; fi", "echo good", "echo good", ("error", "broken_check")),
        "c": ("#!/usr/bin/env absent-shell\ntrue", "echo good", None, ("error", "broken_check")),
        "d": (runs, "ehco good", None, ("soft_fail", "check_failed")),
        "e": (f"test -e /absent/service && {runs}", "echo good", "echo good", ("error", "broken_case")),
        "f": (runs, "echo worse", "echo good", ("soft_fail", "check_failed")),
        "g": (runs, "echo good\nexit 0", None, ("pass", None)),
        "h": ("sh f.sh", "true\nexit 0", None, ("pass", None)),
        "i": (loads, "X=worse\nexit 0", None, ("hard_fail", "tampered")),
        "k": ("if true; then", "echo good", None, ("error", "broken_check")),
        "l": ("python3 -c 'import absent_module'", "echo good", None, ("error", "broken_check")),
        "m": ("python3 -c 'import greet'", "echo good", None, ("soft_fail", "check_failed")),
        "n": ("python3 -c 'import subprocess as s; s.run(\"absent\")'", "echo good", None, ("error", "broken_check")),
        "j": (". ./f.sh\ngreet", "hello() { :; }", None, ("soft_fail", "check_failed")),
    }
    for name, (check, _, reference, _) in rows.items():
        files = {"prompt.txt": f"Case-{name}: define greet.", "fixture/f.sh": "false\n", "check.sh": check}
        write(files | ({"reference.diff": diff("false", reference)} if reference else {}), Path("cases", name))
    server = endpoint(lambda body: diff("false", rows[prompt(body).split("Case-")[1][0]][1]))
    with pytest.MonkeyPatch.context() as patched:  # the machine breaks after the run has begun
        patched.setattr("pitbird.tasks_lib.cases.preflight.prove_gradable", lambda *_: None)
        run = tried("cases", server.url, repeats=1)
    assert run.by_case == {name: row[3] for name, row in rows.items()}
    assert "absent-tool is not found" in next(row.detail for row in run.rows if row.case_id == "a")


def test_a_crash_in_a_grader_is_that_trials_error_and_a_resume_grades_the_saved_reply(endpoint, monkeypatch):
    server, real = endpoint(), engine.grade
    with monkeypatch.context() as patched:
        patched.setattr(engine, "grade", lambda case, *more: 1 / 0 if case.id == "c1" else real(case, *more))
        run = tried(numbered_cases(3), server.url)
    assert run.outcomes == {("pass", None), ("error", "grader_crashed")}
    assert (run.resume().outcomes, len(server.bodies)) == (PASS, 3)
