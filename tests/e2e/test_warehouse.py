"""The expectations, and a DuckDB file that is held, changed, damaged or gone."""

import duckdb
import pytest
from msgspec.structs import replace

from pitbird.flows import pipeline
from tests.helpers import FILE, held_by_another_process, numbered_cases

SPOILERS = {
    "rows equal the plan": lambda rows: rows[1:],
    "keys are unique": lambda rows: [rows[0], *rows[:-1]],
    "cli_version is never blank": lambda rows: [replace(rows[0], cli_version=" "), *rows[1:]],
    "outcomes are known": lambda rows: [replace(rows[0], outcome="fine"), *rows[1:]],
    "costs are in range": lambda rows: [replace(rows[0], cost_usd=-1.0), *rows[1:]],
    "every row is a planned trial": lambda rows: [replace(rows[0], case_id="other"), *rows[1:]],
}


@pytest.fixture
def run(pitbird, endpoint):
    server = endpoint()
    return lambda **expected: pitbird("run", numbered_cases(3), "--model", "m", "--base-url", server.url, **expected)


def count(sql):
    return sql("SELECT count(*) AS n FROM trials")[0]["n"]


@pytest.mark.parametrize("expectation", SPOILERS)
def test_a_run_that_fails_an_expectation_stays_out_and_keeps_its_files(run, pitbird, sql, monkeypatch, expectation):
    honest = pipeline.trial_rows
    with monkeypatch.context() as patched:
        patched.setattr(pipeline, "trial_rows", lambda *args: SPOILERS[expectation](list(honest(*args))))
        assert expectation in run(status=4).err
    assert count(sql) == 0
    assert sql("FROM verdicts") == []
    assert expectation in pitbird("show", status=4).err
    pitbird("resume", status=0)
    assert count(sql) == 3


def test_check_looks_at_what_duckdb_holds(run, pitbird):
    run()
    assert "keys are unique" in pitbird("check", status=0).out
    with duckdb.connect(FILE) as db:
        db.execute("UPDATE trials SET cli_version = NULL WHERE case_id = 'c1'; DELETE FROM trials WHERE case_id = 'c2'")
    refusal = pitbird("check", status=4).err
    assert "case_id c1" in refusal
    assert "stored 2, planned 3" in refusal
    pitbird("sql", "DELETE FROM pitbird_loaded")
    pitbird("check", status=0)


@pytest.mark.parametrize("read_only", [True, False])
def test_a_run_finishes_and_is_seen_while_the_file_is_held(run, pitbird, sql, read_only):
    run()
    with held_by_another_process(read_only):
        run(status=0)
        assert [row["passed"] for row in sql("FROM scores")] == [3, 3]
        assert "would be lost" in pitbird("sql", "CREATE TABLE mine (a INT)", status=2).err
        pitbird("report")
    assert count(sql) == 6
    with duckdb.connect(FILE, read_only=True) as db:
        assert db.execute("SELECT count(*) FROM verdicts").fetchone() == (2,)


def test_a_project_may_live_in_a_folder_with_any_name(run, sql, project, monkeypatch):
    (odd := project / "it's [a] *folder* x=1 $run").mkdir()
    monkeypatch.chdir(odd)
    run(status=0)
    assert count(sql) == 3
