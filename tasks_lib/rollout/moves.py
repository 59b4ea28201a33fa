"""When a rollout moves, and where it stands."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from math import log
from typing import NamedTuple, cast

import msgspec

from pitbird.tasks_lib.model import Record, Verdict
from pitbird.tasks_lib.model.evidence import GateEvidence
from pitbird.tasks_lib.model.settings import GateSettings
from pitbird.tasks_lib.rollout.stages import Rollout, Stage, StageName
from pitbird.tasks_lib.rollout.volume import Volume
from pitbird.tasks_lib.rules.criteria import Requests, criteria
from pitbird.tasks_lib.system.figures import counted, dollars, percent

WINDOW, PRIMARY_WINDOW = 300, 20
WINDOW_FAILS_AT = log(10_000)  # each new window is a new chance of a false alarm, so this is far above the gate's bar
MONTH, SHORTEST_SPAN = timedelta(30), timedelta(hours=1)
MISSED = {
    "budget": ("the daily budget", "Raise `daily_budget_usd` or `daily_budget_tokens`."),
    "queue": ("a full queue", "Raise the candidate's `concurrency`, or `queue`."),
    "primary": ("the primary's failures", "Fix the primary or, if it is retired, end the rollout with --finish."),
    "key": ("a proxy that lacks an arm's key, and so does not call that arm", "Restart the proxy with the key."),
}


class RolloutStatus(Record, frozen=True, omit_defaults=False):
    """Where a rollout stands. `due` is the stage that it should be in, and `next` says why."""

    rollout: str
    primary: str
    candidate: str
    stage: StageName
    rolled_back: bool = msgspec.field(name="held")
    why: str
    since: datetime | None
    due: StageName
    next: str
    moved: bool
    verdict: Verdict
    history: list[Stage]
    alarm: str | None
    requests: int
    outside: dict[str, int]
    monthly_saving_usd: float | None
    notes: list[str]


class Findings(NamedTuple):
    """What a stage's traffic shows, beside the gate's verdict on it."""

    served: timedelta  # how long it has been going
    problem: str | None = None  # in the latest requests
    shadow_run: str | None = None  # one that passes the rollout's gate
    blind: str | None = None
    primary_fails: bool = False


class Move(NamedTuple):
    to: StageName
    why: str
    alarm: str | None = None


def recent_problem(latest: Requests, latest_compared: Requests, settings: GateSettings) -> str | None:
    """Look for a failure in the latest requests, which the totals would bury."""
    for criterion in (criteria(latest, settings).incomplete, *criteria(latest_compared, settings).disagreement):
        if criterion.failing >= WINDOW_FAILS_AT:
            return f"In the recent window, {criterion.name} is {criterion.events} of {criterion.total}."
    return None


def blind_spell(volume: Volume) -> str | None:
    if not (volume.is_blind and volume.spell_began):
        return None
    cause, fix = MISSED[volume.spell_cause]
    missed = f"{counted(volume.spell, 'comparison')} could not be made, because of {cause}"
    return f"Nothing has been compared since {volume.spell_began:%Y-%m-%d %H:%M} UTC: {missed}. {fix}"


def next_stage(rollout: Rollout, stage: Stage, verdict: Verdict, found: Findings) -> Move:
    evidence = cast(GateEvidence, verdict.evidence)
    if stage.stage == "finished":
        return Move("finished", "The candidate serves every request, and the primary is not called.")
    if stage.rolled_back:
        restart = f"pitbird rollout {rollout.name} --restart"
        return Move("shadowing", f"It was rolled back, and stays with the primary until `{restart}`.")
    if problem := found.problem or (verdict.reasons[0] if verdict.result == "reject" else None):
        if found.primary_fails and stage.stage != "shadowing":
            return Move(
                stage.stage, f"{problem} It is not rolled back, because the primary is failing.", "Both failing"
            )
        return Move("shadowing", problem)
    if found.blind:
        return Move(stage.stage, found.blind, "Blind")
    if stage.stage == "promoted":
        return Move("promoted", "A sample is still compared with the primary.")
    if stage.stage == "shadowing" and verdict.result == "promote":
        return Move("canary", f"The gate promoted it on {evidence.requests:,} mirrored requests.")
    if stage.stage == "shadowing" and found.shadow_run and evidence.unjudged <= rollout.gate.max_unjudged:
        return Move("canary", f"The gate promoted it in shadow run {found.shadow_run}.")
    days = found.served / timedelta(1)
    days_left = rollout.settings.canary_days - days if stage.stage == "canary" else 0
    wait = f"The canary has {days_left:.1f} more days to run." if days_left > 0 else ""
    if verdict.result == "promote" and not wait:
        return Move("promoted", f"Its own traffic passed the gate over {days:.1f} days.")
    return Move(stage.stage, f"{wait} {'' if verdict.result == 'promote' else verdict.reasons[0]}".strip())


def monthly_requests(volume: Volume) -> float:
    """Of those that can take part."""
    span = volume.last - volume.first if volume.first and volume.last else SHORTEST_SPAN
    return (volume.requests - sum(volume.outside.values())) * (MONTH / max(span, SHORTEST_SPAN))


def volume_notes(volume: Volume, saving: float | None) -> Iterator[str]:
    if not volume.requests:
        return
    compared = f"{volume.compared:,} ({percent(min(volume.compared / volume.requests, 1))})"
    yield f"This stage has seen {counted(volume.requests, 'request')}, and compared {compared}."
    for why, times in sorted(volume.outside.items(), key=lambda item: -item[1]):
        yield f"Outside the rollout, and left to the primary: {times:,} ({percent(times / volume.requests)}), as {why}."
    if times := volume.continued:
        share = f"{times:,} ({percent(times / volume.requests)})"
        yield f"Later turns that only the candidate could serve, checked but not compared: {share}."
    for cause, times in volume.missed.items():
        yield f"Not compared because of {MISSED[cause][0]}: {times:,} ({percent(times / volume.requests)})."
    if saving is not None:
        effect = f"saves about {dollars(saving)}" if saving >= 0 else f"costs about {dollars(-saving)} more"
        yield f"At this traffic, {round(monthly_requests(volume)):,} requests a month, the candidate {effect} a month."
