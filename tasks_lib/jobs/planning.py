"""From a request to a plan. All that can be refused is refused here, before any money is spent."""

import dataclasses
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime
from typing import NamedTuple

import msgspec

from pitbird.tasks_lib.arms.keys import withheld_note
from pitbird.tasks_lib.arms.selection import choose_arms
from pitbird.tasks_lib.arms.validation import check_url
from pitbird.tasks_lib.config.case_table import rooted
from pitbird.tasks_lib.config.project import make_home
from pitbird.tasks_lib.config.reading import Config
from pitbird.tasks_lib.config.schema import SuiteSettings
from pitbird.tasks_lib.config.suites import Suite, find_suite
from pitbird.tasks_lib.config.validate import convert
from pitbird.tasks_lib.jobs import job_for_request, job_for_rule
from pitbird.tasks_lib.jobs.job import tables_for
from pitbird.tasks_lib.model import AgentArm, ApiArm, Case, Json, PitbirdError, Plan, PromptCase, Request
from pitbird.tasks_lib.model.history import History
from pitbird.tasks_lib.model.settings import Amount, Concurrency, Count, Repeats
from pitbird.tasks_lib.runs.caps import caps_for, check_affordable
from pitbird.tasks_lib.runs.expected import expected_trial
from pitbird.tasks_lib.runs.folder import Run
from pitbird.tasks_lib.runs.forecast import forecast
from pitbird.tasks_lib.runs.ledger import Ledger, Offered
from pitbird.tasks_lib.runs.lookup import find_run, new_run_id
from pitbird.tasks_lib.system.text import brief

MAX_TRIALS, EXAMPLE_CHARS = 2_000_000, 600
RANGES = {"budget": Amount, "budget_tokens": Count, "repeats": Repeats, "concurrency": Concurrency, "max_tokens": Count}


def check_numbers(options: Json) -> None:
    for name, kind in RANGES.items():
        if options.get(name) is not None:
            convert(options[name], kind, f"--{name.replace('_', '-')}")


def checked_suite(request: Request, config: Config) -> Suite:
    """Check the options, and find the suite that they name."""
    check_numbers(dataclasses.asdict(request))
    if request.base_url:
        check_url("--base-url", request.base_url)
    if (name := request.key_env) and name not in os.environ and not re.fullmatch(r"[A-Z_][A-Z0-9_]*", name):
        fix = "Give the variable's name, and never the key itself."
        raise PitbirdError("--key-env", "no variable has this name", fix)
    if request.against is not None and not request.against.strip():
        raise PitbirdError("--against", "no run is named", '`pitbird sql "FROM runs"` lists them.')
    if request.against and request.fresh:
        raise PitbirdError("--fresh", "it buys the baseline again, which --against never does", "Leave one out.")
    return find_suite(request, config)


def arms_for(request: Request, suite: SuiteSettings, config: Config) -> list[ApiArm | AgentArm]:
    request = dataclasses.replace(request, baseline=None) if request.against else request  # it names a stored arm
    return choose_arms(request, suite, config, job_for_rule(suite.rule).paired)


class Planned(NamedTuple):
    plan: Plan
    cases: Mapping[str, Case]
    offers: Sequence[Offered]


def against_a_baseline(request: Request, config: Config) -> Request:
    """Make a lone model's request a comparison, on a canary or a case file too."""
    settings = checked_suite(request, config).settings
    if not (baseline := request.baseline or settings.baseline or next(iter((*settings.arms, *config.arms)), None)):
        fix = "Add today's model under [arms] in pitbird.toml."
        raise PitbirdError(request.suite, "there is no arm to compare the model with", fix)
    return dataclasses.replace(request, arms=(baseline,), baseline=baseline, rule="compare")


