"""Files in the shapes of other tools' data sets, with no `case` table."""

import json
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from pitbird.tasks_lib.cases.suite import SuiteReader
from pitbird.tasks_lib.cases.tables import CaseTables
from pitbird.tasks_lib.config.reading import Config
from pitbird.tasks_lib.grading.replies import grade
from pitbird.tasks_lib.model import PitbirdError, Reply, ToolCall
from pitbird.tasks_lib.model.settings import SandboxSettings
from tests.helpers import write, write_cases

CHAT = [{"role": "system", "content": "Add."}, {"role": "user", "content": "2+2"}]
CONFIG = """
prompts: [file://prompts/ask.txt]
providers: [some:model]
assertionTemplates:
  short: {type: word-count, value: {max: 3}}
defaultTest:
  vars: {tone: plainly}
  assert: [{type: icontains, value: '{{ word }}'}]
tests:
  - vars: {word: [cat, dog]}
    assert: [{$ref: '#/assertionTemplates/short'}]
  - file://more/*.csv
"""


def reader(name, **table):
    return SuiteReader(Path(name), Config(Path.cwd()), CaseTables(table))


def by_prompt(name, **table):
    return {case.prompt: case for case in reader(name, **table).cases.values()}


def passing(case, *replies):
    graded = ((one, grade(case, Reply(one) if isinstance(one, str) else one, SandboxSettings())) for one in replies)
    return [reply for reply, found in graded if found.outcome == "pass"]


@pytest.mark.parametrize("answer", ["target", "ideal"])
def test_inspect_and_openai_evals(answer):
    write_cases(
        [{"id": 1, "input": CHAT, answer: ["4", "IV"], "metadata": {"a": 1}}, {"input": "Say [x]", answer: "[x]"}]
    )
    chat, plain = sorted(reader("cases.jsonl").cases.values(), key=lambda case: -len(case.messages))
    assert (chat.id, list(chat.messages), passing(chat, "Four.", "iv", "5")) == ("1", CHAT, ["Four.", "iv"])
    assert (plain.prompt, passing(plain, "[x]", "y")) == ("Say [x]", ["[x]"])
    assert {tuple(case.checks) for case in reader("cases.jsonl", required=f"{{{{ {answer} }}}}").cases.values()} == {
        ("required",)
    }


def test_inspects_choices_are_shown_and_the_letter_is_graded():
    write({"a.csv": 'input,choices,target\nWhich flies?,"cat, bat",B\n'})
    (case,) = reader("a.csv").cases.values()
    assert "A) cat\nB) bat" in case.prompt
    right = ["B", "B) bat", "A cat does not.\n**Answer:** B", "The answer is (B)."]
    assert passing(case, *right, "Answer: A", "B is wrong, so answer: A", "Bats") == right


def test_a_promptfoo_sheet():
    rows = 'Hi {{ x }},contains:a,"not-icontains-any:b, c",d\nTime?,Note: 12:30,,\nJSON,is-json:{required: [a]},,\n'
    write({"a.csv": f"question,__expected1,__expected2,__description\n{rows}"})
    cases = by_prompt("a.csv")
    assert passing(cases["Hi {{ x }}"], "a", "a C", "A") == ["a"]
    assert passing(cases["Time?"], "Note: 12:30", "12:30") == ["Note: 12:30"]
    assert passing(cases["JSON"], '{"a": 1}', "{}") == ['{"a": 1}']
    assert "`question` was sent as it is" in reader("a.csv").notes[0]
    assert "Q: JSON" in by_prompt("a.csv", prompt="Q: {{ question }}")


def test_a_promptfoo_config():
    write({"c.yaml": CONFIG, "prompts/ask.txt": "Say {{word}} {{tone}}\n", "more/w.txt": "hen\n"})
    write({"more/a.csv": "word,tone,__expected\nfile://more/w.txt,loudly,starts-with:A\n"})
    cases = by_prompt("c.yaml")
    assert sorted(cases) == ["Say cat plainly", "Say dog plainly", "Say hen loudly"]
    assert passing(cases["Say cat plainly"], "A Cat", "A dog", "It is a cat") == ["A Cat"]
    assert passing(cases["Say hen loudly"], "A hen of some kind", "hen", "A cat") == ["A hen of some kind"]
    assert "`providers`" in reader("c.yaml").notes[0]


