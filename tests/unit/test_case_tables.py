"""The `case` table, and the kinds of file that teams bring."""

import datetime
import json
import re
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

import duckdb
import pytest
import xlsxwriter

from pitbird.tasks_lib.cases.suite import read_suite
from pitbird.tasks_lib.cases.tables import CaseTables
from pitbird.tasks_lib.config.case_table import options_of, rooted, table_of, with_files_read
from pitbird.tasks_lib.config.reading import Config
from pitbird.tasks_lib.model import PitbirdError, digest
from tests.helpers import SECRET, write, write_cases

TABLE = {"system": "Be brief.", "prompt": "Q: {{ customer_message }}{{ row['Note?'] }}", "expected": "{{ Answer }}"}
HEADER = ["Customer Message", "Note?", "answer"]
ROWS = [["Café {{ 7*7 }}", "", 4], ["a\nb", "!", 0.1], ["when", "", datetime.date(2026, 1, 31)]]


def read(name, arms=None, **table):
    cases = read_suite(Path(name), Config(Path.cwd()), CaseTables(table, arms or {})).values()
    return sorted(cases, key=lambda case: case.prompt)


def refusal(name, **table):
    with pytest.raises(PitbirdError) as raised:
        read(name, **table)
    return str(raised.value)


def workbook(name="a.xlsx", **sheets):
    with xlsxwriter.Workbook(name, {"default_date_format": "dd/mm/yyyy"}) as book:
        for title, rows in sheets.items():
            sheet = book.add_worksheet(title)
            for at, row in enumerate(rows):
                sheet.write_row(at + 1, 1, row)
            if title == "hidden":
                sheet.hide()
    return name


def test_every_kind_of_file_gives_the_same_cases():
    write({"a.csv": 'Tickets\n\nCustomer Message,Note?,answer\nCafé {{ 7*7 }},,4\n"a\nb",!,0.1\nwhen,,2026-01-31\n'})
    write_cases((dict(zip(HEADER, map(str, row), strict=True)) for row in ROWS), "a.jsonl")
    duckdb.execute("COPY (FROM read_csv('a.csv', skip = 2, all_varchar = true)) TO 'a.parquet'")
    items = (
        "'Café {{ 7*7 }}'\n  answer: 4",
        "|-\n    a\n    b\n  answer: 0.1\n  Note?: '!'",
        "when\n  answer: 2026-01-31",
    )
    write({"a.yml": "cases:\n" + "".join(f"- <<: {{'Note?': }}\n  Customer Message: {item}\n" for item in items)})
    workbook(
        about=[["Read me"]],
        one=[["Answer"], [], HEADER, *ROWS[:2]],
        two=[HEADER, ROWS[2]],
        hidden=[HEADER, ["x", "", 1]],
    )
    cases = read("a.csv", **TABLE)
    assert [(case.messages[1]["content"], case.checks["expected"]) for case in cases] == [
        ("Q: Café {{ 7*7 }}", "4"),
        ("Q: a\nb!", "0.1"),
        ("Q: when", "2026-01-31"),
    ]
    for name in ("a.jsonl", "a.parquet", "a.yml", "a.xlsx"):
        assert read(name, **TABLE) == cases, name


def test_values_keep_their_meaning():
    write(
        {"a.yaml": "- {id: 007, prompt: no, target: True, expected: 1.10, critical: yes, json_schema: {maximum: 1.50}}"}
    )
    (case,) = read("a.yaml")
    assert (case.id, case.prompt, case.critical) == ("007", "no", True)
    assert case.checks == {"expected": "1.10", "target": ("True",), "json_schema": {"maximum": 1.5}}
    columns = "'p' AS prompt, 4.0::DOUBLE AS expected, 0.1::FLOAT AS target, ['a', 'b'] AS tags, NULL AS note"
    duckdb.execute(f"COPY (SELECT {columns}) TO 'a.parquet'")
    assert [(case.checks, case.tags) for case in read("a.parquet")] == [
        ({"expected": "4", "target": ("0.1",)}, ("a", "b"))
    ]


