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
STAGES, COUNT = "stages.json", "stages.count"  # the count shows when stages have been lost

StageName = Literal["shadowing", "canary", "promoted", "finished"]


class Stage(Record, frozen=True, omit_defaults=False):
    """A stage for the two endpoints that `pair` names. One that was `rolled_back` waits for a person."""

    stage: StageName
    at: datetime
    why: str
    pair: str
    rolled_back: bool = msgspec.field(default=False, name="held")
    by_hand: bool = False
    retired: str | None = None  # once it is finished, the name of the primary

    @property
    def id(self) -> str:
        return digest(self.pair, self.at)[:8]


def pair_of(*arms: ApiArm) -> str:
    """A hash of what each arm is. Stages that are stored have it, so what it covers for an arm cannot change."""

    def identity(arm: ApiArm) -> tuple[object, ...]:
        fields = ({"reasoning_effort": arm.effort} if arm.effort else {}) | arm.extra_body
        return arm.model, arm.base_url, fields, *([arm.api, arm.query] if arm.api != "chat" or arm.query else [])

    return digest(list(map(identity, arms)))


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
        self.apis = set(self.settings.apis) or {self.primary.api} & {self.candidate.api}
        self.pair = pair_of(self.primary, self.candidate)
        self.identity = digest(self.pair, sorted(self.apis)) if self.apis - {self.primary.api} else self.pair

    def _arm(self, name: str, keyed: bool) -> ApiArm:
        if self.config.arms[name].is_agent:
            raise PitbirdError(f"rollout {self.name}", f"{name} is an agent", "Use API arms.")
        return cast(ApiArm, resolve_arm(name, self.config.arms[name], self.config, keyed))

    def history(self) -> list[Stage]:
        return _history(self.folder, self.name)

    def current(self) -> Stage:
        """Its stage. An edited arm starts again at shadowing, but a retired primary never comes back by itself."""
        last = self.history()[-1:]
        if last and (last[0].pair in (self.identity, ANY_PAIR) or last[0].retired == self.primary.name):
            return last[0]
        return self.unmoved("An arm has changed since it last moved." if last else "It has not moved yet.")

    def unmoved(self, why: str) -> Stage:
        return Stage("shadowing", NEVER, why, self.identity)

    def began(self) -> datetime:
        """When it last started from shadowing. Evidence from before does not count."""
        return max((stage.at for stage in self.history() if stage.stage == "shadowing"), default=NEVER)

    def has_served(self) -> bool:
        return any(stage.pair == self.identity and stage.stage != "shadowing" for stage in self.history())

    def move(
        self, to: StageName, why: str, at: datetime, rolled_back: bool = False, only_from: Stage | None = None
    ) -> bool:
        """Record a move: by hand, or by the gate if `only_from` is given. That keeps it from undoing a later one."""
        retired = self.primary.name if to == "finished" else None
        stage = Stage(to, at, why, self.identity, rolled_back, not only_from, retired)
        return _append(self.folder, self.name, stage, lambda: not only_from or only_from == self.current())


def roll_back(root: Path, name: str) -> bool:
    """Send all traffic to the primary. It needs no config, as that may be broken. False for an unknown name."""
    stage = Stage("shadowing", datetime.now(UTC), "Rolled back by hand.", ANY_PAIR, rolled_back=True, by_hand=True)
    return _folder(root, name).exists() and _append(_folder(root, name), name, stage)


def _folder(root: Path, name: str) -> Path:
    return make_home(root) / "rollouts" / f"{slug(name)}-{digest(name)[:4]}"


def _history(folder: Path, name: str) -> list[Stage]:
    def stored(file: str, otherwise: bytes) -> bytes:
        try:
            return (folder / file).read_bytes()
        except FileNotFoundError:
            return otherwise

    try:
        expected = int(stored(COUNT, b"0"))  # it is written last, so it is read first
        if len(stages := msgspec.json.decode(stored(STAGES, b"[]"), type=list[Stage])) >= expected:
            return stages
        problem = f"it has {len(stages)} of the rollout's {expected} moves"
    except ValueError as error:
        problem = f"it is damaged ({error})"
    fix = f"Restore it, or set the stage with `pitbird rollout {name} --back` or `--to STAGE`, which keeps a copy."
    raise PitbirdError(folder / STAGES, f"{problem}, so the rollout cannot move", fix)


def _append(folder: Path, name: str, stage: Stage, still_due: Callable[[], bool] = lambda: True) -> bool:
    from filelock import FileLock

    with FileLock(folder / "stages.lock"):
        if not still_due():
            return False
        try:
            stages = [*_history(folder, name), stage]
        except PitbirdError:
            stages = [stage]
            if (folder / STAGES).exists():
                write_atomically(folder / f"damaged-{stage.id}-{STAGES}", (folder / STAGES).read_bytes())
        write_atomically(folder / STAGES, msgspec.json.encode(stages))
        write_atomically(folder / COUNT, b"%d" % len(stages))
        return True
