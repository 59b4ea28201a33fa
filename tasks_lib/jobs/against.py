"""`--against RUN`: a baseline that is a stored run's replies, and is never called."""

from collections.abc import Mapping
from pathlib import Path

from msgspec.structs import replace

from pitbird.tasks_lib.arms.kinds import recorded_arm
from pitbird.tasks_lib.config.reading import pick
from pitbird.tasks_lib.jobs.job import Work
from pitbird.tasks_lib.jobs.stored_baseline import baseline_keys, behaviour, offers_of
from pitbird.tasks_lib.model import Arm, Case, PitbirdError, Plan, PromptCase, Request, digest
from pitbird.tasks_lib.runs.folder import Run
from pitbird.tasks_lib.runs.ledger import Offered
from pitbird.tasks_lib.system.figures import counted


def _named(request: Request, home: Path) -> tuple[Run, Arm]:
    source = Run(home, request.against or "")
    source.require_stored()
    arms = {arm.name: arm for arm in source.plan.arms}
    return source, pick(arms, request.baseline or source.plan.baseline or next(iter(arms)), f"arm of run {source.id}")


def with_named_baseline(work: Work, request: Request, home: Path) -> Work:
    """Put the stored arm first. Today's arms are its candidates, less one that only stands for the baseline."""
    source, stored = _named(request, home)
    reworded = sum(_is_reworded(case, source.cases.get(case.id)) for case in work.cases.values())
    arms = [
        arm for arm in work.arms if request.arms or not request.models or arm.name in map(str.strip, request.models)
    ]
    if not reworded:
        arms = [arm for arm in arms if behaviour(arm) != behaviour(stored)] or arms
    if request.repeats and request.repeats > source.plan.repeats:
        problem = f"run {source.id} tried each case {counted(source.plan.repeats, 'time')}"
        raise PitbirdError("--repeats", problem, "Give no more than that.")
    name = f"{stored.name}@{source.id}" if any(arm.name == stored.name for arm in arms) else stored.name
    baseline = replace(recorded_arm(), name=name, model=stored.model, cli_version=stored.cli_version)
    notes = [f"The baseline is {stored.name} as it was in run {source.id}, and is not called."]
    if reworded:
        notes.append(f"It answered the earlier prompt of {counted(reworded, 'case')}.")
    return Work([baseline, *arms], name, work.cases, min(work.repeats, source.plan.repeats), work.notes + notes)


def _is_reworded(case: Case, old: Case | None) -> bool:
    """Whether it asks for the same answer in other words, which is the change that is being tested."""
    same_checks = isinstance(case, PromptCase) and isinstance(old, PromptCase) and _checks(case) == _checks(old)
    return old is not None and same_checks and case.input_hash != old.input_hash


def _checks(case: PromptCase) -> str:
    return digest(case.checks, case.python)


def named_replies(plan: Plan, cases: Mapping[str, Case], home: Path) -> list[Offered]:
    source, stored = _named(plan.request, home)
    pairs = ((case, old) for case in cases.values() if (old := source.cases.get(case.id)))
    shared = [case.id for case, old in pairs if case.input_hash == old.input_hash or _is_reworded(case, old)]
    offers = list(offers_of(source, stored.name, baseline_keys(plan, shared)))
    if 2 * len(offers) < (planned := len(cases) * plan.repeats):
        problem = f"{stored.name} answered only {len(offers):,} of these {planned:,} trials in run {source.id}"
        fix = "Name a run that tried the whole suite. A case must keep its `id`, and either its prompt or its checks."
        raise PitbirdError("--against", problem, fix)
    return offers
