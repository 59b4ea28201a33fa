"""An arm's nights on one suite, and the detector run over them."""

from dataclasses import dataclass, field
from datetime import date
from typing import NamedTuple

from pitbird.tasks_lib.model.settings import DriftSettings
from pitbird.tasks_lib.rules.detector import Detector, Night

WATCHED = {
    "cli_version": "CLI version",
    "served_model": "served model",
    "config_hash": "configuration",
    "settings_hash": "the arm's settings",
}


class NightFacts(NamedTuple):
    """What is recorded beside a night's outcomes. Imported nights lack most of it."""

    cli_version: str
    served_model: str | None = None
    config_hash: str | None = None
    settings_hash: str | None = None
    tokens: float | None = None


@dataclass
class DriftSeries:
    """One arm and model on one suite. A case has a column for each of its versions."""

    arm: str
    model: str
    columns: list[str]
    days: list[date]
    nights: list[Night]
    facts: list[NightFacts]
    settings: DriftSettings
    blind: list[date] = field(default_factory=list)  # days on which no run completed enough trials
    silent: date | None = None  # the night of the run in question, if that run did not
    twin: str | None = None  # the same agent and model, bare if this one is configured and the reverse
    configured: bool = False

    def __post_init__(self) -> None:
        self.detector = Detector(len(self.columns), len(self.nights), self.settings)
        self.wants_retest = False
        for night in self.nights:
            if night is self.nights[-1]:
                self.wants_retest = not night.retest and self.detector.wants_retest(night)
            self.detector.add(night)
