"""The APIs that an arm can speak. Cases and replies have the form of Chat Completions, and the others convert."""

import re
from collections.abc import Iterator
from typing import Protocol
from urllib.parse import urlencode

from pitbird.tasks_lib.arms.wire import chat, messages, responses
from pitbird.tasks_lib.arms.wire.stream import Joiner
from pitbird.tasks_lib.model import ApiArm, Json
from pitbird.tasks_lib.system.lenient_json import as_dict

AZURE_DEPLOYMENT = re.compile(r"(?<=/openai)/deployments/[^/]+$")
MERGED = ("reasoning", "text", "output_config")  # each holds several unrelated settings


class Api(Protocol):
    """A module with these names."""

    NAME: str
    PATH: str
    LIMIT: str  # the field for the output limit

    def from_chat(self, body: Json) -> Json: ...

    def to_chat(self, body: Json) -> Json:
        """Raises UnusableError if another endpoint could not answer the request."""

    def effort_fields(self, effort: str) -> Json: ...

    def as_chat_completion(self, response: Json) -> Json: ...

    def joiner(self) -> Joiner: ...

    def events(self, response: Json, request: Json) -> Iterator[Json | str]:
        """A whole response, as the stream that this request asks for."""


APIS: dict[str, Api] = {api.NAME: api for api in (chat, responses, messages)}


def url_for(arm: ApiArm, path: str, query: str = "") -> str:
    """`query` is a caller's own, which the arm's replaces name by name."""
    base = arm.base_url or ""
    if path.startswith(messages.PATH) or (arm.api == messages.NAME and path.startswith("/models")):
        base = f"{base.removesuffix('/v1')}/v1"  # Anthropic writes its base URL without it
    elif path.startswith((responses.PATH, "/models")):
        base = AZURE_DEPLOYMENT.sub("", base)
    pairs = [pair for pair in query.split("&") if pair.partition("=")[0] not in arm.query]
    query = "&".join(filter(None, [*pairs, urlencode(arm.query)]))
    return f"{base}{path}?{query}" if query else f"{base}{path}"


def merged(body: Json, fields: Json) -> Json:
    both = {name: as_dict(body[name]) | as_dict(fields[name]) for name in MERGED if name in body and name in fields}
    return body | fields | both


def own_fields(arm: ApiArm, api: Api) -> Json:
    """What an arm puts in each request."""
    return merged(api.effort_fields(arm.effort) if arm.effort else {}, arm.extra_body) | {"model": arm.model}