def test_a_lone_expression_keeps_its_type_and_a_check_moves_its_column():
    write_cases([{"q": {"items": ["é", 2]}, "target": ["a", "b"], "name": 'Say "hi"', "tags": "t"}])
    table = table_of(["prompt={{ q.items }}!", "required={{ target | map('upper') }}", 'fields={"n": "{{ name }}"}'])
    (case,) = read("cases.jsonl", **table)
    assert (case.prompt, case.tags) == ('["é", 2]!', ("t",))
    assert case.checks == {"required": ("A", "B"), "fields": {"n": 'Say "hi"'}}


def test_a_column_named_row_is_no_whole_row_and_an_empty_one_is_no_item():
    write({"a.csv": "Row,answer,other\n7,x,\n"})
    (case,) = read("a.csv", prompt="Row {{ row }}", target=["{{ answer }}", "{{ other }}"])
    assert (case.prompt, case.checks) == ("Row 7", {"target": ("x",)})


def test_a_list_is_read_from_text_only_in_a_sheet():
    write({"a.csv": 'prompt,target\na,"[""x"", ""y""]"\nb,"[""x"", ""x""]"\nc,[]\n'})
    assert [case.checks["target"] for case in read("a.csv")] == [("x", "y"), ('["x", "x"]',), ("[]",)]
    assert read(write_cases([{"input": "a", "ideal": '["x", "y"]'}]))[0].checks["target"] == ('["x", "y"]',)


def test_a_sheets_false_is_false_and_a_column_in_the_prompt_is_not_sent_again():
    workbook(one=[["system", "urgent"], ["SAP", False], ["CRM", True]])
    cases = read("a.xlsx", prompt="{{ system }} {{ urgent }}{% if urgent %}!{% endif %}", expected="{{ urgent }}")
    assert [(case.prompt, case.checks["expected"]) for case in cases] == [("CRM TRUE!", "TRUE"), ("SAP FALSE", "FALSE")]


def test_slips_that_would_drop_a_check_or_a_prompt_are_refused():
    write({"s.txt": "Be brief."})
    assert "Did you mean 'forbidden'?" in refusal(write_cases([{"prompt": "a", "forbiden": "b"}]), system="s")
    for options, words in ((["required=a", "required=b"], "given twice"), (["system=s.txt"], "system=@s.txt")):
        with pytest.raises(PitbirdError, match=words):
            rooted(options, Path.cwd())


def test_a_template_may_be_a_file_as_people_save_it():
    write({"p.txt": "\ufeffOne\r\n{{ q }}\r\n"})
    write_cases([{"q": "two"}])
    for options in (["prompt=@p.txt"], ['prompt={ file = "p.txt" }'], options_of({"prompt": {"file": "p.txt"}})):
        assert read("cases.jsonl", **with_files_read(table_of(options), Path.cwd()))[0].prompt == "One\ntwo"


def test_an_id_outlives_a_new_template_and_a_new_answer():
    write_cases([{"q": "a", "label": "x"}], "a.jsonl")
    write_cases([{"q": "a", "label": "y"}], "b.jsonl")
    (old,), (new,) = (
        read("a.jsonl", prompt="{{ q }}", target="{{ label }}"),
        read("b.jsonl", prompt="Q: {{ q }}", system="s"),
    )
    assert (old.id, old.version != new.version) == (new.id, True)
    write_cases([{"prompt": "a"}])
    assert (
        len({read("cases.jsonl", **table)[0].id for table in ({}, {"system": "s"}, {"prompt": "Q: {{ prompt }}"})}) == 1
    )


def test_a_repeated_row_counts_once_unless_its_checks_differ():
    write_cases([{"q": "a", "label": label} for label in "xxyy"])
    assert sorted(c.checks["target"] for c in read("cases.jsonl", prompt="{{ q }}", target="{{ label }}")) == [
        ("x",),
        ("y",),
    ]


