"""Finding the baseline's trials in earlier runs, so that a new candidate does not pay for them again."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import timedelta
from pathlib import Path

from msgspec.structs import asdict, replace

from pitbird.tasks_lib.arms.prices import cost_of
from pitbird.tasks_lib.model import AgentArm, Arm, Case, Json, Key, PitbirdError, Plan
from pitbird.tasks_lib.model.history import PastArm
from pitbird.tasks_lib.rules.stale_baseline import CHECKED_AGAIN
from pitbird.tasks_lib.runs.folder import Run
from pitbird.tasks_lib.runs.ledger import Offered

REUSED_FOR = timedelta(days=14)
MOST_SOURCES = 5
NEARLY_ALL = 0.9
NO_BEARING = (  # on what an arm answers
    *("name", "api_key_env", "price", "list_priced", "concurrency", "requests_per_minute", "retries", "overridden"),
    *("config_objects", "unset_limits", "project", "withheld"),
)


def behaviour(arm: Arm) -> Json:
    """All of an arm that can change its replies."""
    ignored = NO_BEARING if isinstance(arm, AgentArm) else (*NO_BEARING, "timeout")
    return {name: value for name, value in asdict(arm).items() if name not in ignored}


def recent_replies(plan: Plan, cases: Mapping[str, Case], past: Sequence[PastArm], home: Path) -> list[Offered]:
    """The baseline's graded trials of the last days, in the plan's order, if a candidate is new to the suite."""
    baseline, *candidates = plan.arms
    has_no_version = isinstance(baseline, AgentArm) and baseline.command and not baseline.version_command
    if plan.request.fresh or has_no_version or all(any(_is(arm, other) for other in past) for arm in candidates):
        return []
    found: dict[Key, Offered] = {}
    for source, arm in _sources(plan, past, home):
        with suppress(PitbirdError):
            alike = [case.id for case in cases.values() if _is_unchanged(case, source.cases.get(case.id), arm)]
            missing = (key for key in baseline_keys(plan, alike) if key not in found)
            bought = (offer for offer in offers_of(source, arm.name, missing) if offer.source == source.id)
            found |= {offer.key: _at_todays_price(offer, arm, baseline) for offer in bought}
        if len(found) == plan.planned[baseline.name]:
            break
    return [found[key] for key in baseline_keys(plan, cases) if key in found] if len(found) > CHECKED_AGAIN else []


def _at_todays_price(offer: Offered, then: Arm, now: Arm) -> Offered:
    if then.price == now.price:
        return offer
    return replace(offer, attempt=replace(offer.attempt, cost=cost_of(offer.attempt.usage, now.price)))


def _is(arm: Arm, past: PastArm) -> bool:
    configuration = arm.config_tree if isinstance(arm, AgentArm) else None
    ours = arm.model, arm.settings_hash, arm.cli_version, configuration
    return ours == (past.model, past.settings_hash, past.cli_version, past.config_hash)


def _is_unchanged(case: Case, old: Case | None, arm: Arm) -> bool:
    if old is None or case == old:
        return old is not None
    return (case.asked_by(arm).messages, case.version) == (old.asked_by(arm).messages, old.version)


def _sources(plan: Plan, past: Sequence[PastArm], home: Path) -> list[tuple[Run, Arm]]:
    """The runs to take from: the latest of the fullest first, and none from before a change or a --fresh."""
    baseline, since = plan.arms[0], (plan.started_at - REUSED_FOR).replace(tzinfo=None)
    found: list[tuple[int, Run, Arm]] = []
    for other in sorted((p for p in past if p.started_at > since and _is(baseline, p)), reverse=True):
        run = Run(home, other.run_id)
        with suppress(PitbirdError):
            arm = next(arm for arm in run.plan.arms if arm.name == other.arm)
            if behaviour(arm) == behaviour(baseline):
                found += [(other.replies, run, arm)] * (other.replies > CHECKED_AGAIN and not run.damage)
                if run.plan.request.fresh or (run.plan.baseline_changed and arm.name == run.plan.baseline):
                    break
    full = NEARLY_ALL * max((replies for replies, _, _ in found), default=0)
    found.sort(key=lambda source: -min(source[0], full))
    return [(run, arm) for _, run, arm in found[:MOST_SOURCES]]


def baseline_keys(plan: Plan, case_ids: Iterable[str]) -> Iterator[Key]:
    return (key for key in plan.order(list(case_ids)) if key.arm == plan.baseline)


def offers_of(source: Run, arm: str, keys: Iterable[Key]) -> Iterator[Offered]:
    """What `arm` answered to these trials in a stored run. One that it reused keeps its own source."""
    with source.journal() as journal:
        for key in keys:
            theirs = key._replace(arm=arm)
            tally = journal.ledger.trials.get(theirs)
            if not (tally and tally.finished and (attempt := journal.answer(theirs))):
                continue
            if tally.reused and (offer := journal.offer(theirs)):
                yield replace(offer, key=key)
            else:
                attempt = replace(attempt, raw="", cost=tally.cost)
                yield Offered(key, source.id, attempt, tally.outcome == "pass", tally.started or 0)