def test_a_pattern_for_files_leaves_hidden_folders_out():
    write({"c.yaml": "prompts: ['{{ q }}']\ntests: [file://*/a.csv]"})
    write({"x/a.csv": "q,__expected\nseen,a", ".y/a.csv": "q,__expected\nkey,a"})
    assert list(by_prompt("c.yaml")) == ["seen"]


@pytest.mark.parametrize("top", ["", "tests:\n", "description: d\ntests:\n"])
def test_promptfoo_tests_with_no_prompts(top):
    write({"t.yaml": top + "- vars: {prompt: Hi, unused: 1}\n  assert: [{type: equals, value: a}]"})
    assert passing(by_prompt("t.yaml")["Hi"], "a", "b") == ["a"]


def test_a_promptfoo_prompt_may_be_a_chat():
    chat = [{"role": "system", "content": "s"}, {"role": "user", "content": "{{ q }}"}]
    write({"c.yaml": "prompts: [chat.json]\ntests: [{vars: {q: 'a \"b\"'}}]", "chat.json": json.dumps(chat)})
    assert reader("c.yaml").cases.popitem()[1].messages[1]["content"] == 'a "b"'


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("a.csv", "q,__expected\na,b\nc,llm-rubric:Is kind", "line 3, assert: the assertion `llm-rubric` cannot"),
        ("a.csv", "q,__expected\na,similar(0.8):b", "`similar`"),
        ("a.csv", "q,__expected\na,fn:output.length", "`fn`"),
        ("a.csv", "q,__expected\na,file://check.py", "the program file://check.py"),
        ("a.csv", "q,__expected\na,contains:", "a.csv, line 2"),
        ("a.csv", "q,__expected,__threshold\na,b,0.5", "`__threshold`"),
        ("a.csv", "q,lang,__expected\na,b,c", "--case"),
        ("a.csv", "q,__expected\nfile:///etc/hostname,a", "outside this folder"),
        ("a.csv", "q,__expected\nfile://.git/config,a", "is hidden"),
        ("a.yaml", "- {vars: {q: 'file://x/.ssh/../.aws/key'}}", "is hidden"),
        ("a.yaml", "prompts: [file://.pitbird/a.txt]\ntests: [{vars: {q: a}}]", "is hidden"),
        ("a.jsonl", '{"input": "a", "target": "b", "forbiden": "c"}', "Did you mean 'forbidden'"),
        ("a.csv", "input,ideal,Requierd\na,b,c", "Did you mean 'required'"),
        ("a.csv", "q,__expected\na,contains:{{ 7*7 }}", "the template in the assertion"),
        ("a.yaml", "- {vars: {q: a}, assert: [{type: not-javascript, value: x}]}", "`not-javascript`"),
        ("a.yaml", "- {vars: {q: a}, assert: [{type: equals, value: x, transform: y}]}", "`transform`"),
        ("a.yaml", "- {vars: {q: a}, assert: [{type: equals, value: x, weight: 0}]}", "`weight`"),
        ("a.yaml", "- {vars: {q: a}, assert: [{type: assert-set, threshold: 0.5, assert: []}]}", "`threshold`"),
        ("a.yaml", "- {vars: {q: a}, threshold: 0.5}", "`threshold`"),
        ("a.yaml", "defaultTest: {options: {transform: x}}\ntests: [{vars: {q: a}}]", "`transform`"),
        ("a.yaml", "defaultTest: {assert: [{type: cost}]}\ntests: [{vars: {q: a}}]", "`cost`"),
        ("a.yaml", "prompts: ['A {{q}}', 'B {{q}}']\ntests: [{vars: {q: a}}]", "--case 'prompt=A {{q}}'"),
        ("a.yaml", "prompts: [a]\nscenarios: []", "line 2: promptfoo's `scenarios`"),
        ("a.jsonl", '{"input": "a", "target": "b", "files": {"x": "y"}}', "`files`"),
        ("a.json", '{"id": "simple_0", "question": [[]], "function": []}', "has no answer"),
        ("a.json", '{"id": "m", "question": [[], []], "involved_classes": []}', "several turns"),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name(name, text, words):
    write({name: text})
    with pytest.raises(PitbirdError) as refusal:
        reader(name)
    assert words in str(refusal.value)


