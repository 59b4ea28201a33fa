"""The flows that prefect.yaml deploys. Each runs in the project's folder, with keys from the worker's environment."""

import inspect
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import wraps
from typing import Any, ParamSpec

from prefect import Flow, State, flow, get_run_logger
from prefect.deployments import run_deployment
from prefect.runtime import flow_run
from prefect.states import Completed, Failed
from tenacity import Retrying, retry_if_exception, stop_after_attempt

from pitbird.flows.pipeline import evaluate, final_state, has_drifted
from pitbird.flows.prefect_ui import attach, label, log, tagged
from pitbird.flows.restart import ending_with_serve
from pitbird.flows.rollouts import advance
from pitbird.tasks_lib.arms.validation import load_config
from pitbird.tasks_lib.config.project import find_root, make_home
from pitbird.tasks_lib.config.reading import Config
from pitbird.tasks_lib.jobs.compare import CompareJob
from pitbird.tasks_lib.jobs.drift import DriftJob
from pitbird.tasks_lib.jobs.job import Job
from pitbird.tasks_lib.jobs.launches import launches
from pitbird.tasks_lib.jobs.planning import against_a_baseline
from pitbird.tasks_lib.jobs.resuming import reopen
from pitbird.tasks_lib.model import FailedExpectationsError, PitbirdError, Request, Verdict, digest
from pitbird.tasks_lib.report.markdown import rollout_markdown
from pitbird.tasks_lib.runs.folder import Run
from pitbird.tasks_lib.runs.lookup import new_run_id
from pitbird.tasks_lib.system.files import write_atomically
from pitbird.tasks_lib.system.notify import Notice, send_notice
from pitbird.tasks_lib.system.status import status_output
from pitbird.tasks_lib.system.text import plain

Parameters = ParamSpec("Parameters")
OPTION = re.compile(r"(pitbird \w+ [^.]*)|--([a-z]+(?:-[a-z]+)*)\b")  # one within a command stays as it is
FORM_FIELDS = ("model", "baseline", "base_url", "price", "budget", "budget_tokens", "key_env", "stop_early", "fresh")


def _deployed(
    name: str, run_name: str | None = None
) -> Callable[[Callable[Parameters, State[Any]]], Flow[Parameters, State[Any]]]:
    """Make a flow whose runs are tagged with how they end. The UI would show all of a docstring as one paragraph."""

    def make(body: Callable[Parameters, State[Any]]) -> Flow[Parameters, State[Any]]:
        @wraps(body)
        def run(*args: Parameters.args, **kwargs: Parameters.kwargs) -> State[Any]:
            try:
                return tagged(body(*args, **kwargs))
            except PitbirdError as error:
                return tagged(Failed(message=plain(error)))

        description = (inspect.getdoc(body) or "").partition("\n\nArgs:")[0]
        return flow(name=name, flow_run_name=run_name, description=description)(run)

    return make


def _in_the_forms_words(message: str) -> str:
    def field(option: re.Match[str]) -> str:
        name = (option[2] or "").replace("-", "_")
        return f"`{name}`" if name in FORM_FIELDS else option[0]

    return OPTION.sub(field, message)


def _is_a_crash(error: BaseException) -> bool:
    return isinstance(error, Exception) and not isinstance(error, PitbirdError | FailedExpectationsError)


def _evaluate(config: Config, request: Request) -> list[Verdict]:
    """Run a request. A flow run that is retried, by Prefect or from the UI, goes on with the run that it began."""
    memo = make_home(config.root) / "flow-runs" / digest(flow_run.id, request.suite)
    if not memo.exists():
        write_atomically(memo, new_run_id(config.home).encode())
    if (run := Run(config.home, memo.read_text())).exists:
        reopen(run, config)
    with ending_with_serve(), status_output(verbose=False):
        return evaluate(config, run.id, request)


@contextmanager
def _isolated(config: Config, name: str, errors: list[str], reword: Callable[[str], str] = str) -> Iterator[None]:
    """Record the error of one suite, watch or rollout, so that the others still run."""
    try:
        yield
    except Exception as error:
        if _is_a_crash(error):
            get_run_logger().exception("%s crashed", name)
        errors.append(f"{name} could not run. {reword(str(error))}")
        log(errors[-1])
        _notify_of_error(config, name, error)


def _config() -> Config:
    """Load the config. One that cannot be read stops every schedule, so a notification says so."""
    root = find_root()
    try:
        return load_config(root)
    except PitbirdError as error:
        _notify_of_error(Config(root), "its schedules", error)
        raise


def _notify_of_error(config: Config, name: str, error: Exception) -> None:
    """Notify, at most once a week for each error."""
    event = (name, getattr(error, "place", ""), flow_run.scheduled_start_time.strftime("%G-%V"))
    if line := send_notice(config, Notice(event, f"pitbird: {name} could not run", str(error))):
        log(line)


