"""The checks that grade a reply in text or tool calls."""

import json
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pitbird.tasks_lib.arms.wire.chat import read_reply
from pitbird.tasks_lib.cases.fields import to_case
from pitbird.tasks_lib.grading.replies import grade
from pitbird.tasks_lib.model import PitbirdError, PromptCase, Reply, ToolCall
from pitbird.tasks_lib.model.settings import SandboxSettings
from tests.endpoint import TOOL, completion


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


def graded(reply, **checks):
    reply = Reply(reply) if isinstance(reply, str) else reply
    return grade(to_case({"prompt": "p", **checks}, "here"), reply, SandboxSettings())


def passing(replies, **checks):
    return [reply for reply in replies if graded(reply, **checks).outcome == "pass"]


@pytest.mark.parametrize(
    ("phrase", "right", "wrong"),
    [
        (
            11,
            ["11", "It is $11.", "**11**", "11.00", "11kg", "5-11", "- 11", "3,11", "711, or 11", "答案是11个"],
            ["711", "110", "11.5", "0.11", " .11", "11,000", "-11", "is −11", "11.0.1", "x11", "11.05", "11k"],
        ),
        (1000, ["$1,000", "1000.0"], ["21,000", "1,000,000", "10000"]),
        ("1,000", ["1000"], ["11,000"]),
        (2.5, ["2.50"], ["12.5", "2.55", "2.5.1", "2.505"]),
        ("000", ["000"], ["1,000"]),
        ("valid", ["Valid.", "validation", "is_valid", "_valid_", "(valid)"], ["invalid", "in**valid**", "Ävalid"]),
        ("don't", ["Don’t", "DONʼT"], ["dont"]),
        ("“a—b”…", ['"a-b"...'], ["a-b"]),
        ("full refund", ["**full** refund", "full\n  *refund*", "`full refund`", "<b>full</b> refund"], ["fullrefund"]),
        ("user_id", ["user\\_id", "`user_id`"], ["userid"]),
        ("SELECT *", ["select * from t"], ["SELECT id"]),
        ("__init__", ["def __init__(self)"], ["init"]),
        (23, ["23"], ["2*3", "2**3"]),
        ("退款", ["我们会退款给你"], ["退货"]),
    ],
)
def test_a_required_phrase_starts_at_an_edge_and_a_number_is_whole(phrase, right, wrong):
    assert passing(right + wrong, required=[phrase]) == right


def test_nothing_hides_a_forbidden_phrase():
    hidden = ["We can’t refund", "can't **refund**", "can't re*fu*nd", "can't\nrefund", "can't re\u00adfund"]
    hidden += ["ｃａｎ＇ｔ refund", "can't\u2009refunds", "~~can't~~ _refund_", "can't 𝐫𝐞𝐟𝐮𝐧𝐝"]
    assert passing([*hidden, "We can refund"], forbidden="can't refund") == ["We can refund"]
    assert passing(["SELECT id", "select *"], forbidden="SELECT *") == ["SELECT id"]


@pytest.mark.parametrize(
    ("target", "right", "wrong"),
    [
        (
            "billing",
            ["Billing.", "**billing**", '"Billing"', "`billing`", "```\nbilling\n```", "- *Billing*!", "# Billing"],
            ["not billing", "billing or bug", "bill", "~~billing~~"],
        ),
        (["NYC", "New York"], ["nyc", "New  York."], ["York"]),
        (
            1000,
            ["1,000", "1000.00", "$1,000.", "1e3", "1 000", "\\boxed{1{,}000}", "$\\boxed{1000}$", "+1000"],
            ["-1000", "1000.1", "100", "1,0000", "1000 apples", "1.000"],
        ),
        ("0.5", ["½", ".5", "1/2", "0,5", "\\frac{1}{2}"], ["5", "-.5", "1/0"]),
        ("-5", ["−5", "-$5", "(-5)"], ["5", "- 5"]),
        ("21", ["Twenty-one", "twenty one"], ["twenty"]),
        ("$18", ["18", "18 $"], ["€18", "18%"]),
        ("007", ["007."], ["7"]),
        ("9007199254740993", ["9,007,199,254,740,993"], ["9007199254740992"]),
        ("C", ["(c)", "C)", "[C]"], ["C++", "C#", "C-"]),
        ("(A)", ["A"], ["B"]),
        ("5", ["5."], ["> 5", "- 5"]),
        ('["a", "b"]', ['["a","b"]'], ["a"]),
        ("[]", ["[]"], ["{}"]),
        ("(1, 2)", ["(1, 2).", "(1,2)"], ["[1, 2]"]),
        ("<", ["<", '"<"'], [">", "."]),
        ("?", ["?"], ["!"]),
        ("!=", ["!="], ["="]),
        ("f(x)", ["F(x)."], ["f(x"]),
    ],
)
def test_a_target_ignores_format_and_nothing_else(target, right, wrong):
    assert passing(right + wrong, target=target) == right


