"""When a rollout moves, and where it stands."""

from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from math import log
from typing import cast

import msgspec

from pitbird.tasks_lib.model import Record, Verdict
from pitbird.tasks_lib.model.evidence import GateEvidence
from pitbird.tasks_lib.model.settings import GateSettings
from pitbird.tasks_lib.rollout.stages import Rollout, Stage, StageName
from pitbird.tasks_lib.rules.gate import RequestResult, criteria

WINDOW = 300
WINDOW_FAILS_AT = log(10_000)  # each new window is a new chance of a false alarm, so this is far above the gate's bar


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


def recent_problem(windows: Sequence[Mapping[RequestResult, int]], settings: GateSettings) -> str | None:
    """Look for a failure in the latest requests and the latest compared ones, which the totals would bury."""
    for criterion in (criteria(windows[0], settings)[2], criteria(windows[1], settings)[0]):
        if criterion.failing >= WINDOW_FAILS_AT:
            return f"In the recent window, {criterion.name} is {criterion.events} of {criterion.total}."
    return None


def next_stage(
    rollout: Rollout, stage: Stage, verdict: Verdict, problem: str | None, shadow_run: str | None, served: timedelta
) -> tuple[StageName, str]:
    """The stage to be in, and why. `served` is how long this stage's own traffic has been going."""
    if stage.rolled_back:
        restart = f"pitbird rollout {rollout.name} --restart"
        return "shadowing", f"It was rolled back, and stays with the primary until `{restart}`."
    if verdict.result == "reject" or problem:
        return "shadowing", problem or verdict.reasons[0]
    if stage.stage == "promoted":
        return "promoted", "A sample is still compared with the primary."
    if stage.stage == "shadowing" and verdict.result == "promote":
        return "canary", f"The gate promoted it on {cast(GateEvidence, verdict.evidence).requests:,} mirrored requests."
    if stage.stage == "shadowing" and shadow_run:
        return "canary", f"The gate promoted it in shadow run {shadow_run}."
    days_left = rollout.settings.canary_days - served / timedelta(1) if stage.stage == "canary" else 0
    wait = f"The canary has {days_left:.1f} more days to run." if days_left > 0 else ""
    if verdict.result == "promote" and not wait:
        return "promoted", f"Its own traffic passed the gate over {served / timedelta(1):.1f} days."
    return stage.stage, f"{wait} {'' if verdict.result == 'promote' else verdict.reasons[0]}".strip()
