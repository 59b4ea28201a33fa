"""Suites that do not fit in memory are read in pieces, kept on disk, and give the same results."""

import json
import tracemalloc
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pitbird.tasks_lib.cases.readers.json_files import json_rows
from pitbird.tasks_lib.cases.suite import read_suite
from pitbird.tasks_lib.config.reading import Config
from pitbird.tasks_lib.jobs.regrading import regraded
from tests.comparing import by_name, compared, judged
from tests.engine import carry_on, planned
from tests.helpers import numbered_cases, write, write_cases


@pytest.fixture(autouse=True)
def little_memory(monkeypatch):
    monkeypatch.setattr("pitbird.tasks_lib.cases.store.IN_MEMORY_BYTES", 500)


@pytest.mark.parametrize("name", ["a.jsonl", "a.json", "a.csv"])
def test_planning_and_opening_a_run_take_far_less_memory_than_its_file(monkeypatch, name):
    monkeypatch.setattr("pitbird.tasks_lib.cases.suite.SCANNED_TOGETHER", 5)
    monkeypatch.setattr("pitbird.tasks_lib.cases.readers.sheets.BATCH", 5)
    monkeypatch.setattr("pitbird.tasks_lib.cases.readers.rows.HEADER_WITHIN", 5)
    monkeypatch.setattr("pitbird.tasks_lib.config.user_files.PIECE_BYTES", 1 << 16)
    rows = [{"prompt": f"{n} 😀{' word' * 8000}"} for n in range(500)]
    lines = "\n".join(json.dumps(row) if name == "a.jsonl" else row["prompt"] for row in rows)
    write({name: json.dumps(rows) if name == "a.json" else "prompt\n" * (name == "a.csv") + lines})
    planned(numbered_cases(1), "http://127.0.0.1:1")
    tracemalloc.start()
    cases = planned(name, "http://127.0.0.1:1").cases
    peak, _ = tracemalloc.get_traced_memory()[1], tracemalloc.stop()
    assert {case.prompt for case in cases.values()} == {row["prompt"] for row in rows}
    assert peak < Path(name).stat().st_size / 2


def test_cases_on_disk_are_compared_reused_extended_and_regraded(endpoint):
    server, _ = endpoint(by_name), numbered_cases(40)
    compared(server, "old")
    run = compared(server, "old", "new-2")
    assert (run.verdict.evidence.losses, sum(bool(row.reused_from) for row in run.rows)) == (20, 20)
    numbered_cases(50)
    assert judged(run := run.resume(extend=True)).verdict.evidence.losses == 25
    assert judged(carry_on(regraded(run.run, Config(Path.cwd())))).verdict.evidence.losses == 25


def test_a_repeated_row_is_left_out_wherever_its_first_is():
    rows = [{"input": f"Say {n % 20}", "target": ["a", "b"]} for n in range(40)]
    assert len(read_suite(Path(write_cases(rows)), Config(Path.cwd()))) == 20


@given(
    st.lists(st.dictionaries(st.text(max_size=3), st.text(max_size=40) | st.integers(), max_size=3), max_size=6),
    st.sampled_from(["\n", "\r\n", "\r", "\n\n# note\n", "\n// a longer note than is held\n"]),
    st.sampled_from([None, 1]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    st.integers(1, 9),
)
def test_rows_and_their_lines_do_not_depend_on_where_the_pieces_end(rows, between, indent, encoding, size):
    written = [json.dumps(row, ensure_ascii=False, indent=indent) + between for row in rows]
    write({"a.json": "".join(written).encode(encoding)})
    lines = (1 + "".join(written[:at]).replace("\r\n", "\n").replace("\r", "\n").count("\n") for at in range(len(rows)))
    with pytest.MonkeyPatch.context() as patched:
        patched.setattr("pitbird.tasks_lib.config.user_files.PIECE_BYTES", size)
        patched.setattr("pitbird.tasks_lib.cases.readers.json_files.LONG_LINE", 2 * size)
        assert list(json_rows(Path("a.json"))) == [
            (f"a.json, line {n}", row) for n, row in zip(lines, rows, strict=True)
        ]