def test_an_arms_table_replaces_the_system_message_or_the_last_prompt():
    roles = ("system", "user", "assistant", "user")
    write_cases([{"messages": [{"role": role, "content": str(at)} for at, role in enumerate(roles)], "q": "Q"}])
    arms = {"a": {}, "b": {"system": "S"}, "c": {"prompt": "{{ q }}"}, "d": {"system": ""}}
    (case,) = read("cases.jsonl", arms)
    asked = ["".join(message["content"] for message in case.variants[digest(arms[name])]) for name in "bcd"]
    assert asked == ["S123", "012Q", "123"]
    assert "nothing was sent" in refusal("cases.jsonl", arms={"a": {"system": f"key: {SECRET}"}})


def test_the_arms_alone_may_give_the_prompt():
    write_cases([{"q": "1"}, {"q": "2"}])
    arms = {"a": {"prompt": "A {{ q }}"}, "b": {"prompt": "B {{ q }}"}}
    assert [case.variants[digest(arms["b"])][0]["content"] for case in read("cases.jsonl", arms)] == ["B 1", "B 2"]
    assert "no column is named `prompt`" in refusal("cases.jsonl", arms=arms | {"c": {}})


def test_the_arms_may_add_to_a_data_sets_own_prompt():
    write_cases([{"input": "a", "target": "x", "hint": hint} for hint in "12"])
    arms = {"a": {"prompt": "{{ prompt }}!"}, "b": {"prompt": "{{ prompt }}{{ hint }}"}}
    assert {case.variants[digest(arms["b"])][0]["content"] for case in read("cases.jsonl", arms)} == {"a1", "a2"}


def test_the_table_that_a_refusal_shows_works():
    write({"my data.csv": "Export of 3 May\nNo.,Ticket text (raw),Label\n1,It was charged twice,billing\n"})
    (suite,) = tomllib.loads(re.search(r"(?s)\[suites.*", refusal("my data.csv"))[0])["suites"].values()
    (case,) = read(suite["cases"], **suite["case"])
    assert (case.prompt, case.checks) == ("It was charged twice", {"target": ("billing",)})


@pytest.mark.parametrize(
    ("table", "words"),
    [
        (
            {"prompt": "{{ qq }}"},
            "line 1: the case table's `prompt` fails, as 'qq' is undefined. This row's columns are: q",
        ),
        ({"prompt": "{{ q }}", "required": "{{ [q, other] }}"}, "'other' is undefined"),
        ({"prompt": "{{ q }} {{ q.upper }}"}, "and not a value"),
        ({"prompt": "a\n{{ q"}, "`prompt`, line 2: not a valid template"),
        ({"prompt": "{{ q.__class__.__mro__ }}"}, "unsafe"),
        ({"prompt": "{{ q }}{% include 'cases.jsonl' %}"}, "no loader"),
        ({"prompt": "{q}"}, "the same for every row"),
        ({"prompt": "{{ q }}", "system": "About {q}"}, "Write {{ q }}"),
        ({"prompt": "{{ q }}", "target": "Q"}, "Write {{ q }}"),
        ({"promt": "{{ q }}"}, "Did you mean 'prompt'?"),
        ({"prompt": "{{ q }}", "required": "a", "extract": "b"}, "`extract` applies to no case"),
        ({"prompt": "{{ q }}", "target": "a", "tolerance": 1}, "`tolerance` applies to no case"),
        ({"prompt": "{{ q }}", "python": "absent.py:f"}, "there is no file absent.py"),
    ],
    ids=lambda value: str(value)[-30:],
)
def test_a_bad_table_is_refused(table, words):
    assert words in refusal(write_cases([{"q": "a"}]), **table)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("- prompt: a\n- prompt: b\n  prompt: c", "line 3: the key 'prompt' appears twice"),
        ("- prompt: a\n- prompt: b: c", "line 2: not valid YAML"),
        ("- prompt: {{ q }}", "Put quotes round"),
        ("- prompt: !!python/object/apply:os.getcwd []", "is not read"),
        ("- prompt: a\n- b", "line 2: the row is no mapping"),
        ("- &a {prompt: a, note: *a}", "nested more than 100 deep"),
    ],
)
def test_bad_yaml_is_refused_by_line(text, words):
    write({"a.yaml": text})
    assert words in refusal("a.yaml")


