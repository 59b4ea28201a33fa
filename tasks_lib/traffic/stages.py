"""A rollout's stage, its history, and when it moves."""

from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from math import log
from pathlib import Path
from typing import Literal

import msgspec

from pitbird.tasks_lib.arms.arm import Arm
from pitbird.tasks_lib.arms.resolve import resolve_arm
from pitbird.tasks_lib.config import Config, pick
from pitbird.tasks_lib.errors import PitbirdError
from pitbird.tasks_lib.files import slug, write_whole
from pitbird.tasks_lib.project import make_home
from pitbird.tasks_lib.records import Record, Verdict, digest
from pitbird.tasks_lib.rules.gate import Seen, criteria
from pitbird.tasks_lib.settings import GateSettings

WINDOW = 300
WINDOW_FAILS_AT = log(10_000)  # each new window is a new chance of a false alarm, so this is far above the gate's bar
NEVER = datetime(2000, 1, 1, tzinfo=UTC)

Name = Literal["shadowing", "canary", "promoted"]


class Stage(Record, frozen=True, omit_defaults=False):
    """`pair` names the two endpoints that the evidence was about. A `held` stage waits for a person."""

    stage: Name
    at: datetime
    why: str
    pair: str
    held: bool = False

    @property
    def id(self) -> str:
        return digest(self.pair, self.at)[:8]


class Rollout:
    def __init__(self, config: Config, name: str, keyed: bool = False) -> None:
        self.config, self.name, self.settings = config, name, pick(config.rollouts, name, "rollout")
        self.gate: GateSettings = self.settings.gate or config.gate
        self.primary, self.candidate = (
            self._arm(arm, keyed) for arm in (self.settings.primary, self.settings.candidate)
        )
        if self.primary.name == self.candidate.name:
            raise PitbirdError(f"rollout {name}", "its primary and candidate are one arm", "Name two.")
        self.pair = digest([(arm.model, arm.base_url, arm.extra_body) for arm in (self.primary, self.candidate)])
        self.folder: Path = make_home(config.root) / "rollouts" / f"{slug(name)}-{digest(name)[:4]}"

    def _arm(self, name: str, keyed: bool) -> Arm:
        if self.config.arms[name].agent or self.config.arms[name].command:
            raise PitbirdError(f"rollout {self.name}", f"{name} is an agent", "Use API arms.")
        return resolve_arm(name, self.config.arms[name], self.config, keyed)

    def history(self) -> list[Stage]:
        try:
            return msgspec.json.decode((self.folder / "stages.json").read_bytes(), type=list[Stage])
        except (OSError, ValueError):
            return []

    def current(self) -> Stage:
        """With any doubt (no history, a damaged one, or a changed model) the primary serves."""
        last = self.history()[-1:]
        return (
            last[0]
            if last and last[0].pair == self.pair
            else Stage("shadowing", NEVER, "It has not moved yet.", self.pair)
        )

    def move(self, to: Name, why: str, at: datetime, held: bool = False, only_from: Stage | None = None) -> bool:
        """`only_from` keeps a scheduled move from undoing a rollback that came while it was deciding."""
        from filelock import FileLock

        self.folder.mkdir(parents=True, exist_ok=True)
        with FileLock(self.folder / "stages.lock"):
            if only_from and self.current() != only_from:
                return False
            write_whole(
                self.folder / "stages.json", msgspec.json.encode([*self.history(), Stage(to, at, why, self.pair, held)])
            )
            return True


def recent_trouble(windows: tuple[Mapping[Seen, int], Mapping[Seen, int]], settings: GateSettings) -> str | None:
    """From the latest requests, and the latest compared ones. Totals alone would bury a late decay."""
    for criterion in (criteria(windows[0], settings)[2], criteria(windows[1], settings)[0]):
        if criterion.failing >= WINDOW_FAILS_AT:
            return f"In the recent window, {criterion.name} is {criterion.events} of {criterion.total}."
    return None


def next_stage(
    stage: Stage, verdict: Verdict, trouble: str | None, shadow_run: str | None, served: timedelta, days: float
) -> tuple[Name, str]:
    """The stage to be in, and why. `served` is how long this stage's own traffic has been going."""
    if stage.held:
        return "shadowing", "It was rolled back, and stays with the primary until `pitbird rollout NAME --restart`."
    if verdict.result == "reject" or trouble:
        return "shadowing", trouble or verdict.reasons[0]
    if stage.stage == "promoted":
        return "promoted", "A sample is still compared with the primary."
    if stage.stage == "shadowing" and verdict.result == "promote":
        return "canary", f"The gate promoted it on {verdict.evidence['requests']:,} mirrored requests."
    if stage.stage == "shadowing" and shadow_run:
        return "canary", f"The gate promoted it in shadow run {shadow_run}."
    left = timedelta(days) - served
    wait = (
        f"The canary has {left / timedelta(1):.1f} more days to run."
        if stage.stage == "canary" and left > timedelta(0)
        else ""
    )
    if verdict.result == "promote" and not wait:
        return "promoted", f"Its own traffic passed the gate over {served / timedelta(1):.1f} days."
    return stage.stage, f"{wait} {'' if verdict.result == 'promote' else verdict.reasons[0]}".strip()
