"""The runner on its own: a real plan, journal, SDK and grader, with no Prefect."""

import asyncio
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from pitbird.tasks_lib.arms.validation import load_config
from pitbird.tasks_lib.jobs import job_of
from pitbird.tasks_lib.jobs.planning import new_run
from pitbird.tasks_lib.jobs.resuming import reopen
from pitbird.tasks_lib.model import PitbirdError, Request
from pitbird.tasks_lib.runs.damage import DRAFT
from pitbird.tasks_lib.runs.folder import Run
from pitbird.tasks_lib.runs.lookup import new_run_id
from pitbird.tasks_lib.runs.machine import this_machine
from pitbird.tasks_lib.runs.rows import case_rows, trial_rows
from pitbird.tasks_lib.runs.trials import new_runner, run_all
from pitbird.warehouse import history, store
from pitbird.warehouse.queries.past_arms import past_arms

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

    @property
    def spent(self):
        return sum(row.cost_usd for row in self.rows)

    def resume(self, usd=None, **options):
        run = Run(load_config(Path.cwd()).home, self.run.id)
        reopen(run, load_config(Path.cwd()), usd, **options)
        return carry_on(run)

    def store(self):
        """Check, judge and store it, as the flow would. Returns the verdicts."""
        with self.run.journal() as journal, closing(history.in_memory()) as db:
            store.draft(db, self.run, self.rows, case_rows(self.run), journal.ledger)
        checked, verdicts = store.check_drafts([self.run]), store.judge(self.run, DRAFT)
        store.publish(self.run, checked, verdicts)
        return verdicts


def planned(suite, url=None, models=("m",), **options):
    """With no URL, on the arms of pitbird.toml."""
    config = load_config(Path.cwd())
    request = Request(str(suite), models=tuple(models) if url else (), base_url=url, **options)
    return new_run(new_run_id(config.home), request, config, partial(past_arms, config.home))


def tried(*args, **options):
    return carry_on(planned(*args, **options))


def carry_on(run):
    async def in_one_batch(runner, keys):
        await runner.run(keys)

    async def work(journal):
        async with this_machine(run.plan.sandbox) as machine:
            return await run_all(await new_runner(run, journal, job_of(run.plan), machine), in_one_batch)

    with run.journal() as journal:
        fault = asyncio.run(work(journal))
        adapted = [note for notes in journal.ledger.adapted.values() for note in notes]
        return Tried(run, list(trial_rows(run, journal)), fault, adapted)
