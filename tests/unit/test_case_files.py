"""Files as people really save them, and files that are wrong."""

import json
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from pitbird.tasks_lib.arms.validation import load_config
from pitbird.tasks_lib.cases.fields import CASE_FIELDS
from pitbird.tasks_lib.cases.readers.sheets import read_sheet
from pitbird.tasks_lib.cases.results import read_results
from pitbird.tasks_lib.cases.suite import read_suite
from pitbird.tasks_lib.config.reading import Config
from pitbird.tasks_lib.jobs.replay import read_traffic
from pitbird.tasks_lib.model import PitbirdError
from tests.helpers import SECRET, write

ROWS = [
    {"id": "007", "prompt": 'Café, or "tea"?\nSay; now', "expected": "1.0"},
    {"id": "b", "prompt": "#2", "required": ["x"], "critical": True},
]
JSONL = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in ROWS)
CSV = 'id,prompt,expected,required,critical\n007,"Café, or ""tea""?\nSay; now",1.0,,\nb,#2,,x,TRUE\n'
SAVED = {
    "bom.jsonl": "\ufeff" + JSONL,
    "crlf.jsonl": JSONL.replace("\n", "\r\n"),
    "gaps.JSONL": "\n" + JSONL.replace("\n", "\n  \n"),
    "utf16.jsonl": JSONL.encode("utf-16"),
    "pretty.json": json.dumps(ROWS, indent=2),
    "array.jsonl": json.dumps(ROWS),
    "lines.json": JSONL,
    "plain.csv": CSV,
    "excel.csv": "\ufeff" + CSV.replace("\n", "\r\n"),
    "spaced.csv": CSV.replace("b,#2,,x,TRUE", "b, #2, , x, TRUE"),
    "fenced.csv": f"```csv\n{CSV}```\n",
    "utf16.csv": CSV.encode("utf-16"),
    "titled.csv": "My cases\n\n" + CSV + ",,,,\n\n",
    "semicolons.csv": 'ID; Prompt ;Expected;Required;Critical\n007;"Café, or ""tea""?\nSay; now";1.0;;\nb;#2;;x;yes\n',
    "tabs.tsv": (
        'id\tprompt\texpected\trequired\tcritical\n007\t"Café, or ""tea""?\nSay; now"\t1.0\nb\t#2\t\t["x"]\t1\n'
    ),
}
JSON_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=8),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(["role", "name", "function", "type", "$ref"]), inner, max_size=3)
    ),
)


def read(name, content):
    write({name: content})
    return list(read_suite(Path(name), Config(Path.cwd())).values())


