"""Reading pitbird.toml."""

import dataclasses
import re
import tomllib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar, get_args

from msgspec.structs import replace

from pitbird.tasks_lib.config import schema
from pitbird.tasks_lib.config.project import CONFIG, HOME
from pitbird.tasks_lib.config.user_files import read_text
from pitbird.tasks_lib.config.validate import convert
from pitbird.tasks_lib.model import Json, PitbirdError, suggest
from pitbird.tasks_lib.model.settings import FaultSettings, GateSettings, SandboxSettings

T = TypeVar("T")
ArmCheck = Callable[[str, schema.ArmSettings, Iterable[str]], None]  # the place, the arm, and the keys in its own table

KEY_FIELD = re.compile(r"api_?key|authorization|secret|password|(access|auth)_?token", re.I)
FOR_ONE_HOST = ("api_key_env", "headers", "header_env")


@dataclass(frozen=True)
class Config:
    root: Path
    run: schema.RunSettings = field(default_factory=schema.RunSettings)
    sandbox: SandboxSettings = field(default_factory=SandboxSettings)
    secrets: schema.SecretSettings = field(default_factory=schema.SecretSettings)
    notify: schema.NotifySettings = field(default_factory=schema.NotifySettings)
    gate: GateSettings = field(default_factory=GateSettings)
    faults: FaultSettings = field(default_factory=FaultSettings)
    arms: dict[str, schema.ArmSettings] = field(default_factory=dict)
    suites: dict[str, schema.SuiteSettings] = field(default_factory=dict)
    rollouts: dict[str, schema.RolloutSettings] = field(default_factory=dict)
    watch: dict[str, schema.WatchSettings] = field(default_factory=dict)

    @property
    def home(self) -> Path:
        return self.root / HOME

    def path(self, written: str) -> Path:
        return (self.root / Path(written).expanduser()).resolve()


# Each field of the config but its root is a section of the file: [NAME], or [NAME.ENTRY] where it is a dict.
SECTIONS: dict[str, Any] = {section.name: section.type for section in dataclasses.fields(Config)[1:]}


def pick(named: Mapping[str, T], name: str, what: str) -> T:
    if name not in named:
        fix = suggest(name, named) if named else f"Add it to {CONFIG}; `pitbird init` writes an example."
        raise PitbirdError(CONFIG, f"there is no {what} named {name!r}", fix)
    return named[name]


def read_config(root: Path, check_arm: ArmCheck) -> Config:
    """Read and validate it. What each kind of arm takes is not known at this level, so `check_arm` says."""
    path = root / CONFIG
    if not path.exists():
        return Config(root)
    try:
        data = tomllib.loads(read_text(path, limit=1 << 20))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise PitbirdError(path, f"not valid TOML: {error}", "Correct that line; text needs plain quotes.") from None
    sections: dict[str, Any] = {}
    for name, table in data.items():
        if name not in SECTIONS:
            raise PitbirdError(CONFIG, f"unknown section {name!r}", suggest(name, SECTIONS))
        named, place = get_args(SECTIONS[name]), f"{CONFIG} [{name}]"
        sections[name] = _named(name, table, check_arm) if named else convert(table, SECTIONS[name], place)
    config = Config(root, **sections)
    readable = tuple(str(config.path(folder)) for folder in config.sandbox.read)
    config = dataclasses.replace(config, sandbox=replace(config.sandbox, read=readable))
    _check_names(config)
    return config


def _named(section: str, tables: object, check_arm: ArmCheck) -> dict[str, Any]:
    if not isinstance(tables, dict) or not all(isinstance(table, dict) for table in tables.values()):
        raise PitbirdError(f"{CONFIG} [{section}]", "each entry needs a name", f"Write it as [{section}.NAME].")
    named: dict[str, Any] = {}
    for name, table in tables.items():
        place = f"{CONFIG} [{section}.{name}]"
        whole = _inherit(name, tables, ()) if section == "arms" else table
        named[name] = convert(whole, get_args(SECTIONS[section])[1], place)
        if section == "arms":
            check_arm(place, named[name], table)
    return named


def _inherit(name: str, arms: dict[str, Json], below: tuple[str, ...]) -> Json:
    """Resolve `like`. A price is never inherited, and credentials never follow an arm to another host."""
    if name in below:
        raise PitbirdError(f"{CONFIG} [arms.{name}]", "`like` goes round in a circle", "Remove one of them.")
    own = pick(arms, name, "arm")
    if not isinstance(own.get("like"), str):
        return own
    parent = _inherit(own["like"], arms, (*below, name))
    moved = any(own.get(key, parent.get(key)) != parent.get(key) for key in ("base_url", "agent"))
    left_behind = ("price", "api", "query", *FOR_ONE_HOST) if moved else ("price",)
    if moved and isinstance(body := parent.get("extra_body"), dict):
        parent = parent | {"extra_body": {key: value for key, value in body.items() if not KEY_FIELD.search(key)}}
    if isinstance(own.get("case"), dict) and isinstance(parent.get("case"), dict):
        own = own | {"case": parent["case"] | own["case"]}
    return {key: value for key, value in parent.items() if key not in left_behind} | own


def _check_names(config: Config) -> None:
    arms = [name for suite in config.suites.values() for name in (*suite.arms, suite.baseline) if name]
    arms += [name for rollout in config.rollouts.values() for name in (rollout.primary, rollout.candidate)]
    for name in [*arms, *(watch.arm for watch in config.watch.values())]:
        pick(config.arms, name, "arm")
    for name, rollout in config.rollouts.items():
        if worded := next((arm for arm in (rollout.primary, rollout.candidate) if config.arms[arm].case), None):
            problem = f"the `case` table of {worded} cannot apply to live requests"
            raise PitbirdError(f"{CONFIG} [rollouts.{name}]", problem, "Name an arm that has none.")
    for watch in config.watch.values():
        pick(config.suites, watch.suite, "suite")