def make_plan(run_id: str, request: Request, config: Config, history: History) -> Planned:
    suite = checked_suite(request, config)
    job = job_for_request(request, suite.settings)
    request = dataclasses.replace(request, case=rooted(request.case, config.root))
    if request.against and job.paired:
        source = find_run(config.home, request.against, lambda run: run.stored and not run.plan.request.against)
        request = dataclasses.replace(request, against=source.id)
    elif request.against:
        raise PitbirdError("--against", f"{suite.name} is no comparison", 'Name a suite whose `rule` is "compare".')
    chosen = arms_for(request, suite.settings, config)
    arms, baseline, cases, repeats, notes = job.plan_work(request, suite, chosen, config)
    if request.stop_early and not (job.paired and baseline):
        raise PitbirdError("--stop-early", "it needs a comparison of two arms", "Add a baseline, or leave it out.")
    check_size(suite.name, len(cases) * repeats * len(arms))
    past = history(suite.name)
    notes += dict.fromkeys(filter(None, (withheld_note(arm, config) for arm in arms)))
    plan = Plan(
        run_id,
        suite.name,
        datetime.now(UTC),
        job.rule,
        tuple(arms),
        {arm.name: len(cases) * repeats for arm in arms},
        request,
        caps_for(arms, request.budget, request.budget_tokens, config),
        baseline=baseline,
        repeats=repeats,
        source=os.path.relpath(suite.path, config.root),
        notes=tuple(notes),
        compare=suite.settings.compare,
        drift=suite.settings.drift,
        gate=config.gate,
        faults=config.faults,
        sandbox=config.sandbox,
        expected={arm.name: expected_trial(arm, cases.values(), past, config.home) for arm in arms},
    )
    return Planned(plan, cases, job(plan).stored_replies(cases, past, config.home))


def check_size(suite: str, trials: int) -> None:
    if trials > MAX_TRIALS:
        raise PitbirdError(suite, f"this makes more than {MAX_TRIALS:,} trials", "Use fewer cases, arms or repeats.")


def new_run(run_id: str, request: Request, config: Config, history: History = lambda _: ()) -> Run:
    plan, cases, offers = make_plan(run_id, request, config, history)
    check_affordable(plan, cases.values())
    return Run.create(config.home, plan, cases.values(), offers)


def dry_run(request: Request, config: Config, history: History = lambda _: ()) -> Json:
    """Estimate the cost. A suite that is not mined yet is mined now, since the prompts decide it."""
    mine_if_empty(request, config)
    plan, cases, offers = make_plan(new_run_id(config.home), request, config, history)
    ledger = Ledger()
    for offer in offers:
        ledger.add(offer, 0)
    shape = {"suite": plan.suite, "cases": len(cases), "repeats": plan.repeats}
    notes = (*plan.notes, *_example(plan, next(iter(cases.values())), config))
    return shape | forecast(plan, cases, ledger, ledger.spent) | {"notes": notes}


def _example(plan: Plan, case: Case, config: Config) -> Iterator[str]:
    """What the `case` tables make of one row."""
    if isinstance(case, PromptCase) and tables_for(plan.request, plan.arms, config).are_given:
        prompts = {case.asked_by(arm).prompt: f" {arm.name}" for arm in plan.arms}
        for prompt, arm in prompts.items():
            yield f"Case {case.id} asks{arm * (len(prompts) > 1)}: {brief(prompt, EXAMPLE_CHARS)}"
        yield f"Its checks: {brief(msgspec.json.encode(case.written_checks).decode(), EXAMPLE_CHARS)}"


def mine_if_empty(request: Request, config: Config) -> str | None:
    """Mine a suite that has no cases yet, and say in words what was mined."""
    suite = checked_suite(request, config)
    if not (suite.settings.mine and suite.needs_mining):
        return None
    from filelock import FileLock

    from pitbird.tasks_lib.mining.mine import mine, summary

    with FileLock(make_home(config.root) / "mining.lock"):
        mined = mine(config.path(suite.settings.mine.repo), suite.path, suite.settings.mine, config)
    reasons = "; ".join(f"{count} as {reason}" for reason, count in mined.reasons) or "none"
    tested = [f"They are tested with `{mined.test}`."] * bool(mined.test)
    return " ".join([summary(mined, suite.path), *tested, *mined.notes, f"Dropped: {reasons}."])
