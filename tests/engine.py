"""The runner on its own: a real plan, journal, SDK and grader, with no Prefect, expectations or DuckDB."""

import asyncio
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from pitbird.tasks_lib.config import load_config
from pitbird.tasks_lib.errors import PitbirdError
from pitbird.tasks_lib.plan import Request
from pitbird.tasks_lib.planning import make_plan
from pitbird.tasks_lib.runner.caps import check_affordable
from pitbird.tasks_lib.runner.engine import Runner
from pitbird.tasks_lib.runner.machine import graded, open_lane, this_machine
from pitbird.tasks_lib.runner.opening import open_arms
from pitbird.tasks_lib.runner.references import excuse_broken_cases
from pitbird.warehouse.resuming import reopen
from pitbird.warehouse.rows import trial_rows
from pitbird.warehouse.runs import Run, new_run_id

PASS = {("pass", None)}


@dataclass
class Tried:
    run: Run
    rows: list
    fault: PitbirdError | None
    adapted: list[str]

    @property
    def outcomes(self):
        return {(row.outcome, row.reason) for row in self.rows}

    @property
    def by_case(self):
        return {row.case_id: (row.outcome, row.reason) for row in self.rows}

    def resume(self, usd=None):
        run = Run(load_config(Path.cwd()).home, self.run.id)
        reopen(run, load_config(Path.cwd()), usd)
        return carry_on(run)


def planned(suite, url=None, models=("m",), **options):
    """With no URL, on the arms of pitbird.toml."""
    config = load_config(Path.cwd())
    request = Request(str(suite), models=tuple(models) if url else (), base_url=url, **options)
    plan, cases = make_plan(new_run_id(config.home), request, config, None)
    check_affordable(plan, cases)
    return Run.create(config.home, plan, cases)


def tried(*args, **options):
    return carry_on(planned(*args, **options))


def carry_on(run):
    plan = run.plan

    async def work(journal):
        async with this_machine(plan.sandbox) as machine:
            lanes = {arm.name: await open_lane(arm, plan, machine, Path.cwd()) for arm in plan.arms}
            runner = Runner(plan, run.cases, journal, lanes, partial(graded, plan, machine), run.spent_elsewhere())
            fault = await open_arms(runner)
            await runner.run(plan.order(list(run.cases)))
            await excuse_broken_cases(runner)
        return fault

    with run.journal() as journal:
        fault = asyncio.run(work(journal))
        adapted = [note for notes in journal.ledger.adapted.values() for note in notes]
        return Tried(run, list(trial_rows(run, journal)), fault, adapted)
