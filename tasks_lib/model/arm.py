"""The kinds of arm, as a plan stores them: with the endpoint, price and version settled, and without any key."""

from typing import ClassVar, Literal, Self

from msgspec import field
from msgspec.structs import replace

from pitbird.tasks_lib.model.money import Price
from pitbird.tasks_lib.model.record import Json, Record
from pitbird.tasks_lib.model.settings import ApiName


class Arm(Record, frozen=True, kw_only=True, omit_defaults=False, tag_field="kind"):
    is_slow: ClassVar[bool] = False  # each of its trials is worth a Prefect task of its own

    name: str
    model: str
    cli_version: str
    settings_hash: str | None  # of the settings that can change an outcome
    base_url: str | None
    api_key_env: str | None
    headers: dict[str, str]
    header_env: dict[str, str]
    price: Price | None
    effort: str | None
    concurrency: int | None
    requests_per_minute: float | None
    timeout: float
    retries: int
    list_priced: bool = False  # `price` is not the user's own, so each call is looked up in the price list
    overridden: bool = False  # this run's options make it ask differently than the arm of that name in the config
    second_opinion: bool = False  # the primary of a gate, called again
    case: dict[str, str] = field(default_factory=dict)  # its own templates for `system` and `prompt`

    @property
    def priced(self) -> bool:
        """Whether dollars cap it."""
        return self.price is not None

    @property
    def is_steady(self) -> bool:
        """Whether its replies to one prompt hardly vary."""
        return False

    @property
    def slots(self) -> int:
        return self.concurrency or 1

    @property
    def output_limit(self) -> int | None:
        return None

    @property
    def secret_variables(self) -> list[str]:
        return [name for name in (self.api_key_env, *self.header_env.values()) if name]

    def as_second_opinion(self) -> Self:
        return replace(self, name=f"{self.name} (again)", second_opinion=True)


class ApiArm(Arm, frozen=True, kw_only=True, tag="api"):
    """A model at an endpoint, asked with one request."""

    temperature: float | Literal["default"]
    max_tokens: int | None
    extra_body: Json
    api: ApiName = "chat"
    query: dict[str, str] = field(default_factory=dict)
    stream: bool = True

    @property
    def output_limit(self) -> int | None:
        return self.max_tokens

    @property
    def is_steady(self) -> bool:
        return bool(self.extra_body.get("temperature", self.temperature) == 0)


class AgentArm(Arm, frozen=True, kw_only=True, tag="agent"):
    """A program that runs in the sandbox and calls the model itself."""

    is_slow: ClassVar[bool] = True

    agent: str  # the `name` of a CLI in arms/agents/clis
    executable: str | None
    command: tuple[str, ...]
    version_command: tuple[str, ...]
    max_turns: int
    trial_budget_usd: float
    trial_tokens: int
    tools: tuple[str, ...]
    network: bool
    env: dict[str, str]
    pass_env: tuple[str, ...]
    config: tuple[str, ...]
    mcp_servers: tuple[str, ...]
    reports_cost: bool
    config_tree: str | None = None  # the git tree that holds the copy of its configuration
    config_objects: str | None = None
    config_bytes: int | None = None
    unset_limits: tuple[str, ...] = ()  # those that the user left to pitbird
    in_repository: bool = False  # it works on mined cases
    project: str | None = None  # the folder that a `command` may read on text cases
    withheld: tuple[str, ...] = ()  # the paths in it that have the answers

    @property
    def priced(self) -> bool:
        return self.price is not None or self.reports_cost

    @property
    def secret_variables(self) -> list[str]:
        return [*super().secret_variables, *self.pass_env]


class RecordedArm(Arm, frozen=True, tag="recorded"):
    """The replies in a traffic file, or in the run that `--against` names. It makes no calls."""

    @property
    def priced(self) -> bool:
        return True


AnyArm = ApiArm | AgentArm | RecordedArm
