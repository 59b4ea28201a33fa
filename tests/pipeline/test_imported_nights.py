"""Past results, imported and read by the drift rule."""

from datetime import timedelta
from pathlib import Path

from tests.helpers import results_csv, write
from tests.nights import RELIABLE, TODAY, broken


def test_imported_nights_read_steady_then_drifted_and_a_reset_starts_again(pitbird, sql):
    steady = results_csv(30, RELIABLE, ago=3)
    write({"results.csv": steady})
    pitbird("import", "results.csv", "--suite", "canary", status=0)
    assert "STEADY" in pitbird("drift", "canary", status=0).out
    stored = sql("FROM pitbird_loaded ORDER BY 1")
    assert pitbird("import", "results.csv", "--suite", "canary", "--json").json["trials"] == 0
    assert sql("FROM pitbird_loaded ORDER BY 1") == stored
    write({"results.csv": steady + results_csv(3, broken(RELIABLE, 4), version="2.0.0")})
    assert pitbird("import", "results.csv", "--suite", "canary", "--json").json["trials"] == 180
    out = pitbird("drift", "canary", status=1).out
    for words in (
        "DRIFTED",
        "Cases that moved: c4",
        "CLI version 1.0.0 to 2.0.0",
        f"Since {TODAY - timedelta(2)}",
        "fixed 8-point rule",
    ):
        assert words in out
    assert len(sql("FROM daily")) == 33
    pitbird("check", status=0)
    assert "WARMING UP" in pitbird("drift", "canary", "--reset", status=0).out
    write({"results.csv": steady.replace(",1,0.01", ",0,0.01")})
    assert "imported before" in pitbird("import", "results.csv", "--suite", "canary", status=2).err


def test_an_import_that_fails_once_it_is_stored_loses_nothing_to_the_next(pitbird, sql, monkeypatch):
    def take(case, status=0):
        write({"results.csv": f"2026-01-01,m,1.0,{case},1,1,0.01\n"})
        pitbird("import", "results.csv", "--suite", "canary", status=status)

    take("a")
    with monkeypatch.context() as patched:
        patched.setattr("pitbird.warehouse.store.load", lambda _: Path("gone").read_text())
        take("b", status=4)
    take("c")
    assert [row["case_id"] for row in sql("FROM trials ORDER BY case_id")] == ["a", "b", "c"]
