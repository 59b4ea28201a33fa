"""The pipeline: cases, plan, trials, expectations, verdict, DuckDB."""

from collections.abc import Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

from prefect import Flow, State, flow, task
from prefect.states import Completed, Failed

from pitbird.flows.prefect_ui import attach, label, log, tagged
from pitbird.flows.tasks import STEP
from pitbird.flows.trials import run_trials
from pitbird.tasks_lib.config.reading import Config
from pitbird.tasks_lib.jobs import job_of
from pitbird.tasks_lib.jobs.planning import checked_suite, mine_if_empty, new_run
from pitbird.tasks_lib.model import PitbirdError, Request, Verdict, worst
from pitbird.tasks_lib.report.markdown import escaped_rows, run_markdown
from pitbird.tasks_lib.report.sections import run_report
from pitbird.tasks_lib.runs.damage import DRAFT
from pitbird.tasks_lib.runs.folder import Run
from pitbird.tasks_lib.runs.journal import Journal
from pitbird.tasks_lib.runs.rows import case_rows, trial_rows
from pitbird.tasks_lib.system.notify import Notice, send_notice
from pitbird.tasks_lib.system.scratch import sweep
from pitbird.tasks_lib.system.text import plain
from pitbird.warehouse import checker, history, store
from pitbird.warehouse.checker import Checked
from pitbird.warehouse.queries.past_arms import past_arms
from pitbird.warehouse.queries.summary import summarize

ALARMS = ("Drifted", "Blind", "No replies")
NEED_ATTENTION = (*ALARMS, "Reject", "Hold", "Inconclusive")
DESCRIPTION = "Try every case on every arm, check and store the rows, and give a verdict."
SCORE_COLUMNS = "arm model passed planned pass_rate completion_rate cost_usd cost_per_pass p50_seconds"


@task(name="mine cases", task_run_name="mine cases", **STEP)
def mine_cases(request: Request, config: Config) -> None:
    if message := mine_if_empty(request, config):
        log(message)


@task(name="read cases and plan", task_run_name="read cases and plan", **STEP)
def plan_run(run: Run, request: Request | None, config: Config) -> None:
    """Write the plan, unless there is one: the run was prepared while Prefect started, or is being resumed."""
    if request and not run.exists:
        new_run(run.id, request, config, partial(past_arms, config.home))
    plan = run.plan
    log(f"Run {run.id}: {plan.case_count:,} cases x {plan.repeats} on {', '.join(arm.name for arm in plan.arms)}.")


@task(name="collect rows", task_run_name="collect rows", **STEP)
def collect_rows(run: Run, journal: Journal) -> None:
    with closing(history.in_memory()) as db:
        store.draft(db, run, trial_rows(run, journal), case_rows(run), journal.ledger)


@task(name="check expectations", task_run_name="check expectations", **STEP)
def check_expectations(run: Run) -> list[Checked]:
    return store.check_drafts([run])


@task(name="decide", task_run_name="decide", **STEP)
def decide(run: Run, tables: str = "") -> list[Verdict]:
    """Apply the rule. A resume that changed no grade keeps its verdicts, whatever the rule is today."""
    return (store.standing_verdicts(run) if tables else []) or store.judge(run, tables)


@task(name="load into DuckDB", task_run_name="load into DuckDB", **STEP)
def load(run: Run) -> None:
    if not store.load(run.home):
        log("Another process holds history.duckdb. The run is stored, and goes into that file when it is next free.")


@task(name="notify", task_run_name="notify", **STEP)
def notify(config: Config, notices: Sequence[Notice]) -> None:
    for line in filter(None, (send_notice(config, notice) for notice in notices)):
        log(line)


def execute_run(run: Run, config: Config) -> tuple[list[Verdict], PitbirdError | None]:
    """Try, check, judge and store a planned run. Returns its verdicts, and the error of an arm that could not start."""
    with run.locked():
        with run.journal() as journal:
            error = run_trials(run, journal, config)
            collect_rows(run, journal)
        checked = check_expectations(run)
        verdicts = decide(run, DRAFT)
        store.publish(run, checked, verdicts)
    load(run)
    return verdicts, error


def evaluate(config: Config, run_id: str, request: Request | None) -> list[Verdict]:
    """The body of every flow that runs trials. With the id of a run that was begun, it goes on from the journal."""
    checker.start()
    sweep()
    run = Run(config.home, run_id)
    if request and not run.exists and checked_suite(request, config).needs_mining:
        mine_cases(request, config)
    plan_run(run, request, config)
    plan, job = run.plan, job_of(run.plan)
    against = f" against {plan.baseline}" if plan.baseline else ""
    label(f"{plan.suite}: {', '.join(plan.candidates)}{against}", ["pitbird", plan.rule, f"suite:{plan.suite}"])
    verdicts, error = execute_run(run, config)
    if retest := job.retest(run, verdicts):
        log(f"Tonight looks worse than usual for {', '.join(retest.plan.planned)}, so it is retested.")
        execute_run(retest, config)
        verdicts = decide(run)
        store.replace_verdicts(run, verdicts)
    for verdict in verdicts:
        log(f"{verdict.arm}: {verdict.result}. {verdict.reasons[0]}", on_terminal=False)
    if notices := job.notices(verdicts):
        notify(config, notices)
    with store.tables_of([run]) as db:
        summary = summarize(db, run)
    markdown = run_markdown(run_report(summary, job))
    scores = escaped_rows([{name: row[name] for name in SCORE_COLUMNS.split()} for row in summary["scores"]])
    attach(plan.suite, markdown, {"scores": scores, "expectations": summary["expectations"]})
    if error and not has_drifted(verdicts):
        raise error
    if error:
        log(str(error))
    return verdicts


def has_drifted(verdicts: Sequence[Verdict]) -> bool:
    """Whether an arm has drifted. That names the flow run's state, whatever else went wrong."""
    return any(verdict.result == "drifted" for verdict in verdicts)


def final_state(verdicts: Sequence[Verdict]) -> State[Any]:
    """A state that is named for the verdict. The UI colours by type alone, so what needs attention is Failed."""
    result = worst(verdict.result for verdict in verdicts)
    message = plain(" ".join(f"{v.arm}: {v.reasons[0]}" for v in verdicts if v.result == result))
    alarms = {verdict.evidence.alarm(result) for verdict in verdicts}
    name = next((alarm for alarm in ALARMS if alarm in alarms), result.capitalize())
    return (Failed if name in NEED_ATTENTION else Completed)(name=name, message=message)


def pitbird_flow(config: Config) -> Flow[..., State[Any]]:
    """The flow of the command line and of Python. The config is no parameter of it, as Prefect would store that."""

    @flow(name="pitbird", flow_run_name="{run_id}", description=DESCRIPTION, validate_parameters=False)
    def pitbird(root: Path, run_id: str, request: Request | None = None) -> State[Any]:
        """`root` is for the UI to show. `request` is left out for a run that is planned already."""
        return tagged(final_state(evaluate(config, run_id, request)))

    return pitbird
