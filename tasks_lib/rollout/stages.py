"""A rollout, its stage and the history of its stages."""

from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal, cast

import msgspec

from pitbird.tasks_lib.arms.resolve import resolve_arm
from pitbird.tasks_lib.config.project import make_home, slug
from pitbird.tasks_lib.config.reading import Config, pick
from pitbird.tasks_lib.model import ApiArm, PitbirdError, Record, digest
from pitbird.tasks_lib.model.settings import GateSettings
from pitbird.tasks_lib.system.files import write_atomically

ANY_PAIR = ""
NEVER = datetime(2000, 1, 1, tzinfo=UTC)

StageName = Literal["shadowing", "canary", "promoted"]


class Stage(Record, frozen=True, omit_defaults=False):
    """A stage for the two endpoints that `pair` names. One that was `rolled_back` waits for a person."""

    stage: StageName
    at: datetime
    why: str
    pair: str
    rolled_back: bool = msgspec.field(default=False, name="held")

    @property
    def id(self) -> str:
        return digest(self.pair, self.at)[:8]


class Rollout:
    def __init__(self, config: Config, name: str, keyed: bool = False) -> None:
        self.config, self.name, self.settings = config, name, pick(config.rollouts, name, "rollout")
        self.gate: GateSettings = self.settings.gate or config.gate
        self.folder = _folder(config.root, name)
        self.folder.mkdir(parents=True, exist_ok=True)
        if self.settings.primary == self.settings.candidate:
            raise PitbirdError(f"rollout {name}", "its primary and candidate are one arm", "Name two.")
        self.primary = self._arm(self.settings.primary, keyed)
        self.candidate = self._arm(self.settings.candidate, keyed)
        self.second_opinion = self.primary.as_second_opinion()
        self.pair = digest([(arm.model, arm.base_url, arm.own_fields) for arm in (self.primary, self.candidate)])

    def _arm(self, name: str, keyed: bool) -> ApiArm:
        if self.config.arms[name].is_agent:
            raise PitbirdError(f"rollout {self.name}", f"{name} is an agent", "Use API arms.")
        return cast(ApiArm, resolve_arm(name, self.config.arms[name], self.config, keyed))

    def history(self) -> list[Stage]:
        return _history(self.folder)

    def current(self) -> Stage:
        """Its stage. With any doubt (no history, a damaged one, or a changed model) the primary serves."""
        last = self.history()[-1:]
        if last and last[0].pair in (self.pair, ANY_PAIR):
            return last[0]
        return Stage("shadowing", NEVER, "It has not moved yet.", self.pair)

    def move(
        self, to: StageName, why: str, at: datetime, rolled_back: bool = False, only_from: Stage | None = None
    ) -> bool:
        """Record a move. `only_from` keeps a scheduled one from undoing a rollback that came meanwhile."""
        stage = Stage(to, at, why, self.pair, rolled_back)
        return _append(self.folder, stage, lambda: only_from in (None, self.current()))


def roll_back(root: Path, name: str) -> bool:
    """Send all traffic to the primary. It needs no config, as that may be broken. False for an unknown name."""
    stage = Stage("shadowing", datetime.now(UTC), "Rolled back by hand.", ANY_PAIR, rolled_back=True)
    return _folder(root, name).exists() and _append(_folder(root, name), stage)


def _folder(root: Path, name: str) -> Path:
    return make_home(root) / "rollouts" / f"{slug(name)}-{digest(name)[:4]}"


def _history(folder: Path) -> list[Stage]:
    try:
        return msgspec.json.decode((folder / "stages.json").read_bytes(), type=list[Stage])
    except (FileNotFoundError, ValueError):
        return []


def _append(folder: Path, stage: Stage, still_due: Callable[[], bool] = lambda: True) -> bool:
    from filelock import FileLock

    with FileLock(folder / "stages.lock"):
        if due := still_due():
            write_atomically(folder / "stages.json", msgspec.json.encode([*_history(folder), stage]))
        return due
