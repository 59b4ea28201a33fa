"""The tables of pitbird.toml, with their defaults. Those that are stored with a run are in `model.settings`."""

from typing import Annotated, Literal

from msgspec import Meta

from pitbird.tasks_lib.model import Json, Price
from pitbird.tasks_lib.model.settings import (
    Amount,
    ApiName,
    CompareSettings,
    Concurrency,
    Count,
    DriftSettings,
    EnvName,
    GateSettings,
    Limit,
    Repeats,
    Seconds,
    Settings,
)


class ArmSettings(Settings, frozen=True):
    model: str = ""
    like: str | None = None
    base_url: str | None = None
    api_key_env: EnvName | None = None
    price: Price | None = None
    concurrency: Concurrency | None = None
    requests_per_minute: Annotated[float, Meta(gt=0)] | None = None
    timeout: Seconds | None = None
    retries: Annotated[int, Meta(ge=0, le=20)] = 4
    effort: Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"] | None = None
    headers: dict[str, str] = {}
    header_env: dict[str, EnvName] = {}
    case: Json = {}
    # API arms
    temperature: Annotated[float, Meta(ge=0, le=2)] | Literal["default"] = 0
    max_tokens: Count | None = None
    extra_body: Json = {}
    api: ApiName = "chat"
    query: dict[str, str] = {}
    stream: bool = True
    # Agent arms
    agent: str | None = None
    executable: str | None = None
    command: tuple[str, ...] = ()
    version_command: tuple[str, ...] = ()
    max_turns: Count | None = None
    trial_budget_usd: Annotated[float, Meta(gt=0, le=1e6)] | None = None
    trial_tokens: Count | None = None
    tools: tuple[str, ...] = ("Read", "Edit", "Write", "Bash")
    network: bool | None = None
    env: dict[EnvName, str] = {}
    pass_env: tuple[EnvName, ...] = ()
    config: tuple[str, ...] = ()
    mcp_servers: tuple[str, ...] = ()

    @property
    def is_agent(self) -> bool:
        return bool(self.agent or self.command)


class RunSettings(Settings, frozen=True):
    budget_usd: Amount | None = None
    budget_tokens: Count | None = None
    concurrency: Concurrency = 8
    repeats: Repeats | None = None
    dask: str | None = None


class MineSettings(Settings, frozen=True):
    repo: str = "."
    count: Annotated[int, Meta(ge=1, le=100_000)] = 30
    max_files: Count = 4
    paths: tuple[str, ...] = ()
    since: str | None = None
    test: str | None = None
    setup: str | None = None
    untested: bool = False
    tag: str | None = None
    stability_runs: Annotated[int, Meta(ge=1, le=20)] = 3
    sensitive: tuple[str, ...] | None = None
    fill: bool = False
    suite_seconds: Seconds = 30


class SecretSettings(Settings, frozen=True):
    allow: tuple[str, ...] = ()


class NotifySettings(Settings, frozen=True):
    url_env: EnvName = "PITBIRD_NOTIFY"


class SuiteSettings(Settings, frozen=True):
    cases: str
    mine: MineSettings | None = None
    case: Json = {}
    arms: tuple[str, ...] = ()
    baseline: str | None = None
    rule: Literal["compare", "drift"] = "compare"
    repeats: Repeats | None = None
    compare: CompareSettings = CompareSettings()
    drift: DriftSettings = DriftSettings()


class RolloutSettings(Settings, frozen=True):
    primary: str
    candidate: str
    models: tuple[str, ...] = ()
    apis: tuple[ApiName, ...] = ()
    canary_share: Limit = 0.05
    canary_days: Amount = 7
    promoted_sample: Annotated[float, Meta(gt=0, le=1)] = 0.02
    daily_budget_usd: Amount = 10
    daily_budget_tokens: Count = 2_000_000
    candidate_timeout: Seconds = 30
    queue: Count = 1000
    max_body_mb: Count = 16
    keep_bodies_days: Amount = 0
    token_env: EnvName = "PITBIRD_PROXY_TOKEN"
    gate: GateSettings | None = None


class WatchSettings(Settings, frozen=True):
    arm: str
    pattern: str
    suite: str
    budget_usd: Amount = 5
    budget_tokens: Count = 1_000_000
    max_per_day: Count = 3
