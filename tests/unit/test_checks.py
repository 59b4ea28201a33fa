"""The checks that grade a reply in text or tool calls."""

import json
import time

import pytest

from pitbird.tasks_lib.cases.fields import to_case
from pitbird.tasks_lib.grading.replies import grade
from pitbird.tasks_lib.model import PitbirdError, PromptCase, Reply, ToolCall
from pitbird.tasks_lib.model.settings import SandboxSettings
from tests.endpoint import TOOL


@pytest.mark.parametrize(
    ("checks", "reply", "reason"),
    [
        ({"expected": "a\nb"}, Reply(" a\r\nb\n"), ""),
        ({"expected": "a"}, Reply("A"), "wrong_answer"),
        ({"required": "IS\xa0NULL"}, Reply("x is null"), ""),
        ({"expected": 0}, Reply("0"), ""),
        ({"required": "STRASSE"}, Reply("die Straße"), ""),
        ({"forbidden": ["no"]}, Reply("NO"), "forbidden_phrase"),
        ({"regex": r"\d{3}"}, Reply("is 123."), ""),
        ({"regex": r"\d{3}"}, Reply("12"), "no_match"),
        ({"json_schema": {"required": ["a"]}}, Reply('```json\n{"a": 1}\n```'), ""),
        ({"json_schema": {"required": ["a"]}}, Reply("{}"), "schema"),
        ({"json_schema": {"type": "number"}}, Reply("NaN"), "not_json"),
        ({"tool_call": "refund"}, Reply(tool_calls=(ToolCall("refund", '{"order": 1}'),)), ""),
        ({"tool_call": "refund"}, Reply("I will refund it."), "wrong_tool_call"),
        (
            {"tool_call": {"name": "refund", "arguments": {"order": 2}}},
            Reply(tool_calls=(ToolCall("refund", '{"order": 1}'),)),
            "wrong_tool_call",
        ),
        ({"required": "0"}, Reply(json.dumps([0] * 500)), ""),
    ],
)
def test_each_check(checks, reply, reason):
    found = grade(to_case({"prompt": "p", "tools": [TOOL], **checks}, "here"), reply, SandboxSettings())
    assert (found.outcome, found.reason) == ("soft_fail" if reason else "pass", reason)


@pytest.mark.parametrize(
    "checks", [{"regex": "^(a|aa)+$"}, {"json_schema": {"pattern": "^(a|aa|aaa)+$"}}], ids=["regex", "schema"]
)
def test_a_users_pattern_cannot_hang_a_run(checks):
    text = "a" * 90 + "!"
    case, started = to_case({"prompt": "p", **checks}, "here"), time.process_time()
    found = {
        grade(case, Reply(text if "regex" in checks else json.dumps(text)), SandboxSettings()).reason for _ in range(50)
    }
    assert found == {"pattern_timeout"}
    assert time.process_time() - started < 25  # half of what a full wait for each would take


def test_a_stored_check_that_is_not_known_here_passes_nothing():
    with pytest.raises(PitbirdError, match="no check for `max_words`"):
        grade(PromptCase("c", (), checks={"expected": "a", "max_words": 1}), Reply("a"), SandboxSettings())
