"""What people see while a flow runs: the log, the progress bar, and the run's page in the Prefect UI."""

import asyncio
import logging
import re
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager, suppress
from typing import Any, cast

from prefect import State, artifacts, get_run_logger
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.filters import ArtifactFilter
from prefect.context import FlowRunContext, get_run_context
from prefect.runtime import flow_run

from pitbird.tasks_lib.model import Json
from pitbird.tasks_lib.runs.engine import Runner
from pitbird.tasks_lib.runs.forecast import ENOUGH_REPLIES, caps_needed, forecast, in_words
from pitbird.tasks_lib.system.status import print_status, progress_bar
from pitbird.tasks_lib.system.text import plain

LOG_SECONDS = 15
NEEDS_ATTENTION, ENDED = "needs-attention", "ended:"


def log(message: str, on_terminal: bool = True) -> None:
    with suppress(SystemExit):  # Prefect's console exits on a closed pipe, which would lose the calls in flight
        get_run_logger().info("%s", plain(message))
    if on_terminal:
        print_status(message)


def not_a_routine_ending(record: logging.LogRecord) -> bool:
    return not (record.levelno == logging.INFO and record.getMessage().startswith("Finished in state Completed"))


@contextmanager
def ignoring_server_errors() -> Iterator[None]:
    """Ignore errors, since a run must not fail because Prefect's server cannot be told about it."""
    with suppress(Exception):
        yield


def label(name: str, tags: Sequence[str]) -> None:
    """Name and tag the flow run. `prefect.tags` would cost each task a request for a concurrency slot."""
    logging.getLogger("prefect.task_runs").addFilter(not_a_routine_ending)
    with ignoring_server_errors():
        _client().update_flow_run(flow_run.id, name=plain(name)[:200], tags=sorted({*flow_run.tags, *map(plain, tags)}))


def tagged(state: State[Any]) -> State[Any]:
    """Tag the flow run with how it ends, in place of how any earlier try did. The UI filters by tag."""
    ending = [ENDED + (state.name or "").lower().replace(" ", "-"), *[NEEDS_ATTENTION] * state.is_failed()]
    with ignoring_server_errors():
        tags = _client().read_flow_run(flow_run.id).tags
        kept = [tag for tag in tags if tag != NEEDS_ATTENTION and not tag.startswith(ENDED)]
        _client().update_flow_run(flow_run.id, tags=kept + ending)
    return state


def _client() -> SyncPrefectClient:
    return cast(SyncPrefectClient, cast(FlowRunContext, get_run_context()).client)


def attach(suite: str, markdown: str, tables: dict[str, list[Json]]) -> None:
    """Attach a verdict and its tables, in place of those of an earlier try at this flow run."""
    key = re.sub(r"[^a-z0-9]+", "-", suite.lower())
    with ignoring_server_errors():
        ours = {"flow_run_id": {"any_": [flow_run.id]}, "key": {"any_": [f"{n}-{key}" for n in ("verdict", *tables)]}}
        for earlier in _client().read_artifacts(artifact_filter=ArtifactFilter.model_validate(ours)):
            _client().delete_artifact(earlier.id)
    with ignoring_server_errors():
        artifacts.create_markdown_artifact(markdown, key=f"verdict-{key}", description="The verdict, with its reasons")
        for name, table in tables.items():
            artifacts.create_table_artifact(table, key=f"{name}-{key}", description=name.capitalize())


@asynccontextmanager
async def showing_progress(runner: Runner) -> AsyncIterator[None]:
    """The expected cost, and a bar on the terminal; in a run that lasts, also a log line and an artifact at times."""
    total, artifact, expected = runner.plan.trial_count, None, cost_of_the_rest(runner)
    for sentence in in_words(expected) if runner.plan.kind != "regrade" else ():
        log(sentence)

    async def warn_if_it_costs_more() -> None:
        """A model that reasons at length costs many times what was expected, and its first replies show it."""
        lanes = [lane for lane in runner.lanes.values() if lane.arm.base_url]
        while any(lane.replies < ENOUGH_REPLIES for lane in lanes):
            await asyncio.sleep(0.1)
        if not caps_needed(expected) and caps_needed(now := cost_of_the_rest(runner)):
            log(" ".join(["It costs more than was expected.", *in_words(now)]))

    async def draw() -> None:
        while True:
            show(runner.done, spending(runner))
            await asyncio.sleep(0.2)

    async def report() -> None:
        nonlocal artifact
        while True:
            await asyncio.sleep(LOG_SECONDS if artifact else 3)
            log(f"{runner.done} of {total} trials, {spending(runner)}", on_terminal=False)
            with ignoring_server_errors():
                artifact = artifact or await artifacts.acreate_progress_artifact(0, description="Trials")
                await artifacts.aupdate_progress_artifact(artifact, 100 * runner.done / total)

    with progress_bar(total, runner.done) as show:
        followers = [asyncio.create_task(follow()) for follow in (draw, report, warn_if_it_costs_more)]
        try:
            yield
        finally:
            for follower in followers:
                follower.cancel()
    if artifact:
        with ignoring_server_errors():
            await artifacts.aupdate_progress_artifact(artifact, 100 * runner.done / total)


def cost_of_the_rest(runner: Runner) -> Json:
    return forecast(runner.plan, runner.cases, runner.ledger, runner.budget.spent)


def spending(runner: Runner) -> str:
    spent, caps = runner.budget.spent, runner.budget.caps
    dollars, tokens = f"${spent.usd:.4f} of ${caps.usd:g}", f"{spent.tokens.total():,} tokens"
    if not any(arm.priced and arm.base_url for arm in runner.plan.arms):
        return tokens
    return f"{dollars}, {tokens}" if caps.tokens else dollars
