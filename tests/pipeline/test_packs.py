"""The proxy's old runs are packed without loss."""

import json
import os
import shutil
from contextlib import nullcontext
from pathlib import Path

import pytest

from pitbird.tasks_lib.model import Trial
from pitbird.tasks_lib.rollout.records import Recorder
from pitbird.warehouse import packing
from tests.helpers import FILE, held_by_another_process
from tests.rig import Rig

RUNS = Path(".pitbird/runs")
TABLES = ("trials", "cases", "runs", "arms", "expectations", "scores")


@pytest.fixture
def everything(sql):
    return lambda: {table: sql(f"FROM {table} ORDER BY ALL") for table in TABLES}


@pytest.fixture
def hours(endpoint, pitbird, monkeypatch):
    """The ids of seven stored hours. All but the last are old, and from here on three folders make a pack."""
    rig = Rig(endpoint)
    for hour in range(7):
        recorder, row = Recorder(rig.rollout), {"checked": True, "attempts": 1, "started_at": rig.now}
        trials = [Trial("", "chat", arm, arm, "1", f"c{hour}", 0, "pass", **row) for arm in ("new", "old")]
        recorder.write(rig.rollout.current(), trials, rig.now.replace(hour=hour))
        recorder.close()
    records = sorted((rig.rollout.folder / "records").iterdir())
    for path in records[:-1]:
        os.utime(path, (0, 0))
    pitbird("rollout", "chat")
    return [path.stem for path in records]


@pytest.fixture
def pack(monkeypatch, sql):
    def now():
        monkeypatch.setattr(packing, "FEWEST", 3)
        monkeypatch.setattr(packing, "MOST", 3)
        sql("SELECT 1")
        return sorted(path.name[:4] for path in RUNS.iterdir())

    return now


def test_every_row_stays_whether_the_file_is_current_lost_or_held(hours, everything, pack, pitbird):
    before, status = everything(), pitbird("rollout", "chat", "--json").json
    shutil.copytree(RUNS, "backup")
    assert (pack(), len(before["trials"])) == (["pack", "pack", "prox"], 14)
    for change, state in (
        (FILE.exists, nullcontext()),
        (FILE.unlink, nullcontext()),
        (FILE.exists, held_by_another_process(False)),
    ):
        change()
        with state:
            assert (everything(), pitbird("rollout", "chat", "--json").json) == (before, status)
    shutil.copytree("backup", RUNS, dirs_exist_ok=True)
    assert (everything(), pack()) == (before, ["pack", "pack", "prox"])


def test_a_packed_run_is_shown_reported_and_forgotten(hours, everything, pack, pitbird):
    shown, plan = pitbird("show", hours[1], "--json").json, json.loads((RUNS / hours[1] / "plan.json").read_text())
    before = everything()
    pack()
    with held_by_another_process(False):
        assert pitbird("show", hours[1], "--json").json == shown
    assert json.loads((RUNS / hours[1] / "plan.json").read_text()) == plan
    assert Path(pitbird("report", hours[2]).out.strip()).exists()
    assert everything() == before
    pitbird("forget", hours[0])
    left = {table: [row for row in rows if row["run_id"] != hours[0]] for table, rows in before.items()}
    assert everything() == left
    FILE.unlink()
    assert everything() == left


@pytest.mark.parametrize("name", ["members.json", "result.json", "plans.jsonl", "trials.parquet"])
def test_a_pack_that_is_cut_short_is_named_and_passed_over(hours, pack, pitbird, name):
    pack()
    damaged = min(RUNS.glob("pack-*")) / name
    damaged.write_bytes(damaged.read_bytes()[:-9])
    FILE.unlink()
    ran = pitbird("sql", "SELECT count(*) AS n FROM runs", "--json")
    assert (ran.json, f"{name} is cut short" in ran.err) == ([{"n": 4}], True)


def test_nothing_is_packed_while_it_is_being_read(hours, pack):
    with packing.packed(RUNS.parent):
        assert pack() == ["prox"] * 7
