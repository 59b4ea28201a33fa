"""A DuckDB file that is changed, damaged or gone is made again from the run folders."""

import shutil
from pathlib import Path

import duckdb
import pytest

from tests.helpers import FILE, ROOT

TRIALS = 8


@pytest.fixture(autouse=True)
def loaded(project, sql):
    shutil.copytree(ROOT / "tests/fixtures/format-2", project / ".pitbird")
    assert len(sql("FROM trials")) == TRIALS
    assert FILE.stat().st_size > 20000


@pytest.mark.parametrize(
    "damage",
    [
        Path.unlink,
        lambda file: file.write_bytes(b"junk" * 9999),
        lambda file: file.write_bytes(b""),
        lambda file: file.write_bytes(file.read_bytes()[:20000]),
    ],
)
def test_a_lost_or_damaged_file_is_rebuilt(sql, damage):
    damage(FILE)
    assert sql("SELECT count(*) AS n FROM trials") == [{"n": TRIALS}]
    with duckdb.connect(FILE, read_only=True) as db:
        assert db.execute("SELECT count(*) FROM trials").fetchone() == (TRIALS,)


def test_a_schema_change_reloads_and_keeps_the_users_tables(pitbird, sql):
    pitbird(
        "sql",
        "CREATE TABLE mine AS SELECT 7 AS n; ALTER TABLE trials DROP answer; "
        "UPDATE pitbird_loaded SET stamp = 'old' WHERE run_id = ''",
    )
    assert sql("SELECT count(answer) AS n FROM trials") == [{"n": TRIALS}]
    assert sql("FROM mine") == [{"n": 7}]