def test_a_bfcl_category():
    properties = {"city": {"type": "string", "enum": ["NYC"]}, "days": {"type": "float"}, "span": {"type": "dict"}}
    function = {"name": "trip.plan", "parameters": {"type": "dict", "properties": properties, "required": ["city"]}}
    write_cases(
        ({"id": name, "question": [CHAT], "function": [function]} for name in ("simple_0", "irrelevance_0")), "b.json"
    )
    accepted = {"city": ["New York", "NYC"], "days": ["", 1.0], "span": ["", {"min": [1, 2]}]}
    write_cases([{"id": "simple_0", "ground_truth": [{"trip.plan": accepted}]}], "possible_answer/b.json")
    cases = {case.id: case for case in reader("b.json").cases.values()}
    right = [{"city": "new-york"}, {"city": "NYC", "days": 1, "span": {"min": 2}}, {"city": "NYC", "days": None}]
    wrong = [{"city": "LA"}, {"city": "NYC", "days": 2}, {"city": "NYC", "span": {}}, {"city": "NYC", "more": 1}]
    replies = [Reply(tool_calls=(ToolCall("trip_plan", json.dumps(arguments)),)) for arguments in right + wrong]
    assert passing(cases["simple_0"], *replies, "No") == replies[:3]
    assert passing(cases["irrelevance_0"], *replies, "No") == ["No"]


WORDS = ["type", "value", "assert", "role", "content", "name", "schema", "min", "tags", "parameters", "properties"]
WORDS += [
    "equals",
    "contains-any",
    "is-json",
    "word-count",
    "regex",
    "levenshtein",
    "assert-set",
    "user",
    "A",
    "{{ a }}",
]
VALUES = st.recursive(
    st.sampled_from([None, True, 0, 1.5, -1, "", " ", "[", '"', "file://", *WORDS]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(WORDS), inner, max_size=3),
    max_leaves=6,
)
SHAPES = [
    {"vars": {"a": "b"}, "assert": [], "options": {}, "metadata": {}},
    {"a": "b", "__expected": "c"},
    {"input": "a", "target": "A", "choices": ["b"], "ideal": "c"},
    {"id": "irrelevance", "question": [CHAT], "function": [{"name": "f"}]},
    {"id": "b", "question": [CHAT], "function": [{"name": "f"}], "ground_truth": [{"f": {}}]},
    {"prompt": "a", "target": 1, "tolerance": 1, "fields": {"a": 1}, "response_format": "json_object", "extract": "a"},
]


@given(st.data())
@settings(max_examples=300, suppress_health_check=[HealthCheck.function_scoped_fixture])
def test_any_row_is_a_case_that_can_be_graded_or_a_clear_error(data):
    row = data.draw(st.sampled_from(SHAPES))
    assertion = st.fixed_dictionaries({"type": st.sampled_from(WORDS), "value": VALUES})
    write_cases([row | {data.draw(st.sampled_from(sorted(row))): data.draw(VALUES | st.lists(assertion, max_size=1))}])
    reply = Reply(json.dumps(data.draw(VALUES)))
    with suppress(PitbirdError):
        assert all(
            grade(case, reply, SandboxSettings()).outcome != "error" for case in reader("cases.jsonl").cases.values()
        )


def test_an_assertion_under_a_header_that_lost_its_underscores_is_refused():
    write({"a.csv": "prompt,Expected\nSay hello in French,icontains:bonjour\n"})
    with pytest.raises(PitbirdError, match=r"line 2, expected.*`__expected`"):
        reader("a.csv")