@pytest.mark.parametrize(
    ("rows", "words"),
    [("a,1\n,kg\n", "line 3: q is empty"), ("a,1\nTotal,1\n", "line 3: the last row looks like a total")],
)
def test_a_row_that_is_no_case_is_refused(rows, words):
    write({"a.csv": f"q,n\n{rows}"})
    assert words in refusal("a.csv", prompt="Q: {{ q }}", target="{{ n }}")


def test_a_broken_formula_is_refused_by_its_cell():
    with xlsxwriter.Workbook("a.xlsx") as book:
        (sheet := book.add_worksheet("Tab")).write_row(0, 0, ["prompt", "target"])
        sheet.write(1, 0, "p")
        sheet.write_formula(1, 1, "=NA()", None, "#N/A")
    assert "sheet Tab, row 2: the formula under 'target' gives #N/A" in refusal("a.xlsx")


def far_cell(row, column):
    with xlsxwriter.Workbook("a.xlsx") as book:
        (sheet := book.add_worksheet()).write(0, 0, "prompt")
        sheet.write(row, column, "x")
    return "a.xlsx"


def packed():
    with (
        zipfile.ZipFile(far_cell(1, 0), "a", zipfile.ZIP_DEFLATED, compresslevel=1) as book,
        book.open("more.xml", "w") as part,
    ):
        for _ in range(501):
            part.write(bytes(1 << 20))
    return "a.xlsx"


def aliases():
    write(
        {"a.yaml": "- prompt: p\n  note:\n  - &a0 x\n" + "".join(f"  - &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))}
    )
    return "a.yaml"


def nested():
    write({"a.yaml": "- note: " + "[" * 200_000})
    return "a.yaml"


def many_rows():
    duckdb.execute("COPY (SELECT 'p' AS prompt FROM range(1000001)) TO 'a.parquet'")
    return "a.parquet"


def one_row():
    return write_cases([{"q": "ab" * 5000}])


@pytest.mark.skipif(sys.platform != "linux", reason="the memory cap needs Linux")
@pytest.mark.parametrize(
    ("file", "prompt", "words"),
    [
        (lambda: far_cell(1_000_000, 16_000), "", "stray cells"),
        (lambda: far_cell(50_000, 500), "", "spans over 20,000,000 cells|needs over 2 GB"),
        (packed, "", "unpacks to over 500 MB"),
        (aliases, "", "over 16 MB"),
        (nested, "", "a.yaml"),
        (many_rows, "", "more than 1,000,000 rows"),
        (one_row, "{{ q * 10**9 }}", "too much memory"),
        (one_row, "{{ q * 2000 }}", "over 16 MB"),
        (one_row, "{{ q }}{{ 9 ** (9 ** 9) }}", "over 1 s"),
        (one_row, "{% for a in q %}{% for b in q %}{% for c in q %}{% endfor %}{% endfor %}{% endfor %}", "over 1 s"),
    ],
)
def test_limits_are_refused_under_a_cap_on_memory_and_time(file, prompt, words):
    script = f"""
import resource, pathlib
from pitbird.tasks_lib.cases.files import CaseTables, read_case_file
resource.setrlimit(resource.RLIMIT_DATA, (600 << 20,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (20, 20))
list(read_case_file(pathlib.Path({file()!r}), CaseTables({json.dumps({"prompt": prompt} if prompt else {})})))"""
    refused = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr
    assert re.search(f"PitbirdError: .*({words})", refused), refused
