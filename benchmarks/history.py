"""Reading a large history: start-up, `show` and `sql`, `drift` and the report."""

import shutil
import time
from datetime import UTC, datetime
from itertools import product
from pathlib import Path

from playwright.sync_api import sync_playwright

from benchmarks.measure import PITBIRD, endpoint, folder, measure, median_of, write_cases
from pitbird.tasks_lib.arms.kinds import arm_from
from pitbird.tasks_lib.config.schema import ArmSettings
from pitbird.tasks_lib.model import Caps, Plan, Request, Trial
from pitbird.tasks_lib.runs.folder import Run
from pitbird.tasks_lib.runs.lookup import new_run_id
from pitbird.warehouse.store import store_records
from tests.helpers import results_csv


def store_simulated_runs(home, runs, cases):
    arms = tuple(arm_from(name, ArmSettings(name), "simulated") for name in "ab")
    for _ in range(runs):
        plan = Plan(
            new_run_id(home),
            "large",
            datetime.now(UTC),
            "compare",
            arms,
            {"a": cases, "b": cases},
            Request("large"),
            Caps(0, {}),
            baseline="a",
        )
        trials = [
            Trial(
                plan.run_id,
                "large",
                arm,
                arm,
                "simulated",
                f"c{n}",
                1,
                "pass" if n % 9 else "soft_fail",
                True,
                1,
                answer=f"answer {n}",
                cost_usd=1e-4,
                seconds=n % 97 / 50,
            )
            for arm, n in product("ab", range(cases))
        ]
        store_records([(Run.create(home, plan), trials)])


def main():
    with folder() as here, endpoint() as url:
        print(f"--help: {median_of(9, PITBIRD, '--help', cwd=here)}")
        store_simulated_runs(here / ".pitbird", 10, 50_000)
        print(f"Over a million trials: show {median_of(5, PITBIRD, 'show', cwd=here)}", end="; ")
        print(
            f"sql over all of scores {median_of(5, PITBIRD, 'sql', 'FROM scores', cwd=here)}; "
            f"check {measure(PITBIRD, 'check', cwd=here)}",
            flush=True,
        )
        options = ("--model", "a", "--model", "b", "--base-url", url, "--concurrency", 64)
        measure(PITBIRD, "run", write_cases(here / "cases.jsonl", 5000), *options, cwd=here)
        written = median_of(3, PITBIRD, "report", cwd=here)
        with sync_playwright() as playwright:
            page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
            started = time.perf_counter()
            page.goto(f"file://{written.out.strip()}")
            page.fill("#search", "ok 4999")
            page.locator("#grid button", has_text="c4999").click()
            opened = time.perf_counter() - started
        print(
            f"A report of 10,000 trials ({Path(written.out.strip()).stat().st_size / 1e6:.1f} MB): "
            f"written in {written}; opened, searched and expanded in {opened:.2f} s"
        )
    with folder() as here:
        (here / "results.csv").write_text(results_csv(1095, [0.99] * 10 + [0.8] * 10))
        imported = measure(PITBIRD, "import", "results.csv", "--suite", "canary", cwd=here)
        print(
            f"Three years of nights: drift {median_of(5, PITBIRD, 'drift', 'canary', cwd=here, ok=(0, 1))}; "
            f"import {imported}"
        )