@pytest.mark.parametrize("name", SAVED)
def test_a_file_as_people_save_it_gives_the_same_cases(name):
    cases = read(name, SAVED[name])
    assert cases == read("clean.jsonl", JSONL)
    assert {case.id: case.checks for case in cases} == {"007": {"expected": "1.0"}, "b": {"required": ("x",)}}


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        (
            "a.jsonl",
            '{"prompt": "a"}\n\n{"prompt": "b", "requried": ["x"]}',
            "a.jsonl, line 3: unknown key 'requried'. Did you mean 'required'?",
        ),
        ("a.jsonl", '{"prompt": "a"}\n{"prompt": "b\n{"prompt": "c"}', "line 2: not valid JSON"),
        ("a.jsonl", '{"prompt": "a"}\n{"prompt": "b"\n{"prompt": "c"}', "line 2: not valid JSON"),
        ("a.jsonl", '{"prompt": "a", "expected": "x", "expected": "y"}', "appears twice"),
        ("a.jsonl", '{"prompt": "a"}\n{"prompt": "a"}', "line 2: this case repeats"),
        ("a.jsonl", '{"messages": [{"role": "user.", "content": "a"}]}', "'user.' is no role"),
        ("a.jsonl", '{"expected": "a"}', "`prompt` or `messages`"),
        ("a.jsonl", '{"prompt": "a", "regex": "("}', "not a valid pattern"),
        ("a.jsonl", '{"prompt": "a", "regex": "((a{99}){99}){9999}"}', "too large"),
        ("a.jsonl", '{"prompt": "a", "required": [""]}', "empty phrase"),
        ("a.jsonl", '{"prompt": "a", "json_schema": {"type": "text"}}', "not a valid JSON schema"),
        ("a.jsonl", '{"prompt": "a", "json_schema": {"$ref": "http://127.0.0.1:1/x"}}', "$ref"),
        ("a.jsonl", '{"prompt": "a", "tool_call": "refund"}', "does not offer"),
        ("a.jsonl", '{"prompt": "a", "max_tokens": 0}', "max_tokens"),
        ("a.jsonl", '{"prompt": "a", "note": ' + "[" * 5000 + "]" * 5000 + "}", "nested more than 100 deep"),
        ("a.jsonl", '{"prompt": "a"}\n{"prompt": "é"}'.encode("cp1252"), "line 2: the text is not UTF-8"),
        ("a.json", '[{"prompt": "a"},', "never closed"),
        ("a.jsonl", "", "no cases"),
        ("a.csv", "question,answer\na,b\n", 'prompt = "{{ question }}"\ntarget = "{{ answer }}"'),
        ("a.csv", 'prompt,expected\n"a\nb",c\n\nd, e,f\n', "line 5: the row has more cells"),
        ("a.csv", 'prompt,expected\n"a,b\nc,d\n', "a.csv"),
        ("a.docx", "x", "Save it as"),
        ("a.xlsx", "x", "cannot be read as a workbook"),
        ("a.parquet", "x", "cannot be read as Parquet"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_file_is_refused_with_its_place_and_cause(name, content, words):
    with pytest.raises(PitbirdError) as refusal:
        read(name, content)
    assert words in str(refusal.value)


def test_a_secret_is_refused_by_place_and_can_be_allowed():
    with pytest.raises(PitbirdError, match="line 2: this looks like a secret") as refusal:
        read("a.jsonl", '{"prompt": "a"}\n' + json.dumps({"prompt": f"token:\n{SECRET}"}))
    assert SECRET not in str(refusal.value)
    write({"pitbird.toml": f'[secrets]\nallow = ["{refusal.value.fix.split(chr(34))[1]}"]'})
    assert len(read_suite(Path("a.jsonl"), load_config(Path.cwd()))) == 2


@pytest.mark.skipif(sys.platform != "linux", reason="the memory cap needs Linux")
@pytest.mark.parametrize(
    "content", ['b\'{"prompt": "\' + b"x" * (40 << 20)', "b'[' * (40 << 20)", "None"], ids=["long row", "deep", "2 GB"]
)
def test_limits_are_refused_under_a_cap_on_memory_and_time(content):
    script = f"""
import resource, pathlib
from pitbird.tasks_lib.cases.files import CaseTables, read_case_file
with open("big.jsonl", "wb") as file:
    file.write({content} or b"") or file.truncate(2 << 30)
resource.setrlimit(resource.RLIMIT_DATA, (600 << 20,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (20, 20))
list(read_case_file(pathlib.Path("big.jsonl"), CaseTables()))"""
    refused = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (refused.returncode, "PitbirdError: big.jsonl" in refused.stderr) == (1, True), refused.stderr


@given(
    st.dictionaries(st.sampled_from([*sorted(CASE_FIELDS), "body", "response", "custom_id"]), JSON_VALUES, max_size=4)
)
@settings(max_examples=300, suppress_health_check=[HealthCheck.function_scoped_fixture])
def test_any_json_row_is_a_case_or_a_clear_error(row):
    with suppress(PitbirdError):
        assert read("any.jsonl", json.dumps({"prompt": "p"} | row))[0].messages
    traffic = read_traffic(Path("any.jsonl"), ())
    assert traffic.cases or traffic.unusable


@given(st.data())
@settings(max_examples=40, suppress_health_check=[HealthCheck.function_scoped_fixture])
def test_damaged_files_give_a_result_or_a_clear_error(data):
    readers = {
        "f.csv": (CSV, lambda path: read_suite(path, Config(Path.cwd()))),
        "f.jsonl": (JSONL, lambda path: read_suite(path, Config(Path.cwd()))),
        "r.csv": (
            "2026-01-02,m,1.0,a,1,1,0.5\n2026-01-03,m,1.0,a,1,0,\n",
            lambda path: read_results(path, list(read_sheet(path))),
        ),
        "pitbird.toml": (
            '[arms.a]\nmodel = "m"\n[suites.s]\ncases = "x"\narms = ["a"]\n',
            lambda path: load_config(Path.cwd()),
        ),
    }
    for name, (text, reader) in readers.items():
        at, cut = data.draw(st.integers(0, len(text))), data.draw(st.integers(0, 6))
        write(
            {
                name: text.encode()[:at]
                + data.draw(st.binary(max_size=2) | st.sampled_from([b'"', b"\n", b",", b"[", b"{"]))
                + text.encode()[at + cut :]
            }
        )
        try:
            outcome = reader(Path(name))
        except PitbirdError as refusal:
            outcome = name in refusal.place and refusal.fix
        assert outcome
