"""A project's history through one-off runs, odd clocks and copies."""

import shlex
import shutil
import zipfile
from datetime import UTC, datetime, timedelta
from fnmatch import fnmatch
from pathlib import Path

import pytest
import yaml

from pitbird.commands.drift import suite_series
from pitbird.flows import deployments
from pitbird.tasks_lib.arms.validation import load_config
from pitbird.tasks_lib.jobs.drift import retest_of
from pitbird.tasks_lib.runs.folder import Run
from pitbird.tasks_lib.runs.lookup import new_run_id
from tests.endpoint import completion, echo, error, number
from tests.helpers import FIX, ROOT, arms, held_by_another_process, numbered_cases, results_csv, write, written_cases

HOME = Path(".pitbird")


@pytest.fixture
def canary(pitbird, endpoint):
    """Fifteen imported nights of an arm that then runs live."""
    server = endpoint(lambda body: completion("", "length") if body["max_tokens"] == 2 else echo(body))
    suite = f'[suites.canary]\ncases = "{numbered_cases(6)}"\narms = ["m"]\nrule = "drift"\nrepeats = 3\n'
    write(
        {"pitbird.toml": arms(server.url, "m", extra="retries = 0") + suite, "r.csv": results_csv(15, [1] * 6, ago=3)}
    )
    pitbird("import", "r.csv", "--suite", "canary", status=0)
    return server


def test_a_one_off_stays_out_of_the_series_a_bad_run_is_forgotten_and_a_state_is_its_own_runs(pitbird, sql, canary):
    one_off = pitbird("run", "canary", "--max-tokens", 2, status=0).out
    assert ("WARMING UP" in one_off, "stays out of its usual series" in one_off) == (True, True)
    assert "STEADY" in pitbird("drift", "canary", status=0).out
    assert len(sql("FROM daily")) == 15

    canary.script = lambda _: "wrong"
    bad = pitbird("run", "canary", "--json", status=1).json["run_id"]
    with held_by_another_process(read_only=True):
        assert f"{bad} and {bad}-retest" in pitbird("forget", bad, status=0).out
    assert sql(f"FROM trials WHERE run_id LIKE '{bad}%'") == list(HOME.glob(f"*/{bad}*")) == []
    assert "no such run" in pitbird("forget", bad, status=2).err

    canary.script = echo
    assert deployments.nightly(return_state=True).name == "Steady"
    canary.script = lambda _: error(500)
    assert deployments.nightly(return_state=True).name == "Inconclusive"


def test_a_retest_shares_the_night_of_a_run_that_was_planned_across_midnight(pitbird, canary, monkeypatch):
    yesterday = f"{datetime.now(UTC) - timedelta(1):%Y%m%d}-235959-999abc"
    monkeypatch.setattr("pitbird.flows.launch.new_run_id", lambda _: yesterday)
    canary.script = lambda body: echo(body) if number(body) else "wrong"
    assert "DRIFTED" in pitbird("run", "canary", status=1).out
    night = Run(HOME.resolve(), yesterday)
    assert night.retest.plan.night == night.plan.night == retest_of(night, {"m"}).plan.night


@pytest.mark.parametrize("forgotten", [False, True])
def test_a_reset_after_a_run_on_a_fast_clock_leaves_the_next_night_watched(pitbird, canary, monkeypatch, forgotten):
    fast = f"{datetime.now(UTC) + timedelta(days=2):%Y%m%d-%H%M%S}-999fff"
    with monkeypatch.context() as clock:
        clock.setattr("pitbird.flows.launch.new_run_id", lambda _: fast)
        pitbird("run", "canary", status=0)
    pitbird("drift", "canary", "--reset", status=0)
    if forgotten:
        pitbird("forget", fast, status=0)
    night = pitbird("run", "canary", "--json", status=0).json["run_id"]
    home = HOME.resolve()
    watched = suite_series(load_config(Path.cwd()), "canary")[0]
    assert watched["m"].days == [Run(home, night).plan.night]
    assert watched["m"].nights[0].trials.sum() == 18


def test_the_example_workflow_runs_two_nights_through_an_archive_of_files(
    pitbird, endpoint, sql, tmp_path, monkeypatch
):
    steps = yaml.safe_load((ROOT / "examples/nightly.yml").read_text())["jobs"]["canary"]["steps"]
    commands = [line.partition(" || ")[0] for step in steps for line in step.get("run", "").splitlines()]
    kept, *left_out = steps[-1]["with"]["path"].split()
    url = endpoint(lambda _: FIX).url
    for night in (1, 2):
        (checkout := tmp_path / f"runner-{night}").mkdir()
        monkeypatch.chdir(checkout)
        written_cases("one", "two")
        write({"pitbird.toml": arms(url, "m") + '[suites.canary]\ncases = "cases"\nrule = "drift"\nrepeats = 1'})
        if night == 2:
            shutil.unpack_archive(tmp_path / "history.zip", kept)
        for command in (command for command in commands if command.startswith("pitbird ")):
            pitbird(*shlex.split(command)[1:], status=0)
        with zipfile.ZipFile(tmp_path / "history.zip", "w") as archive:
            for path in filter(Path.is_file, Path(kept).rglob("*")):
                if not any(fnmatch(str(path), pattern[1:]) for pattern in left_out):
                    archive.write(path, path.relative_to(kept))
    assert [row["passed"] for row in sql("FROM scores")] == [2, 2]
    assert "Warming up" in Path("summary.md").read_text()


def test_a_half_copied_run_is_named_and_passed_over(pitbird, endpoint, sql):
    options = ("run", numbered_cases(3), "--model", "m", "--base-url", endpoint().url, "--json")
    good = pitbird(*options, status=0).json["run_id"]
    names = ("plan.json", "result.json", "trials.parquet", "cases.parquet")
    for name, cut in ((name, cut) for name in names for cut in (None, 0, 40)):
        half = shutil.copytree(HOME / "runs" / good, HOME / "runs" / new_run_id(HOME))
        write({name: None if cut is None else (half / name).read_bytes()[:cut]}, half)
        shown = pitbird("show", "--json", status=0)
        assert (shown.json["run_id"], f"{half.name} is passed over: {name}" in shown.err) == (good, True)
        if name != "plan.json":
            assert half.name in pitbird("sql", "FROM trials", status=0).err
        if cut != 40 or name != names[-1]:
            pitbird("forget", half.name, status=0)
    pitbird(*options, status=0)
    with held_by_another_process(read_only=False):
        assert [row["passed"] for row in sql("FROM scores")] == [3, 3]
    write({"journal.jsonl": None}, HOME / "runs" / good)
    assert "a second time" in pitbird("resume", good, status=2).err
