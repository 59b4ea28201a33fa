"""Memory and time at the size of a real year: long prompts, a 1 GB case file, and a year of nights and proxy hours."""

import json
import os
import random
import shutil
from contextlib import nullcontext
from datetime import UTC, datetime, timedelta

import duckdb

from benchmarks import peers
from benchmarks.measure import PITBIRD, ROOT, endpoint, folder, measure, median_of, sql, write_cases
from pitbird.tasks_lib.arms.validation import load_config
from pitbird.tasks_lib.model import Trial
from pitbird.tasks_lib.rollout.records import Recorder
from pitbird.tasks_lib.rollout.stages import Rollout
from tests.helpers import FILE, arms, held_by_another_process

WORDS = (ROOT / "docs/methods.md").read_text().encode("ascii", "ignore").decode().split()
NIGHTS, REQUESTS_AN_HOUR = 365, 120
YEAR = '[suites.canary]\ncases = "cases.jsonl"\nrule = "drift"\narms = ["old", "new"]\nrepeats = 3\n'
YEAR += '[rollouts.chat]\nprimary = "old"\ncandidate = "new"\n'
COMMANDS = (("show",), ("sql", "FROM daily WHERE suite = 'canary'"), ("drift", "canary"), ("rollout", "chat"))


def long_prompt(number, ending=""):
    return f"{number} {' '.join(random.Random(number).choices(WORDS, k=10_000))[:49_000]}{ending}"


def run_alone(here, url, name, count):
    """With no Prefect server running."""
    env = {name: value for name, value in os.environ.items() if name != "PREFECT_API_URL"}
    options = ("--model", "m", "--base-url", url, "--price", "0.01/0.01", "--concurrency", 64, "--budget", 100)
    command, env = (PITBIRD, "run", name, *options), env | {"PREFECT_HOME": str(here / "prefect")}
    measure(PITBIRD, "run", write_cases(here / "few.jsonl", 2), *options, cwd=here, env=env, ok=(0, 1))
    if count > 10_000:
        measured = measure(*command, cwd=here, env=env, memory=True)
    else:
        measured = median_of(3, *command, cwd=here, env=env, memory=True)
    assert sql("SELECT DISTINCT passed FROM scores WHERE planned > 2", here) == [{"passed": count}]
    with duckdb.connect(here / ".pitbird/history.duckdb", read_only=True) as db:
        assert db.execute("SELECT count(*) FROM cases WHERE input_chars > 49000").fetchone()[0] >= count
    return measured


def long_prompts(url):
    def write(path, count, ending=""):
        with path.open("w") as file:
            for n in range(count):
                print(json.dumps({"prompt": long_prompt(n, ending), "required": ["ok"]}, ensure_ascii=False), file=file)
        return path

    with folder() as here:
        ours = run_alone(here, url, write(here / "long.jsonl", 2000), 2000)
        command, env = peers.promptfoo(here, url, 2000, ["m"], long_prompt, "contains")
        theirs = median_of(1, *command, "--no-cache", cwd=here, env=env, memory=True)
    shares = (
        f"{ours.seconds / theirs.seconds:.0%} of its time and {ours.megabytes / theirs.megabytes:.0%} of its memory"
    )
    print(f"2,000 prompts of 49 KB, replies of 4 KB: pitbird {ours}; promptfoo {theirs}: {shares}", flush=True)
    with folder() as here:
        path = write(here / "huge.jsonl", 20_500, " 😀")
        print(f"A case file of {path.stat().st_size / 1e9:.2f} GB: {run_alone(here, url, path, 20_500)}", flush=True)


def copy_run(db, source, run_id, at):
    """The same run under another id, at another time, and with other requests if it is the proxy's."""
    (made := source.with_name(run_id)).mkdir()
    then = json.loads((source / "plan.json").read_text())["started_at"]
    for name in ("plan.json", "result.json"):
        text = (source / name).read_text().replace(source.name, run_id)
        (made / name).write_text(text.replace(then[:13], f"{at:%Y-%m-%dT%H}").replace(then[:10], f"{at:%Y-%m-%d}"))
    changed = f"'{run_id}' AS run_id" + f", md5('{run_id}' || case_id)[:16] AS case_id" * ("proxy" in run_id)
    for table, more in (("cases", ""), ("trials", f", TIMESTAMP '{at:%Y-%m-%d %H:%M}' AS started_at")):
        rows = f"SELECT * REPLACE ({changed}{more}) FROM '{source}/{table}.parquet'"
        db.execute(f"COPY ({rows}) TO '{made}/{table}.parquet' (COMPRESSION zstd)")


def store_a_year(here, url):
    """One real night and one simulated hour of a promoted rollout, copied back over a year."""
    (here / "pitbird.toml").write_text(arms(url, "old", "new") + YEAR)
    write_cases(here / "cases.jsonl", 30)
    measure(PITBIRD, "run", "canary", cwd=here)
    rollout, now = Rollout(load_config(here), "chat"), datetime.now(UTC)
    rollout.move("promoted", "For the benchmark.", now - timedelta(NIGHTS + 1))
    recorder, figures = Recorder(rollout), {"cost_usd": 1e-4, "seconds": 0.5, "input_tokens": 90, "output_tokens": 9}
    for n in range(REQUESTS_AN_HOUR):
        rows = [
            Trial("", "chat", arm, arm, "simulated", f"c{n}", 0, "pass", True, 1, started_at=now, **figures)
            for arm in ("new", "old")
        ]
        recorder.write(rollout.current(), rows, now)
    recorder.close()
    measure(PITBIRD, "rollout", "chat", cwd=here, ok=(0, 3))
    night, hour = sorted((here / ".pitbird/runs").iterdir())
    with duckdb.connect() as db:
        for at in (now - timedelta(days) for days in range(1, NIGHTS)):
            copy_run(db, night, f"{at:%Y%m%d-%H%M%S}-000000", at)
        for at in (now - timedelta(hours=hours) for hours in range(1, 24 * NIGHTS)):
            copy_run(db, hour, f"proxy-{at:%Y%m%d-%H%M%S}-000000", at)
    (here / ".pitbird/history.duckdb").unlink()


def read_a_year(here):
    folders = len(list((here / ".pitbird/runs").iterdir()))
    print(
        f"A year in {folders:,} folders: the first load {measure(PITBIRD, 'show', cwd=here, memory=True)}", flush=True
    )
    for name, state in (("free", nullcontext()), ("held by a shell", held_by_another_process(False, here / FILE))):
        with state:
            timed = {c[0]: median_of(3, PITBIRD, *c, cwd=here, memory=True, ok=(0, 3)) for c in COMMANDS}
            assert sql("SELECT count(*) AS n FROM trials", here) == [{"n": NIGHTS * (180 + 48 * REQUESTS_AN_HOUR)}]
        print(
            f"  with the file {name}: {'; '.join(f'{command} {took}' for command, took in timed.items())}", flush=True
        )
    with folder() as there:
        shutil.copytree(here, there / "copy", copy_function=shutil.copyfile)
        print(f"  the first command in a copy: {measure(PITBIRD, 'show', cwd=there / 'copy', memory=True)}")


def main():
    with endpoint("wordy") as url:
        long_prompts(url)
    with endpoint() as url, folder() as here:
        store_a_year(here, url)
        read_a_year(here)
