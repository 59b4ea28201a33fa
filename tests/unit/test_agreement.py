"""What the gate makes of one reply beside the primary's."""

import json

import pytest

from pitbird.tasks_lib.arms.clients import apply_client, guarded
from pitbird.tasks_lib.arms.wire.chat import read_reply, request_case
from pitbird.tasks_lib.grading.agreement import grade_against_primary, grade_standalone
from pitbird.tasks_lib.model import Attempt, Grade
from pitbird.tasks_lib.rules.criteria import kind_of
from tests.endpoint import TOOL, completion

STRICT = {
    "response_format": {
        "type": "json_schema",
        "json_schema": {"strict": True, "schema": {"required": ["a"], "type": "object"}},
    }
}
TOOLS = {
    "tools": [TOOL, {"type": "function", "function": {"name": "other"}}, {"type": "custom", "custom": {"name": "sql"}}]
}
ONE, OTHER = ("refund", '{"order": 1}'), ("other", "{}")
CALL, CUT = completion(calls=[ONE]), completion("Once upon", "length")


def sql(text):
    return completion(tool_calls=[{"type": "custom", "custom": {"name": "sql", "input": text}}])


@pytest.mark.parametrize(
    ("asked", "primary", "candidate", "expected"),
    [
        (STRICT, '{"a": 1, "b": [2]}', '{"b":[2.0],"a":1}', "agree"),
        (STRICT, '{"a": 1}', '{"a": true}', "disagree different_value"),
        (STRICT, '{"a": 1, "id": 1}', '{"a": 1, "id": 2}', "agree"),
        (STRICT, '{"a": 1}', "The answer is 1.", "damaged ignored_format"),
        (STRICT, '{"a": 1}', '```json\n{"a": 1}\n```', "damaged ignored_format"),
        (STRICT, '{"a": 1}', '{"b": 1}', "damaged ignored_format"),
        (STRICT, "No.", "No.", "both_fail both_fail"),
        (STRICT | TOOLS, CALL, CALL, "agree"),
        ({"response_format": {"type": "json_object"}}, "{}", "[]", "damaged ignored_format"),
        ({}, "[1, 2]", "[1,2]", "agree"),
        ({}, '```json\n{"a": 1}\n```', '{"a": 1}', "agree"),
        ({}, '{"a": 1}', '```json\n{"a": 1}\n```', "disagree different_value"),
        ({}, '{"a": 1}', "It is 1.", "disagree different_value"),
        (TOOLS, sql("SELECT 1"), sql("DROP TABLE users"), "disagree different_arguments"),
        (TOOLS, sql("SELECT 1"), sql("SELECT 1\n"), "agree"),
        (TOOLS | {"tool_choice": "required"}, CALL, "I will.", "damaged ignored_tool_choice"),
        (TOOLS | {"tool_choice": "none"}, "I will.", CALL, "damaged ignored_tool_choice"),
        (TOOLS | {"tool_choice": TOOL}, CALL, completion(calls=[OTHER]), "damaged ignored_tool_choice"),
        (
            TOOLS | {"tool_choice": {"allowed_tools": {"mode": "auto", "tools": [TOOL]}}},
            "a",
            sql("b"),
            "damaged ignored_tool_choice",
        ),
        (TOOLS | {"parallel_tool_calls": False}, CALL, completion(calls=[ONE, OTHER]), "damaged ignored_tool_choice"),
        ({}, "Hello", "<think>hm</think>Hello", "damaged leaked_thinking"),
        ({}, "Hello", "hm</think>\nHello", "damaged leaked_thinking"),
        ({}, "Hello", completion("Hello", reasoning_content="hm"), "same_prose same_prose"),
        (
            {"messages": [{"role": "user", "content": "Plan in <thinking>"}]},
            "a",
            "<thinking>hm</thinking>b",
            "prose prose",
        ),
        ({}, "Hello", "I'm sorry, but I can't help with that.", "disagree refused"),
        ({}, "I cannot assist.", "Sorry, I can't help.", "prose prose"),
        ({}, "Hello", completion(refusal="No."), "damaged refused"),
        ({}, "Hello", " ", "damaged empty"),
        ({}, "Hello", "again and " * 200, "damaged looping"),
        ({}, "Hello", CUT, "damaged truncated"),
        ({"max_tokens": 5}, "Hello", CUT, "disagree truncated"),
        ({"max_tokens": 5}, completion("Long ago", "length"), CUT, "prose prose"),
        ({}, None, " ", "incomplete empty"),
        ({}, None, "Hello", "unmatched no_reference"),
    ],
)
def test_agreement(asked, primary, candidate, expected):
    case = request_case({"messages": [{"role": "user", "content": "Go"}]} | asked)
    theirs, ours = (
        said and read_reply(completion(said) if isinstance(said, str) else said, request=json.dumps(asked).encode())
        for said in (primary, candidate)
    )
    attempt = apply_client(guarded, Attempt(ours), case)
    own = grade_standalone(attempt.reply, case) if attempt.reply else Grade("error", attempt.failure.reason)
    grade = grade_against_primary(own, attempt.reply, theirs, case, ["id"])
    assert f"{kind_of(grade.outcome, grade.reason)} {grade.reason}".strip() == expected
