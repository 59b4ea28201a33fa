"""Writing the folder of a run that is about to start: a new one, a resumed one, a regrade or a retest."""

import dataclasses
from datetime import UTC, datetime

from msgspec.structs import replace

from pitbird.tasks_lib.arms.arm import credentials
from pitbird.tasks_lib.arms.resolve import with_todays_access
from pitbird.tasks_lib.cases.preflight import prepared
from pitbird.tasks_lib.cases.suite import read_suite
from pitbird.tasks_lib.config import Config
from pitbird.tasks_lib.errors import PitbirdError
from pitbird.tasks_lib.plan import Caps, Request, new_run_id
from pitbird.tasks_lib.planning import check_numbers, find_suite, make_plan
from pitbird.tasks_lib.project import make_home
from pitbird.tasks_lib.records import Json
from pitbird.tasks_lib.report.progress import mining_progress
from pitbird.tasks_lib.runner.caps import check_affordable, estimate
from pitbird.tasks_lib.runner.ledger import Graded, Ledger
from pitbird.tasks_lib.secrets import scanner
from pitbird.warehouse.runs import Run
from pitbird.warehouse.sheets import read_sheet

RETEST_REPEATS = 2


def new_run(run_id: str, request: Request, config: Config) -> Run:
    plan, cases = make_plan(run_id, request, config, read_sheet)
    check_affordable(plan, cases)
    scanner.cache_clear()  # its rules are large, and its work is done
    return Run.create(config.home, plan, cases)


def dry_run(request: Request, config: Config) -> Json:
    """A suite that is not mined yet is mined now: that calls no model, and the prompts decide the cost."""
    mine_if_empty(request, config)
    return estimate(*make_plan(new_run_id(), request, config, read_sheet))


def mine_if_empty(request: Request, config: Config) -> str | None:
    """Returns what was mined, in words."""
    suite = find_suite(request, config)
    if not (suite.settings.mine and suite.needs_mining):
        return None
    from filelock import FileLock

    from pitbird.tasks_lib.mining.mine import mine

    with FileLock(make_home(config.root) / "mining.lock"), mining_progress(suite.settings.mine.count) as show:
        mined = mine(config.path(suite.settings.mine.repo), suite.path, suite.settings.mine, config, show)
    reasons = "; ".join(f"{count} as {reason}" for reason, count in mined.reasons) or "none"
    return f"Mined {len(mined.kept)} cases into {suite.path}. Commits dropped: {reasons}."


def reopen(run: Run, config: Config, usd: float | None, tokens: int | None) -> None:
    """A new budget is the total for the run, with what it has spent. One raised in pitbird.toml counts too."""
    check_numbers({"budget": usd, "budget_tokens": tokens})
    plan, cases = run.plan, run.cases
    if plan.kind == "retest":
        raise PitbirdError(
            run.id, "a retest shares the budget of its night", f"Resume that instead: `pitbird resume {plan.parent}`."
        )
    plan = replace(plan, arms=with_todays_access(plan.arms, plan.request, config))
    for arm in plan.arms if plan.kind != "regrade" and not config.run.dask else ():
        credentials(arm)
    usd, tokens = plan.request.budget if usd is None else usd, tokens or plan.request.budget_tokens
    request = dataclasses.replace(plan.request, budget=usd, budget_tokens=tokens)
    usd, tokens = config.run.budget_usd if usd is None else usd, tokens or config.run.budget_tokens
    caps = Caps(plan.caps.usd if usd is None else usd, {arm: tokens or cap for arm, cap in plan.caps.tokens.items()})
    with run.locked(), run.journal() as journal:
        ledger = journal.ledger
        waiting = next((key for key, tally in ledger.trials.items() if tally.reason == "budget"), None)
        if waiting and plan.kind != "regrade":
            check_affordable(replace(plan, caps=_left(caps, ledger)), [cases[waiting.case_id]])
        run.save_plan(replace(plan, caps=caps, request=request))


def _left(caps: Caps, spent: Ledger) -> Caps:
    return Caps(max(caps.usd - spent.usd, 0), {arm: cap - spent.tokens[arm] for arm, cap in caps.tokens.items()})


def regraded(old: Run, config: Config) -> Run:
    """A run of its own, with the old one's replies and today's checks.

    A case that now asks something else is left out.
    """
    plan, cases = old.plan, list(old.cases.values())
    suite = config.suites.get(plan.suite)
    if plan.rule != "gate":
        today = {case.id: case for case in read_suite(config.path(plan.source or ""), config, read_sheet)}
        cases = [today[case.id] for case in cases if case.id in today and case.asked == today[case.id].asked]
    if not cases:
        raise PitbirdError(
            plan.suite, "every case has changed or gone, so no stored reply answers one", "Start a new run."
        )
    left_out = len(old.cases) - len(cases)
    notes = (f"Left out {left_out} cases whose input has changed or gone.",) if left_out else ()
    fresh = replace(
        plan,
        run_id=new_run_id(),
        started_at=datetime.now(UTC),
        kind="regrade",
        rule="compare" if plan.rule == "drift" else plan.rule,
        parent=plan.parent if plan.kind == "regrade" else old.id,
        planned=dict.fromkeys(plan.planned, len(cases) * plan.repeats),
        notes=notes,
        compare=suite.compare if suite else plan.compare,
        gate=config.gate,
        sandbox=config.sandbox,
    )
    kept = {case.id for case in prepared(cases, (), config)[0]}
    run = Run(config.home, fresh.run_id)
    run.folder.mkdir(parents=True)
    with old.locked(), old.journal() as source, run.journal() as journal:
        for _, event in source.events():
            if event.key.case_id in kept and not (isinstance(event, Graded) and source.reply(event.key)):
                journal.write(event)
    run.save_reviews([review for review in old.reviews if review.case_id in kept])
    return Run.create(config.home, fresh, cases)


def retest_of(night: Run, arms: set[str]) -> Run:
    """Twice the night's trials again, within what the night left of its budget."""
    run, plan = Run(night.home, f"{night.id}-retest"), night.plan
    if run.exists:
        return run
    with night.journal() as journal:
        spent = journal.ledger
    repeats = RETEST_REPEATS * plan.repeats
    retest = replace(
        plan,
        run_id=run.id,
        started_at=datetime.now(UTC),
        kind="retest",
        parent=night.id,
        arms=tuple(arm for arm in plan.arms if arm.name in arms),
        planned=dict.fromkeys(sorted(arms), len(night.cases) * repeats),
        repeats=repeats,
        caps=_left(plan.caps, spent),
    )
    return Run.create(night.home, retest, night.cases.values())
