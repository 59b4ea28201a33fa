"""Which host each key belongs to. A key is sent to no other."""

import os

from pitbird.tasks_lib.arms.agents.clis import CLIS, cli_for, cli_of
from pitbird.tasks_lib.arms.agents.clis.cli import Host
from pitbird.tasks_lib.arms.credentials import KEY, URL, host_of
from pitbird.tasks_lib.config.project import CONFIG
from pitbird.tasks_lib.config.reading import Config
from pitbird.tasks_lib.config.schema import ArmSettings
from pitbird.tasks_lib.model import AgentArm, Arm, PitbirdError

API_HOST = Host(URL, None, KEY)


def usual_host(settings: ArmSettings) -> Host | None:
    return cli.host if (cli := cli_for(settings)) else API_HOST


def usual_host_of(arm: Arm) -> Host | None:
    return cli_of(arm).host if isinstance(arm, AgentArm) else API_HOST


def serves_chat(arm: Arm) -> bool:
    """Whether an API arm could use this arm's base URL."""
    return (usual_host_of(arm) or API_HOST).serves_chat


def url_of(arm: ArmSettings) -> str | None:
    return arm.base_url or (host.url if (host := usual_host(arm)) else None)


def variables_of(arm: ArmSettings | Arm) -> list[str]:
    return [name for name in (arm.api_key_env, *arm.header_env.values()) if name]


def usual_key(arm: ArmSettings, url: str) -> str | None:
    """The key's variable for an arm that names none, if the arm is at its usual endpoint."""
    if not (host := usual_host(arm)) or host_of(url) != host_of(host.url or ""):
        return None
    return host.key_variable if host.default_url or is_set(host.key_variable) else None


def is_set(variable: str) -> bool:
    return bool(os.environ.get(variable, "").strip())


def owners(variable: str, config: Config) -> set[str]:
    """The hosts that the config, or else the environment, gives this variable to. Empty if neither does."""
    named = [url_of(arm) for arm in config.arms.values() if variable in variables_of(arm)]
    paired = [cli.host.url for cli in CLIS.values() if cli.host and cli.host.key_variable == variable]
    urls = [*named, API_HOST.url] if variable == KEY else named or paired
    return {host_of(url) for url in urls if url}


def belongs_elsewhere(variable: str, url: str, config: Config) -> str | None:
    """If the variable holds another host's key, say so in words."""
    hosts = owners(variable, config)
    if not hosts or host_of(url) in hosts:
        return None
    return f"${variable} holds the key for {min(hosts)}, and is not sent to {host_of(url)}"


def key_for(base_url: str, key_env: str | None, config: Config) -> str | None:
    """The variable for a --base-url that no arm of the config has a key for."""
    if not key_env:
        return KEY if is_set(KEY) and not belongs_elsewhere(KEY, base_url, config) else None
    named_here = any(key_env in variables_of(arm) for arm in config.arms.values())
    if (named_here or key_env == KEY) and (problem := belongs_elsewhere(key_env, base_url, config)):
        fix = f"Put this host's key in another variable or, if the two share a key, give it an arm in {CONFIG}."
        raise PitbirdError("--key-env", problem, fix)
    return key_env


def withheld_note(arm: Arm, config: Config) -> str | None:
    """A note for the run, if a key that the user may have expected to be sent is not."""
    host = usual_host_of(arm) or API_HOST
    variable, expected = host.key_variable, host.default_url or arm.name not in config.arms
    if not expected or variables_of(arm) or not arm.base_url or not is_set(variable):
        return None
    problem = belongs_elsewhere(variable, arm.base_url, config)
    return problem and f"{problem}. If that needs a key, name its variable with --key-env or `api_key_env`."
