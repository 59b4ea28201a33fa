"""What is shown is what was stored, and a cut says so."""

import json
import re
from pathlib import Path

import pytest

from pitbird.tasks_lib.report.excerpts import assertion_in
from pitbird.tasks_lib.report.terminal import coloured_diff
from tests.comparing import by_name, compared
from tests.endpoint import completion, echo, number
from tests.helpers import numbered_cases, results_csv, write


def page_data(pitbird):
    page = Path(pitbird("report").out.strip()).read_text()
    return {case["case_id"]: case for case in json.loads(re.search('id="data">(.*?)</script>', page)[1])["cases"]}


def test_review_shows_every_line_of_a_diff():
    diff = (
        "diff --git a/q b/q\ndeleted file mode 100644\n--- a/q\n+++ /dev/null\n@@ -1,2 +0,0 @@\n--- only active\n-x\n"
    )
    shown = coloured_diff(diff)
    assert shown.plain + "\n" == diff
    assert [shown.plain[span.start : span.end] for span in shown.spans if span.style == "red"] == [
        "--- only active",
        "-x",
    ]


@pytest.mark.parametrize(
    ("output", "assertion"),
    [
        (
            "F [100%]\n    def test():\n>       assert f() == 2\nE       assert 1 == 2\n\nt.py:3",
            "E       assert 1 == 2",
        ),
        ("Traceback:\n  File x\n    assert f() == 2\nAssertionError\n", "assert f() == 2\nAssertionError"),
        ("=== RUN TestA\n    a_test.go:9: got 1, want 2\n--- FAIL", "a_test.go:9: got 1, want 2"),
        (
            "thread panicked at a.rs\nassertion `l == r` failed\n  left: 1\nnote: x",
            "assertion `l == r` failed\nleft: 1",
        ),
    ],
)
def test_a_failed_test_shows_its_assertion(output, assertion):
    assert assertion_in(output) == assertion


def test_only_the_longest_texts_are_cut_and_failures_last(endpoint, pitbird, monkeypatch):
    monkeypatch.setattr("pitbird.warehouse.queries.case_list.ROOM_CHARS", 9000)
    long, tries = " ".join(map(str, range(1000))), iter("abcdefgh")
    numbered_cases(2, expected=None, required=["999"])
    compared(endpoint(lambda body: long[: 2000 if number(body) else None] + next(tries)), "m", repeats=2)
    cases = page_data(pitbird)
    assert [len(trial["answer"]) for trial in cases["c1"]["trials"]] == [2001, 2001]
    for trial in cases["c0"]["trials"]:
        shown, left = re.fullmatch(
            r"(.*)\n… and ([\d,]+) more characters, in the table `trials`", trial["answer"]
        ).groups()
        assert (long.startswith(shown), len(shown) + int(left.replace(",", ""))) == (True, len(long) + 1)


def test_a_list_of_failures_that_is_cut_says_so(endpoint, pitbird):
    numbered_cases(120)
    run = compared(endpoint(by_name), "old", "a-2", "b-4").run
    pitbird("report", "--out", "a.md")
    assert re.findall(r"\| (\S+) \| and (\d+) more", Path("a.md").read_text()) == [("a-2", "45"), ("b-4", "15")]
    assert f"pitbird report {run.id}" in Path("a.md").read_text()
    assert re.findall(r"and (\d+) more, in", pitbird("show", status=1).out) == ["52", "22"]


def test_moved_cases_that_are_not_named_are_counted(pitbird):
    write({"r.csv": results_csv(20, [1] * 12, ago=3) + results_csv(3, [0] * 8 + [1] * 4)})
    pitbird("import", "r.csv", "--suite", "canary")
    assert "and 3 more" in " ".join(pitbird("drift", "canary", status=1).out.split())


def test_an_arm_that_two_providers_served_is_flagged(endpoint, pitbird):
    numbered_cases(5)
    compared(endpoint(lambda body: completion(echo(body)) | {"provider": "AB"[number(body) % 2]}), "m")
    assert pitbird("show", "--json").json["notes"] == [
        "m was served by 2 providers, so its figures are of that mix: A (3 trials), B (2 trials)."
    ]
