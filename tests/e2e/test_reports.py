"""Every output, with replies that try to be markup, escapes and formulas."""

import csv
from pathlib import Path
from xml.etree import ElementTree

import duckdb
import pytest

from tests.helpers import HOSTILE, hostile_run


@pytest.fixture
def ran(pitbird, endpoint):
    return hostile_run(pitbird, endpoint)


def test_the_terminal_shows_escapes_and_markup_as_text(ran, pitbird):
    shown = pitbird("show", "--json", status=1)
    for out in (ran.out, pitbird("sql", "FROM failures").out, shown.out, pitbird("routes").out):
        assert not set(out) & set("\x1b\x07\x9b")
    assert "[bold]id[/bold]" in ran.out
    assert "\\x1b[2J" in pitbird("sql", "SELECT answer FROM failures").out


def test_formats_for_ci(ran, pitbird):
    pitbird(
        "report", *(word for kind in ("html", "md", "xml", "csv", "parquet") for word in ("--out", f"out/r.{kind}"))
    )
    root = ElementTree.parse("out/r.xml").getroot()
    assert (root.get("tests"), root.get("failures")) == ("97", str(1 + 2 * len(HOSTILE)))
    assert root.find(".//testsuite[@name='cases.verdict']/testcase/failure") is not None
    summary = Path("out/r.md").read_text()
    assert summary.index("new against old") < summary.index("Failures") < summary.index("Scores")
    assert not any(live in summary for live in ("<script", "<img", "](", "@team", "\x1b", "http://"))
    with Path("out/r.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    assert len(rows) == 96
    assert "'=1+1" in [row["answer"] for row in rows]
    assert not any(cell.lstrip().startswith(tuple("=+-@")) or "\x1b" in cell for row in rows for cell in row.values())
    assert {row[0] for row in duckdb.sql("SELECT answer FROM 'out/r.parquet'").fetchall()} >= set(HOSTILE)
    page = Path("out/r.html").read_text()
    assert page.count("<script") == 2
    assert "<img" not in page
    assert ".xml is JUnit" in pitbird("report", "--out", "r.pdf", status=2).err
