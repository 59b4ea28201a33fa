"""Refusing an arm's settings that are unsafe, or that cannot apply to its kind and would be ignored in silence."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from msgspec.structs import replace

from pitbird.tasks_lib.arms.agents.clis import NAMED_CLIS, cli_for
from pitbird.tasks_lib.arms.agents.clis.cli import ENDPOINT_KEYS
from pitbird.tasks_lib.arms.wire.apis import APIS
from pitbird.tasks_lib.arms.wire.chat import LIMIT_FIELDS
from pitbird.tasks_lib.config.case_table import check_arm_table
from pitbird.tasks_lib.config.reading import Config, read_config
from pitbird.tasks_lib.config.schema import ArmSettings
from pitbird.tasks_lib.model import PitbirdError, suggest

PACE_KEYS = ("concurrency", "requests_per_minute", "timeout", "retries")
COMMON_KEYS = ("model", "like", "base_url", "agent", "command", "case", *PACE_KEYS)
API_KEYS = (*ENDPOINT_KEYS, "temperature", "max_tokens", "extra_body", "effort", "api", "query", "stream")
SET_BY_PITBIRD = ("model", "messages", "input", "stream", "n", "background", *LIMIT_FIELDS)
NAMES_A_SECRET = re.compile(r"authorization|cookie|(^|[-_])(api)?(key|token|secret|password)$", re.I)
SECRET_IN_A_URL = re.compile(rf"{NAMES_A_SECRET.pattern}|^(sig|signature|code)$", re.I)
AZURE_VERSION = re.compile(r"\?(api-version)=([\w.-]+)$")


def check_keys_apply(place: str, settings: ArmSettings, written: Iterable[str]) -> None:
    """Refuse a key in the arm's own table (`written`) that cannot apply. Inherited ones are ignored."""
    if settings.agent is not None and settings.agent not in NAMED_CLIS:
        raise PitbirdError(f"{place}, agent", f"unknown agent {settings.agent!r}", suggest(settings.agent, NAMED_CLIS))
    cli = cli_for(settings)
    accepted = (*COMMON_KEYS, *(cli.accepted_keys(settings) if cli else API_KEYS))
    if key := next((key for key in written if key not in accepted), None):
        kind = cli.describe(settings) if cli else "an API arm"
        raise PitbirdError(place, f"`{key}` cannot apply to {kind}", "Remove it.")
    check_arm_table(place, settings.case)
    if cli:
        cli.check(place, settings)


def check_usable(place: str, arm: ArmSettings) -> None:
    if not arm.model.strip() and not arm.command:
        raise PitbirdError(place, "it has no model", "Set its `model` in pitbird.toml, or export MODEL_NAME.")
    if arm.agent and arm.command:
        fix = "Keep one; `executable` points an agent at a copy."
        raise PitbirdError(place, "it has both `agent` and `command`", fix)
    if field := next((field for field in SET_BY_PITBIRD if field in arm.extra_body), None):
        fix = "Remove it; the arm has `model`, `max_tokens` and `stream`."
        raise PitbirdError(place, f"`extra_body` sets {field!r}, which the budget depends on", fix)
    for table, variables, instead in (("headers", arm.headers, "header_env"), ("env", arm.env, "pass_env")):
        if name := next(filter(NAMES_A_SECRET.search, variables), None):
            fix = f"Name a variable in `{instead}` instead."
            raise PitbirdError(place, f"`{table}` holds {name}, which would be stored with the run", fix)
    if name := next(filter(SECRET_IN_A_URL.search, arm.query), None):
        fix = "Send the key in a header, with `api_key_env` or `header_env`."
        raise PitbirdError(place, f"`query` holds {name}, which would be stored with the run", fix)
    if not all(f"{name}{value}".isascii() and f"{name}{value}".isprintable() for name, value in arm.headers.items()):
        raise PitbirdError(place, "a header holds a line break or a non-ASCII character", "Remove it.")


def check_url(place: str, url: str) -> str:
    try:
        parts = urlsplit(tidy_url(url))
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid:
        raise PitbirdError(place, "the base URL is not an http(s) address", "Write it like https://api.example.com/v1.")
    if "@" in parts.netloc or parts.query:
        fix = "Pass keys through the environment, and put any other query in the arm's `query`."
        raise PitbirdError(place, "the base URL has a password or a query, which would be stored", fix)
    return tidy_url(url)


def tidy_url(url: str) -> str:
    """The base of a URL that may be that of a call."""
    url = AZURE_VERSION.sub("", url.strip()).rstrip("/")
    return next((url.removesuffix(api.PATH) for api in APIS.values() if url.endswith(api.PATH)), url)


def with_url_read(place: str, arm: ArmSettings, url: str) -> ArmSettings:
    """The URL of a call, as a provider's console shows it, also gives the API and Azure's version."""
    base, path = check_url(place, url), url.partition("?")[0].strip().rstrip("/")
    named: Any = next((name for name, api in APIS.items() if path.endswith(api.PATH)), "chat")
    query = dict(AZURE_VERSION.findall(url.strip())) | arm.query
    return replace(arm, base_url=base, api=named if arm.api == "chat" else arm.api, query=query)


def load_config(root: Path) -> Config:
    """Read pitbird.toml, with each arm's keys checked against its kind."""
    return read_config(root, check_keys_apply)
