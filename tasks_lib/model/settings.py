"""The settings that are stored with a run, and the ranges of values that settings take."""

from typing import Annotated, Literal

from msgspec import Meta

from pitbird.tasks_lib.model.record import Record

Count = Annotated[int, Meta(ge=1)]
Amount = Annotated[float, Meta(ge=0, le=1e9)]
Seconds = Annotated[float, Meta(gt=0, le=86_400)]
Share = Annotated[float, Meta(ge=0, le=1)]
Limit = Annotated[float, Meta(gt=0, lt=1)]
Points = Annotated[float, Meta(ge=0, le=100)]
Concurrency = Annotated[int, Meta(ge=1, le=1024)]
Repeats = Annotated[int, Meta(ge=1, le=1000)]
ApiName = Literal["chat", "responses", "messages"]
EnvName = Annotated[str, Meta(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")]


class Settings(Record, frozen=True, forbid_unknown_fields=True, omit_defaults=False):
    """A table of settings. It is stored in full, so that a later change of default cannot reinterpret it."""


class CompareSettings(Settings, frozen=True):
    min_completion: Share = 0.95
    margin_points: Points = 5
    min_margin_points: Points = 1
    worst_case_points: Points = 10
    confidence: Limit = 0.95
    min_cases: Annotated[int, Meta(ge=2)] = 30
    smoke_losses: Count | None = None
    min_pass_rate: Share = 0.2
    pattern_p: Limit = 0.1
    tag_p: Share = 0.05
    review_sample: Count = 10
    review_flags: Count = 2
    review_pairs: Count = 100
    max_unchecked: Share = 0.2
    single_max_failures: Share = 0.15
    single_pattern_cases: Count = 2
    stop_evidence: Annotated[float, Meta(gt=1)] = 20

    def __post_init__(self) -> None:
        if self.min_margin_points > max(self.margin_points, 1):
            raise ValueError("`min_margin_points` is over `margin_points`, which is the most that applies")


class DriftSettings(Settings, frozen=True):
    method: Literal["detector", "fixed"] = "detector"
    baseline_nights: Annotated[int, Meta(ge=2)] = 14
    recent_nights: Count = 3
    drop_points: Points = 8
    alarm: Annotated[float, Meta(gt=30)] = 10_000
    retest: bool = True
    min_completion: Share = 0.8
    blind_nights: Count = 3


class GateSettings(Settings, frozen=True):
    disagreement: Limit = 0.05
    silent_fallback: Limit = 0.001
    incomplete: Limit = 0.01
    max_unjudged: Share = 0.05
    ignore_arguments: tuple[str, ...] = ()


class FaultSettings(Settings, frozen=True):
    truncation: Share = 0.05
    burst: Share = 0.3
    rate_limit_in_burst: Share = 0.08
    spike: Share = 0.02
    spike_seconds: Amount = 10
    seed: int = 0


class SandboxSettings(Settings, frozen=True):
    kind: Literal["auto", "bubblewrap", "landlock", "none"] = "auto"
    timeout: Seconds = 120
    check_timeout: Seconds = 10
    memory_mb: Count = 2048
    output_mb: Count = 16
    read: tuple[str, ...] = ()