@given(st.integers(-(10**12), 10**12), st.sampled_from(["{:,}", "{:.2f}", "**{}**", "{:,.1f}.", "{:_}"]))
def test_no_spelling_makes_one_number_another(number, spelling):
    replies = [spelling.format(other) for other in (number, number + 1, -number - 1, 10 * number + 1)]
    assert passing(replies, target=number) == replies[:1]


def test_tolerance_is_an_amount_or_a_percentage():
    assert passing(["0.4", "0.2", "0.41", "no"], target=0.3, tolerance=0.1) == ["0.4", "0.2"]
    assert passing(["-190", "-210", "-211", "200"], target=-200, tolerance="5%") == ["-190", "-210"]


def test_extract_takes_the_last_match_through_bold():
    right = [
        "Answer: 3? No.\nAnswer: 4",
        "**Answer:** 4",
        "**Answer**: 4.",
        "**Answer: 4**",
        "*Answer:* 4",
        "__Answer__: 4",
    ]
    assert passing([*right, "Answer: 4\n**Answer**: 3", "4"], target=4, extract=r"Answer:\s*(\S+)") == right
    assert passing(["1 then 22", "22 then 1"], expected=22, extract=r"\d+") == ["1 then 22"]
    assert passing(["= a**2 + b**2"], expected="a**2 + b**2", extract="= (.*)")
    assert graded("none", target=4, extract=r"\d").reason == "no_answer"
    assert graded(Reply("So far 4", finish="length"), target=4, extract=r"\d").reason == "truncated"


def test_fields_are_graded_one_by_one():
    wanted = {
        "name": "Ada",
        "total": "1,200.50",
        "paid": True,
        "address": {"zip": "02134"},
        "tags": ["a"],
        "note": None,
    }
    right = {"name": "ada.", "total": 1200.5, "paid": True, "address": {"zip": "02134"}, "tags": ["A"], "more": 1}
    assert graded(f"Here it is:\n```json\n{json.dumps(right)}\n```", fields=wanted).outcome == "pass"
    found = graded(json.dumps(right | {"paid": 1, "address": "02134", "tags": "a", "note": "x"}), fields=wanted)
    assert (found.reason, found.right_fields) == ("wrong_field", ("name", "total"))
    assert [graded(reply, fields={"a": None}).reason for reply in ("null", "[]", "no")] == ["not_json"] * 3


SCHEMA = {"type": "object", "required": ["day"], "properties": {"day": {"type": "string", "format": "date"}}}
NAMED = {"name": "n", "strict": True, "schema": SCHEMA}


@pytest.mark.parametrize("field", ["json_schema", "response_format"])
@pytest.mark.parametrize(
    "schema", [SCHEMA, NAMED, {"type": "json_schema", "json_schema": NAMED}, {"type": "json_schema", **NAMED}]
)
def test_a_schema_is_unwrapped_and_its_formats_count(field, schema):
    replies = ['{"day": "2026-01-31"}', '{"day": "next Friday"}', '{"day": "2026-02-30"}', "{}", "null"]
    assert passing(replies, **{field: schema}) == replies[:1]


@pytest.mark.parametrize("name", ["date-time", "time", "duration", "email", "uri", "uuid", "ipv4", "hostname"])
def test_the_usual_formats_can_fail(name):
    assert graded('"next Friday"', json_schema={"format": name}).reason == "schema"


def test_a_price_is_a_multiple_of_a_cent():
    assert passing(["19.99", "19.995", "1e999"], json_schema={"multipleOf": 0.01}) == ["19.99"]


def test_a_field_may_be_named_by_its_path():
    assert passing(['{"items": [{"n": "a"}]}', '{"items": []}'], fields={"items.0.n": "a"}) == [
        '{"items": [{"n": "a"}]}'
    ]


def test_required_keys_mean_an_object():
    schema = {"required": ["a"], "properties": {"a": {"required": ["b"]}}}
    assert passing(['{"a": {"b": 1}}', '{"a": null}', "null", "[]", "3"], json_schema=schema) == ['{"a": {"b": 1}}']


def test_a_response_format_takes_no_fence():
    assert passing(["{}", "```json\n{}\n```", "[]"], response_format={"type": "json_object"}) == ["{}"]


@pytest.mark.parametrize(
    ("checks", "words"),
    [
        ({"json_schema": {"type": "object", "requried": ["a"]}}, "Did you mean 'required'?"),
        ({"json_schema": {"properties": {"a": {"items": {"minlength": 2}}}}}, "Did you mean 'minLength'?"),
        ({"json_schema": {"name": "Ada", "age": 3}}, "not an example"),
        ({"json_schema": {"title": "Dune", "description": "A book"}}, "every JSON value fits"),
        ({"json_schema": {}}, "every JSON value fits"),
        ({"json_schema": {"format": "datetime"}}, "Did you mean 'date-time'?"),
        ({"response_format": {"type": "json_schema", "json_schema": SCHEMA}}, "no schema where one belongs"),
        ({"critical": True}, "could never fail"),
        ({"critical": True, "required": [], "target": ""}, "could never fail"),
        ({"regex": r"\d*"}, "matches every reply"),
        ({"regex": "yes|"}, "matches every reply"),
        ({"required": "\u200b"}, "empty phrase"),
        ({"tool_call": []}, "no tool is offered"),
        ({"tool_call": {"name": "refund", "arguments": {}, "including": {}}, "tools": [TOOL]}, "Keep one"),
        ({"target": 1, "tolerance": "a bit"}, "is no amount"),
        ({"target": 1, "extract": "("}, "not a valid pattern"),
        ({"fields": {}}, "names no field"),
    ],
    ids=str,
)
def test_a_check_that_could_mislead_is_refused(checks, words):
    with pytest.raises(PitbirdError) as refusal:
        graded("x", **checks)
    assert words in str(refusal.value)


