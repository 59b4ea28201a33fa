"""Reading an arm's keys from the environment. They are never stored with it."""

import os
import re
from urllib.parse import urlsplit

from pitbird.tasks_lib.model import ApiArm, Arm, PitbirdError

KEY, URL = "MODEL_API_KEY", "MODEL_BASE_URL"
ANTHROPIC_VERSION = "2023-06-01"
AZURE = re.compile(r"^https://[^/]+\.azure\.(com|us|cn)(/|$)|/openai/deployments/")


def host_of(url: str) -> str:
    """The scheme, name and port, in one spelling."""
    try:
        parts = urlsplit(url.strip())
        port = "" if parts.port in (None, 443 if parts.scheme == "https" else 80) else f":{parts.port}"
    except ValueError:
        return url
    return f"{parts.scheme}://{parts.hostname}{port}"


def from_env(arm: Arm, variable: str) -> str:
    """Read a key, if it may go to this arm's host. All keys are read here, on a resume and on a worker too."""
    paired = os.environ.get(URL, "").strip() if variable == KEY and arm.base_url else None
    if paired and host_of(paired) != host_of(arm.base_url or ""):
        problem = f"${KEY} goes with ${URL}, which is {host_of(paired)}, so it is not sent to {arm.base_url}"
        fix = f"Set both for this arm's host, or unset {URL}, or keep this arm's key in another variable."
        raise PitbirdError(f"arm {arm.name}", problem, fix)
    value = os.environ.get(variable, "").strip()
    if not value:
        raise PitbirdError(f"arm {arm.name}", f"${variable} is not set", f"Export {variable} where pitbird runs.")
    if not (value.isascii() and value.isprintable()):
        fix = "Paste it again."
        raise PitbirdError(f"arm {arm.name}", f"${variable} holds a line break or a non-ASCII character", fix)
    return value


def api_key(arm: Arm) -> str | None:
    return from_env(arm, arm.api_key_env) if arm.api_key_env else None


def request_headers(arm: Arm) -> dict[str, str]:
    key = api_key(arm)
    bearer = {"Authorization": f"Bearer {key}"} if key else {}
    return bearer | arm.headers | {name: from_env(arm, variable) for name, variable in arm.header_env.items()}


def api_headers(arm: ApiArm, api: str) -> dict[str, str]:
    """The headers for one API. Anthropic and Azure each have their own for the key, and gateways want the usual."""
    key, own = api_key(arm) or "", request_headers(arm)
    usual = {"x-api-key": key, "anthropic-version": ANTHROPIC_VERSION} if api == "messages" else {}
    if AZURE.search(arm.base_url or "") and not key.startswith("eyJ"):  # that is a token of Entra ID
        usual["api-key"] = key
    return {name: value for name, value in usual.items() if value and name not in map(str.lower, own)} | own


def credentials(arm: Arm) -> list[str]:
    """Every value that must stay out of stored output. Raises if one is missing."""
    return [from_env(arm, name) for name in arm.secret_variables]
