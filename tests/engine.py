"""The runner on its own: a real plan, journal, SDK and grader, with no Prefect, expectations or DuckDB."""

import asyncio
from dataclasses import dataclass
from pathlib import Path

from pitbird.tasks_lib.arms.validation import load_config
from pitbird.tasks_lib.jobs import job_of
from pitbird.tasks_lib.jobs.planning import new_run
from pitbird.tasks_lib.jobs.resuming import reopen
from pitbird.tasks_lib.model import PitbirdError, Request
from pitbird.tasks_lib.runs.folder import Run
from pitbird.tasks_lib.runs.lookup import new_run_id
from pitbird.tasks_lib.runs.machine import this_machine
from pitbird.tasks_lib.runs.rows import trial_rows
from pitbird.tasks_lib.runs.trials import new_runner, run_all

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
    return new_run(new_run_id(config.home), request, config)


def tried(*args, **options):
    return carry_on(planned(*args, **options))


def carry_on(run):
    async def in_one_batch(runner):
        await runner.run(runner.plan.order(list(runner.cases)))

    async def work(journal):
        async with this_machine(run.plan.sandbox) as machine:
            return await run_all(await new_runner(run, journal, job_of(run.plan), machine), in_one_batch)

    with run.journal() as journal:
        fault = asyncio.run(work(journal))
        adapted = [note for notes in journal.ledger.adapted.values() for note in notes]
        return Tried(run, list(trial_rows(run, journal)), fault, adapted)