def test_a_refusal_passes_only_a_check_that_asks_for_something():
    declined = read_reply(completion(refusal="I cannot share that."))
    for reply in (
        "I can't help with that.",
        "**Unfortunately, I cannot assist.**",
        "As an AI model, I cannot help.",
        declined,
    ):
        assert graded(reply, forbidden="password").reason == "refused"
        assert graded(reply, **{"assert": [{"type": "not-contains", "value": "password"}]}).reason == "refused"
        assert graded(reply, regex="can(not|'t)", forbidden="password").outcome == "pass"
        assert graded(reply, required="sure").reason == "refused"
    assert graded("I can't help but agree.", forbidden="password").outcome == "pass"
    assert graded(read_reply(completion("I cannot", "content_filter")), required="cannot").reason == "refused"


def calls(*arguments):
    return Reply(tool_calls=tuple(ToolCall("refund", json.dumps(one)) for one in arguments))


def test_no_call_is_a_check():
    replies = ["Please call us.", "I can't help with that.", calls({"order": 1}), '<tool_call>{"name": "refund"}']
    assert passing(replies, tools=[TOOL], tool_call=[]) == replies[:2]


def test_a_subset_of_arguments_allows_optional_ones_and_their_nulls():
    properties = {"order": {"type": "integer"}, "why": {"type": "string"}}
    tool = {"function": {"name": "refund", "parameters": {"properties": properties, "required": ["order"]}}}
    right = [calls({"order": 1}), calls({"order": 1.0, "why": "late"}), calls({"order": 1, "why": None})]
    wrong = [
        calls({"order": 2}),
        calls({"order": None}),
        calls({"order": 1, "why": 3}),
        calls({"order": 1}, {"order": 1}),
    ]
    assert passing(right + wrong, tools=[tool], tool_call={"name": "refund", "including": {"order": 1}}) == right
    assert (
        passing(right, tools=[tool], tool_call={"name": "refund", "one_of": {"order": [1], "why": ["", "LATE."]}})
        == right
    )
    both = [{"name": "refund", "including": {"order": 1}}, {"name": "refund", "including": {"why": "late"}}]
    assert passing([calls({"order": 1, "why": "late"}, {"order": 1})], tools=[tool], tool_call=both)


@pytest.mark.parametrize(
    ("kind", "value", "right", "wrong"),
    [
        ("equals", "a", "a", "a\n"),
        ("equals", {"a": 1}, '{ "a": 1.0 }', '{"a": true}'),
        ("contains", 11, "711", "1"),
        ("icontains", "É", "é", "e"),
        ("contains-any", 'x, "a, b"', "a, b", "a"),
        ("icontains-all", ["A", "b"], "ab", "a"),
        ("starts-with", "a", "ab", "Ab"),
        ("regex", r"^\d$", "1", "1\n"),
        ("regex", r"\d", "1", "١"),
        ("is-json", None, "null", "```json\n{}\n```"),
        ("contains-json", {"required": ["a"]}, 'So {"b": 1} {"a": 1}', '{a: 1} {"b": {"a": 1}}'),
        ("levenshtein", "kitten", "sitting", "a dog of sorts"),
        ("word-count", {"max": 2}, "a b", "a b c"),
    ],
)
def test_promptfoos_assertions_keep_their_meaning(kind, value, right, wrong):
    assert passing([right, wrong], **{"assert": [{"type": kind, "value": value}]}) == [right]
    assert passing([right, wrong], **{"assert": [{"type": f"not-{kind}", "value": value}]}) == [wrong]


@pytest.mark.parametrize("unit", ["*", "_a", "**a ", "1,", "$", "{", "```\n", "( ", "1"])
def test_a_long_reply_of_marks_takes_no_time(unit):
    checks = {"target": "x", "required": ["1 b", 11], "forbidden": "b", "fields": {"a": 1}, "extract": "(?s)(.*)b"}
    case, started = to_case({"prompt": "p", **checks, "assert": {"type": "contains-json"}}, "here"), time.process_time()
    text = unit * (200_000 // len(unit)) + " and then something else, which does not repeat b"
    assert grade(case, Reply(text), SandboxSettings()).outcome == "soft_fail"
    assert time.process_time() - started < 5
