"""Settling an arm's endpoint, key, price and version."""

import os
from functools import cache
from importlib.metadata import version

from msgspec.structs import replace

from pitbird.tasks_lib.arms.credentials import KEY, URL, credentials, host_of
from pitbird.tasks_lib.arms.keys import owners, url_of, usual_key
from pitbird.tasks_lib.arms.kinds import arm_from
from pitbird.tasks_lib.arms.prices import list_price, service_in
from pitbird.tasks_lib.arms.validation import check_usable, with_url_read
from pitbird.tasks_lib.config.case_table import with_files_read
from pitbird.tasks_lib.config.reading import Config
from pitbird.tasks_lib.config.schema import ArmSettings
from pitbird.tasks_lib.model import AgentArm, ApiArm, PitbirdError


def resolve_arm(name: str, settings: ArmSettings, config: Config, keyed: bool = True) -> ApiArm | AgentArm:
    """Build an arm from its settings. Without `keyed`, no key or program is looked for on this machine."""
    place = f"arm {name}"
    settings = replace(settings, model=(settings.model or os.environ.get("MODEL_NAME", "")).strip())
    check_usable(place, settings)
    url = url_of(settings)
    if not url and not settings.command:
        fix = "Give --base-url (such as https://api.openai.com/v1) or set MODEL_BASE_URL."
        raise PitbirdError(place, "it has no endpoint", fix)
    if url:
        settings = with_url_read(place, settings, url)
        url = settings.base_url
    key = settings.api_key_env or (usual_key(settings, url) if url else None)
    if keyed and url and key == KEY and not settings.api_key_env:
        _check_not_claimed(place, url, config)
    slots = settings.concurrency or (min(config.run.concurrency, 4) if settings.is_agent else config.run.concurrency)
    price = settings.price or (list_price(settings.model, url, service_in(settings.extra_body)) if url else None)
    settings = replace(settings, model=settings.model or name, base_url=url, api_key_env=key, concurrency=slots)
    settings = replace(settings, case=with_files_read(settings.case, config.root) if keyed else {})
    arm = arm_from(
        name, settings, sdk_version(settings.api), price=price, list_priced=bool(price and not settings.price)
    )
    if keyed and isinstance(arm, AgentArm):
        from pitbird.tasks_lib.arms.agents.install import installed

        arm = installed(arm, config)
    if keyed and not config.run.dask:
        credentials(arm)
    return arm


def _check_not_claimed(place: str, url: str, config: Config) -> None:
    """Refuse a key that the environment pairs with one host and the config with another."""
    if others := owners(KEY, config) - {host_of(url)}:
        problem = f"${KEY} is the key for {min(others)} in pitbird.toml, so it is not sent to ${URL} ({url})"
        raise PitbirdError(place, problem, f"Unset {URL}, and give that host as --base-url with its own --key-env.")


@cache
def sdk_version(api: str) -> str:
    sdk = "anthropic" if api == "messages" else "openai"
    return f"{sdk}-python {version(sdk)}"
