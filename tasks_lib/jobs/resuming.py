"""Making a run that was begun ready to go on, here and today."""

import dataclasses
from collections.abc import Collection, Mapping, Sequence

from msgspec.structs import replace

from pitbird.tasks_lib.arms.credentials import credentials
from pitbird.tasks_lib.arms.resumed import with_todays_access
from pitbird.tasks_lib.cases.folders import own_store
from pitbird.tasks_lib.cases.preflight import prove_gradable
from pitbird.tasks_lib.cases.relocating import relocated
from pitbird.tasks_lib.config.reading import Config
from pitbird.tasks_lib.config.schema import SuiteSettings
from pitbird.tasks_lib.jobs import job_of
from pitbird.tasks_lib.jobs.planning import arms_for, check_numbers, check_size
from pitbird.tasks_lib.model import UNAFFORDABLE, AgentArm, AnyArm, Arm, Caps, Case, CodeCase, PitbirdError, Plan
from pitbird.tasks_lib.runs.budget import Spending
from pitbird.tasks_lib.runs.caps import check_affordable
from pitbird.tasks_lib.runs.folder import Run
from pitbird.tasks_lib.runs.ledger import Ledger
from pitbird.tasks_lib.runs.lookup import runs_after


def reopen(run: Run, config: Config, usd: float | None = None, tokens: int | None = None, extend: bool = False) -> None:
    """Update a run's plan so that it can go on.

    A new budget is the total for the run, with what it has spent. One raised in pitbird.toml counts too.
    """
    check_numbers({"budget": usd, "budget_tokens": tokens})
    plan, cases = run.plan, run.cases.only(run.cases)
    if plan.kind == "retest":
        fix = f"Resume that instead: `pitbird resume {plan.parent}`."
        raise PitbirdError(run.id, "a retest shares the budget of its night", fix)
    if plan.kind != "regrade":
        later = [other.plan for other in runs_after(run)]
        plan = replace(plan, arms=with_todays_access(plan, _todays_arms(plan, config), config, later))
        for arm in () if config.run.dask else plan.arms:
            credentials(arm)
    plan = replace(_with_caps(plan, config, usd, tokens), sandbox=config.sandbox)
    with run.locked(), run.journal() as journal:
        trials = journal.ledger.trials
        run.require_whole_journal(journal)
        waiting = [key.case_id for key, tally in trials.items() if tally.reason in UNAFFORDABLE]
        if extend:
            plan, gained = _extended(run, plan, journal.ledger, config)
            cases.update(gained)
            waiting += gained
        if waiting and plan.kind != "regrade":
            spent = Spending.together([journal.ledger.spent, *run.spent_elsewhere()])
            check_affordable(replace(plan, caps=_left(plan.caps, spent)), cases.only(waiting).values())
        if extend:
            run.save_cases(cases.values())
        if any(isinstance(case, CodeCase) for case in cases.values()):
            moved = _relocated_cases(run, cases.values(), config)
            if sum(tally.finished for tally in trials.values()) < plan.trial_count:
                prove_gradable(moved, plan.arms, config)
        run.save_plan(replace(plan, arms=tuple(_relocated_arm(arm, config) for arm in plan.arms)))


def _extended(run: Run, plan: Plan, ledger: Ledger, config: Config) -> tuple[Plan, Mapping[str, Case]]:
    """Add the cases that the suite has gained. A verdict on the others counts as a look that has been taken."""
    gained, notes = job_of(plan).gained_cases(run, config)
    trials = (plan.case_count + len(gained)) * plan.repeats
    check_size(plan.suite, trials * len(plan.arms))
    judged = (plan.case_count,) if ledger.graded >= plan.trial_count else ()
    plan = replace(plan, extended_at=(*plan.extended_at, plan.case_count), earlier_sizes=plan.earlier_sizes + judged)
    plan = replace(plan, planned=dict.fromkeys(plan.planned, trials), notes=(*plan.notes, *notes))
    return plan, gained


def _todays_arms(plan: Plan, config: Config) -> Sequence[Arm]:
    try:
        today = arms_for(plan.request, config.suites.get(plan.request.suite, SuiteSettings("")), config)
    except PitbirdError:
        return []
    return job_of(plan).arms_on_resume(today)


def _with_caps(plan: Plan, config: Config, usd: float | None, tokens: int | None) -> Plan:
    usd, tokens = plan.request.budget if usd is None else usd, tokens or plan.request.budget_tokens
    request = dataclasses.replace(plan.request, budget=usd, budget_tokens=tokens)
    usd, tokens = config.run.budget_usd if usd is None else usd, tokens or config.run.budget_tokens
    caps = Caps(plan.caps.usd if usd is None else usd, {arm: tokens or cap for arm, cap in plan.caps.tokens.items()})
    return replace(plan, caps=caps, request=request)


def _left(caps: Caps, spent: Spending) -> Caps:
    return Caps(max(caps.usd - spent.usd, 0), {arm: cap - spent.tokens[arm] for arm, cap in caps.tokens.items()})


def _relocated_cases(run: Run, cases: Collection[Case], config: Config) -> list[Case]:
    """Look for the cases' git trees where the project is now, and store where they are."""
    source = config.path(run.plan.source or "")
    moved = [relocated(case, source / case.id, config) if isinstance(case, CodeCase) else case for case in cases]
    if moved != list(cases):
        run.save_cases(moved)
    return moved


def _relocated_arm(arm: AnyArm, config: Config) -> AnyArm:
    if isinstance(arm, AgentArm) and arm.project:
        arm = replace(arm, project=str(config.root))
    if isinstance(arm, AgentArm) and arm.config_tree:
        return replace(arm, config_objects=str(own_store(config).folder / "objects"))
    return arm
