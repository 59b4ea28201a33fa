"""Starting the pipeline from the command line or from Python, with the slow imports and start-ups side by side."""

import importlib
import time
from collections.abc import Callable, Sequence
from functools import partial

from tenacity import Retrying, retry_if_exception, stop_after_delay, wait_random

from pitbird.flows.server import reporting_to, server_if_needed
from pitbird.tasks_lib.config.reading import Config
from pitbird.tasks_lib.jobs.planning import arms_for, checked_suite, new_run
from pitbird.tasks_lib.jobs.regrading import regraded
from pitbird.tasks_lib.model import FailedExpectationsError, PitbirdError, Request, UnfinishedError
from pitbird.tasks_lib.runs.folder import Run
from pitbird.tasks_lib.runs.lookup import new_run_id
from pitbird.tasks_lib.system.status import print_status
from pitbird.warehouse import checker
from pitbird.warehouse.queries.past_arms import past_arms

BUSY_SECONDS = 90


def start(request: Request, config: Config) -> Run:
    def prepare() -> Run:
        suite = checked_suite(request, config)
        if not suite.needs_mining:
            return new_run(new_run_id(config.home), request, config, partial(past_arms, config.home))
        arms_for(request, suite.settings, config)
        return Run(config.home, new_run_id(config.home))

    return _launch(prepare, config, request)


def resume(
    run: Run, config: Config, budget: float | None = None, budget_tokens: int | None = None, extend: bool = False
) -> Run:
    from pitbird.tasks_lib.jobs.resuming import reopen

    reopen(run, config, budget, budget_tokens, extend)
    return _launch(lambda: run, config)


def regrade(run: Run, config: Config, case: Sequence[str] = ()) -> Run:
    return _launch(lambda: regraded(run, config, case), config)


def _server_is_busy(error: BaseException) -> bool:
    """Whether it is the 503 that Prefect's SQLite gives when several runs start at once."""
    return getattr(getattr(error, "response", None), "status_code", None) == 503


def _stored_since(run: Run, moment: float) -> bool:
    return run.stored and (run.folder / "result.json").stat().st_mtime >= moment


def _launch(prepare: Callable[[], Run], config: Config, request: Request | None = None) -> Run:
    began = time.time()
    checker.start()
    server = server_if_needed()
    run = prepare()
    if server:
        advice = "With `pitbird serve` running, runs start sooner and show in its UI."
        print_status(f"Starting a temporary Prefect server. {advice}", once=True)
    try:
        from pitbird.flows.pipeline import NEED_ATTENTION, pitbird_flow

        for module in ("pitbird.tasks_lib.arms.sdk", "scipy.special") if server else ():
            importlib.import_module(module)  # needed later, and there is nothing else to do until the server is up
        with reporting_to(server):
            while_busy = Retrying(
                retry=retry_if_exception(lambda error: _server_is_busy(error) and not _stored_since(run, began)),
                stop=stop_after_delay(BUSY_SECONDS),
                wait=wait_random(0.1, 1),
                reraise=True,
            )
            state = while_busy(lambda: pitbird_flow(config)(config.root, run.id, request, return_state=True))
            if state.name not in NEED_ATTENTION:
                state.result()
    except (PitbirdError, FailedExpectationsError):
        raise
    except (Exception, KeyboardInterrupt) as error:
        if _stored_since(run, began) and not isinstance(error, KeyboardInterrupt):
            print_status(f"The run is stored, but its flow did not end well: {error!r}")
        elif "Failed to reach API" in str(error):
            fix = "Start it, or unset PREFECT_API_URL (`prefect config unset PREFECT_API_URL`) to use a temporary one."
            raise PitbirdError("Prefect", str(error).rstrip("."), fix) from None
        elif run.exists:
            why = "Stopped" if isinstance(error, KeyboardInterrupt) else f"The run could not finish: {error}"
            message = f"{why}. Every reply that came is saved. Go on with: pitbird resume {run.id}"
            raise UnfinishedError(message) from error
        else:
            raise
    return run
