"""A run's trials as Prefect tasks: a batch of quick ones, or one slow one."""

import asyncio
import contextvars
import errno
import threading
import time
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import AbstractAsyncContextManager
from itertools import groupby, islice
from math import inf

from prefect import task
from prefect.context import AsyncClientContext
from prefect.exceptions import TerminationSignal

from pitbird.flows.prefect_ui import cost_of_the_rest, log, showing_progress, spending
from pitbird.flows.tasks import STEP
from pitbird.tasks_lib.arms.failures import FIXES
from pitbird.tasks_lib.config.reading import Config
from pitbird.tasks_lib.jobs import job_of
from pitbird.tasks_lib.model import UNAFFORDABLE, Key, PitbirdError, Reason, RecordedArm
from pitbird.tasks_lib.runs.engine import Runner
from pitbird.tasks_lib.runs.folder import Run
from pitbird.tasks_lib.runs.forecast import caps_needed
from pitbird.tasks_lib.runs.journal import Journal
from pitbird.tasks_lib.runs.machine import Machine, this_machine
from pitbird.tasks_lib.runs.trials import new_runner, run_all

BATCH = 1000
REMINDER_SECONDS, LAST_GRADES_SECONDS = 10, 3


class Batch:
    """A plain class, so that Prefect does not search each of its trials for futures."""

    def __init__(self, runner: Runner, keys: list[Key], name: str) -> None:
        self.runner, self.keys, self.name = runner, keys, name
        self.has_turn = asyncio.Event()


@task(name="trials", task_run_name="{batch.name}", **STEP)
async def try_batch(batch: Batch) -> None:
    await batch.runner.run(batch.keys, batch.has_turn.set)


def batches(runner: Runner, due: list[Key]) -> Iterator[Batch]:
    plan, cases = runner.plan, runner.cases
    slow_arms = {arm.name for arm in plan.arms if arm.is_slow}

    def slow(key: Key) -> bool:
        return key.arm in slow_arms or cases[key.case_id].runs_code

    done = runner.done - sum(trial.done() for trial in runner.begun.values())
    for alone, keys in groupby(due, slow):
        while some := list(islice(keys, 1 if alone else BATCH)):
            first, span = some[0], f"trials {done + 1} to {done + len(some)}"
            name = f"{first.case_id} on {first.arm}, try {first.repeat}" if alone else span
            done += len(some)
            yield Batch(runner, some, name)


async def _fan_out(runner: Runner, due: list[Key]) -> None:
    """Start the batches. The next is always queued behind the one that is starting its trials, so no slot idles."""
    running: set[asyncio.Task[None]] = set()
    most = sum(arm.slots for arm in runner.plan.arms) + 64
    for batch in batches(runner, due):
        if runner.interrupted:
            break
        if all(lane.stopped for lane in runner.lanes.values()) and not any(map(runner.journal.reply, batch.keys)):
            await runner.run(batch.keys)  # only skips are left to write, which is not worth a task each
            continue
        started = asyncio.create_task(try_batch(batch))
        started.add_done_callback(lambda _, turn=batch.has_turn: turn.set())  # type: ignore[misc]
        running.add(started)
        await batch.has_turn.wait()
        if len(running) >= most:
            await asyncio.wait(running, return_when=asyncio.FIRST_COMPLETED)
        running = {t for t in running if not t.done() or t.exception()}
        if any(t.done() for t in running):
            runner.interrupt()
    ended = await asyncio.gather(*running, return_exceptions=True)
    await runner.run(list(runner.begun))  # those whose batch never came
    for outcome in ended:
        if outcome:
            raise outcome


def _machine(run: Run, config: Config) -> AbstractAsyncContextManager[Machine]:
    if not config.run.dask:
        return this_machine(run.plan.sandbox)
    try:
        from pitbird.flows.cluster import cluster
    except ImportError:
        fix = "Install pitbird with `[dask]` after its name."
        raise PitbirdError("[run] dask", "the `dask` extra is not installed", fix) from None
    return cluster(config.run.dask, run.plan.sandbox)


