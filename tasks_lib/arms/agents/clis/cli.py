"""What every agent CLI has: how it is started, and how its output is read."""

import json
import os
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

from pitbird.tasks_lib.arms.failures import classify
from pitbird.tasks_lib.arms.wire.errors import ApiError
from pitbird.tasks_lib.config.schema import ArmSettings
from pitbird.tasks_lib.config.user_files import read_text
from pitbird.tasks_lib.model import AgentArm, Failure, Json, PitbirdError, Reason, Reply, Usage
from pitbird.tasks_lib.system.lenient_json import as_object
from pitbird.tasks_lib.system.sandbox.run import ProcessResult

CLI_RETRIES = 1  # the runner retries too, and counts what that costs
# Keys of an arm in pitbird.toml:
ENDPOINT_KEYS = ("api_key_env", "headers", "header_env", "price")
RELAY_KEYS = (*ENDPOINT_KEYS, "max_turns", "trial_budget_usd", "trial_tokens")
SANDBOX_KEYS = ("version_command", "network", "env", "pass_env", "config", "mcp_servers")


class Host(NamedTuple):
    """Where an arm's calls go unless it has a `base_url`, and the variable with the key for that."""

    url_variable: str
    default_url: str | None
    key_variable: str
    serves_chat: bool = True  # whether that URL is a base for Chat Completions too

    @property
    def url(self) -> str | None:
        return os.environ.get(self.url_variable, "").strip() or self.default_url


class ConfigFolder(NamedTuple):
    """A CLI's own folder. It also holds logins and transcripts, so only these `parts` are copied."""

    name: str
    parts: tuple[str, ...]
    in_home: bool = False  # the CLI reads it from the home folder alone


class LaunchContext(NamedTuple):
    """Where a CLI runs. `url` and `token` are the relay's: the real key is never in its environment."""

    url: str
    token: str
    tree: Path
    home: Path
    confined: bool
    prompt: str  # which is on stdin too


@dataclass(frozen=True)
class Launch:
    arguments: list[str]
    env: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Ending:
    """What the CLI says of its own run."""

    text: str = ""
    error: str | None = None
    status: int | None = None
    refused: bool = False
    limit: str | None = None
    turns: int | None = None
    cost: float | None = None
    usage: Usage | None = None
    reported: bool = True  # false if it ended with no result, so that `error` is only the last of its output


class AgentCli(ABC):
    """The defaults suit a CLI that takes its prompt on stdin and prints a JSON event to a line."""

    name: ClassVar[str]  # the value of `agent`, and the program
    title: ClassVar[str]
    install: ClassVar[str | None] = None
    version_arguments: ClassVar[tuple[str, ...]] = ("--version",)
    host: ClassVar[Host | None] = None
    project_files: ClassVar[tuple[str, ...]] = ()  # its configuration at the top of a project
    folder: ClassVar[ConfigFolder | None] = None
    counts_turns: ClassVar[bool] = False  # and stops at `max_turns`; else the relay does
    reports_cost: ClassVar[bool] = False
    reports_errors: ClassVar[bool] = True  # so a run that it calls a success got past any failed call

    def describe(self, settings: ArmSettings) -> str:
        return self.title

    def accepted_keys(self, settings: ArmSettings) -> tuple[str, ...]:
        """The keys of pitbird.toml that apply to it, beyond those of every arm."""
        return (*SANDBOX_KEYS, *RELAY_KEYS, "effort", "executable")

    def check(self, place: str, settings: ArmSettings) -> None:  # noqa: B027 - most have nothing to check
        """Raise PitbirdError for a value that it cannot honour."""

    def has_network(self, settings: ArmSettings) -> bool:
        return bool(settings.mcp_servers) if settings.network is None else settings.network

    def mcp_servers(self, arm: AgentArm, tree: Path, home: Path) -> Json:
        """The MCP servers that the arm's configuration defines."""
        return read_servers(arm, tree / ".mcp.json", json.loads, "mcpServers")

    @abstractmethod
    def launch(self, arm: AgentArm, context: LaunchContext) -> Launch: ...

    def read_ending(self, result: ProcessResult) -> Ending:
        ending = self.read_events([as_object(line) for line in result.stdout.split("\n")])
        last_words = result.stderr[-500:].strip() or result.tail
        return ending or Ending(error=f"{self.name} ended without a result: {last_words}", reported=False)

    def read_events(self, events: list[Json]) -> Ending | None:
        """None if they hold no result."""
        return None

    def explain(self, arm: AgentArm, ending: Ending, result: ProcessResult, edited: bool) -> Reply | Failure | None:
        """Classify an error that the relay did not see. With no status, its words are read as those of a 400."""
        error = ending.error or ""
        found = classify(ApiError(ending.status or 400, error[:2000])) if ending.reported else None
        if found and (ending.status or not (isinstance(found, Failure) and found.reason == Reason.BAD_REQUEST)):
            return found
        at_limit = "output token" in error.lower() or "max_output_tokens" in error
        return Reply(ending.text, limit=Reason.OUTPUT_LIMIT) if at_limit else None


def read_servers(arm: AgentArm, path: Path, parse: Callable[[str], Any], key: str) -> Json:
    if not (arm.config and path.is_file()):
        return {}
    try:
        return dict(parse(read_text(path)).get(key, {}))
    except (ValueError, AttributeError, TypeError) as error:
        fix = "Correct the file."
        raise PitbirdError(f"arm {arm.name}", f"its {path.name} cannot be read ({error})", fix) from None