@_deployed("new-model", "{suite}: {model}")
def new_model(
    model: str,
    suite: str,
    base_url: str | None = None,
    price: str | None = None,
    budget: float | None = None,
    budget_tokens: int | None = None,
    key_env: str | None = None,
    stop_early: bool = True,
    fresh: bool = False,
    baseline: str | None = None,
) -> State[Any]:
    """Compare a model that has just launched with a suite's baseline.

    Args:
        model: The model's id at its endpoint.
        suite: A suite of pitbird.toml, or the path of a case file or folder.
        base_url: Its OpenAI-compatible endpoint. By default MODEL_BASE_URL, else that of the baseline.
        price: Dollars per million tokens, in and out, such as 0.1/0.5. Needed only if the model has no listed price.
        budget: The most to spend, in dollars.
        budget_tokens: The most tokens for each arm that has no price.
        key_env: The name of the worker's variable that holds the key for base_url. Never the key itself.
        stop_early: Stop as soon as the verdict is clear.
        fresh: Buy every trial of the baseline, and reuse none that is stored.
        baseline: The arm to compare it with. By default the suite's, else the first in pitbird.toml.
    """
    request = Request(
        suite.strip(),
        models=(model.strip(),),
        base_url=(base_url or "").strip() or None,
        key_env=(key_env or "").strip() or None,
        prices=(price,) if price and price.strip() else (),
        budget=budget,
        budget_tokens=budget_tokens,
        fresh=fresh,
        stop_early=stop_early,
        baseline=(baseline or "").strip() or None,
    )
    config = _config()
    errors: list[str] = []
    with _isolated(config, f"{request.models[0]} on {request.suite}", errors, _in_the_forms_words):
        after_a_crash = Retrying(retry=retry_if_exception(_is_a_crash), stop=stop_after_attempt(2), reraise=True)
        return after_a_crash(lambda: final_state(_evaluate(config, against_a_baseline(request, config))))
    return Failed(message=plain(errors[0]))


def _each_suite(job: type[Job], suites: list[str] | None) -> State[Any]:
    config = _config()
    names = suites or job.scheduled_suites(config)
    verdicts: list[Verdict] = []
    errors: list[str] = []
    for name in names:
        with _isolated(config, name, errors):
            verdicts += _evaluate(config, Request(name))
    if len(names) > 1:
        label(", ".join(names), [f"suite:{name}" for name in names])
    if errors and not has_drifted(verdicts):
        return Failed(message=plain(" ".join(errors)))
    idle: State[Any] = Completed(name="Idle", message=f'No suite has rule = "{job.rule}" and arms.')
    return final_state(verdicts) if verdicts else idle


@_deployed("nightly")
def nightly(suites: list[str] | None = None) -> State[Any]:
    """Run the canaries, and fail if one has drifted.

    Args:
        suites: Suites of pitbird.toml. By default, each one with rule = "drift".
    """
    return _each_suite(DriftJob, suites)


@_deployed("weekly")
def weekly(suites: list[str] | None = None) -> State[Any]:
    """Compare the configured arms again.

    Args:
        suites: Suites of pitbird.toml. By default, each one with rule = "compare".
    """
    return _each_suite(CompareJob, suites)


@_deployed("watch", "look for new models")
def watch(deployment: str = "new-model/new-model") -> State[Any]:
    """Start a run for each new model that a [watch.NAME] section matches.

    Args:
        deployment: The deployment to trigger.
    """
    config, started = _config(), []
    errors: list[str] = []
    for name in config.watch:
        with _isolated(config, f"watch.{name}", errors):
            for parameters in launches(config, name):
                key = digest(str(config.root), name, parameters["model"])
                run_deployment(deployment, parameters=parameters, timeout=0, as_subflow=False, idempotency_key=key)
                started.append(parameters["model"])
                log(f"Started {deployment} for {parameters['model']}.")
    if errors:
        return Failed(message=plain(" ".join([*errors, *(f"Started {model}." for model in started)])))
    return Completed(name="Triggered" if started else "Idle", message=plain(", ".join(started)) or "No new model.")


@_deployed("rollout", "move the rollouts")
def rollout(names: list[str] | None = None) -> State[Any]:
    """Load the proxy's records, evaluate the gate, and move each rollout's stage.

    Args:
        names: Rollouts of pitbird.toml. By default, all.
    """
    config = _config()
    ending: State[Any] = Completed(name="Idle", message="No rollout is configured.")
    alarms: list[tuple[str, str]] = []  # each with the name of its state
    errors: list[str] = []
    for name in names or config.rollouts:
        with _isolated(config, name, errors):
            status = advance(config, name)
            message = f"{name} is {status.stage}. {status.next}"
            log(message)
            attach(name, rollout_markdown(status), {})
            ending = Completed(name=status.stage.capitalize(), message=message)
            notice = None
            if status.moved:
                notice = Notice((name, status.since), f"pitbird: {name} is now {status.stage}", status.why)
                alarms += [("Rolled back", f"{name}: {status.why}")] * status.rolled_back
            elif status.alarm:
                event = name, status.since, status.alarm, datetime.now(UTC).date()
                notice = Notice(event, f"pitbird: {name} needs attention", status.next)
                alarms.append((status.alarm, f"{name}: {status.next}"))
            if notice and (line := send_notice(config, notice)):
                log(line)
    if alarms or errors:
        message = plain(" ".join([*(words for _, words in alarms), *errors]))
        return Failed(name=alarms[0][0] if alarms else "Failed", message=message)
    return ending