async def _all_trials(
    run: Run, journal: Journal, config: Config, started: list[Runner], stop: "Future[None]"
) -> PitbirdError | None:
    plan, loop = run.plan, asyncio.get_running_loop()
    loop.set_default_executor(ThreadPoolExecutor(sum(arm.slots for arm in plan.arms) + 64))
    async with AsyncClientContext.get_or_create(), _machine(run, config) as machine:
        runner = await new_runner(run, journal, job_of(plan), machine)
        started.append(runner)
        asyncio.wrap_future(stop).add_done_callback(lambda _: runner.interrupt())
        async with showing_progress(runner):
            error = await run_all(runner, _fan_out)
    log(f"{runner.done:,} of {plan.trial_count:,} trials ended; {spending(runner)}.")
    decided = {key.arm for key, tally in journal.ledger.trials.items() if tally.reason == Reason.STOPPED_EARLY}
    for lane in (lane for name, lane in runner.lanes.items() if name not in decided):
        if lane.stopped and lane.stopped.detail and plan.kind != "regrade" and not isinstance(lane.arm, RecordedArm):
            fix = "" if error else FIXES.get(lane.stopped.reason, "")
            log(f"{lane.arm.name} stopped: {lane.stopped.detail.rstrip('.')}. {fix}".strip(), on_terminal=not error)
    if plan.kind == "run" and any(tally.reason in UNAFFORDABLE for tally in journal.ledger.trials.values()):
        log(f"To try the rest: pitbird resume {run.id} {caps_needed(cost_of_the_rest(runner))}".strip())
    return error


def run_trials(run: Run, journal: Journal, config: Config) -> PitbirdError | None:
    """Run the trials. Returns the error of an arm that could not start, which is raised once the run is stored.

    The event loop has a thread of its own, so Ctrl-C or a cancellation lands here and can stop it in good order.
    """
    stop: Future[None] = Future()
    ended: Future[PitbirdError | None] = Future()
    started: list[Runner] = []

    def work() -> None:
        try:
            ended.set_result(asyncio.run(_all_trials(run, journal, config, started, stop)))
        except BaseException as crash:
            ended.set_exception(crash)

    threading.Thread(target=contextvars.copy_context().run, args=(work,), daemon=True).start()
    try:
        error = ended.result()
    except BaseException:
        if not ended.done():
            stop.set_result(None)
            _wait_for_calls(run, started, ended)
        raise
    if journal.disk_full:
        raise OSError(errno.ENOSPC, "No space left on device", str(journal.path))
    return error


def _wait_for_calls(run: Run, started: list[Runner], ended: "Future[PitbirdError | None]") -> None:
    """Wait for the calls in flight. Prefect kills a cancelled run after half a minute, so progress is logged."""

    def in_flight() -> int:
        return sum(runner.in_flight for runner in started)

    go_on = f"Go on with: pitbird resume {run.plan.parent if run.plan.kind == 'retest' else run.id}"
    reminded = -inf
    while in_flight() and not ended.done():
        try:
            if time.monotonic() - reminded > REMINDER_SECONDS:
                reminded = time.monotonic()
                log(
                    f"Waiting for {in_flight()} calls in flight, which are paid for. If this process is ended first, "
                    "or on Ctrl-C again, their replies are lost and a resume buys them again."
                )
                log(go_on, on_terminal=False)
            wait([ended], 0.1)
        except TerminationSignal:  # `serve` cancels a flow that has had the terminal's Ctrl-C already
            continue
        except KeyboardInterrupt:
            log(f"Gave up {in_flight()} calls in flight. They stay charged to the budget.")
            raise
    log(f"Stopped, and every reply that came is saved. {go_on}", on_terminal=False)
    wait([ended], LAST_GRADES_SECONDS)
