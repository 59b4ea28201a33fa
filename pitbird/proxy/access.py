"""Who may call the proxy, on which paths, and which headers cross it."""

import hmac
import ipaddress
import re
from collections.abc import Collection, Mapping
from contextlib import suppress

from aiohttp import web
from multidict import CIMultiDict

from pitbird.tasks_lib.system.secrets import holds_a_key

PREFIX = re.compile(r"\A(/openai(/deployments/[^/]+)?)?(/v1)?")  # Azure's SDK has its own
OF_OTHER_MODELS = ("/embeddings", "/completions", "/moderations")
SERVED = re.compile(
    rf"/chat/completions|/messages(/count_tokens)?|{'|'.join(OF_OTHER_MODELS)}|/(responses|conversations|models)(/.+)?"
)
OF_ONE_HOP = {
    *("host", "connection", "keep-alive", "te", "trailer", "transfer-encoding", "upgrade", "expect"),
    *("content-length", "content-encoding", "accept-encoding", "proxy-authorization", "proxy-authenticate"),
}
KEY_HEADERS = ("authorization", "x-api-key", "api-key")
NOT_PASSED_ON = {*OF_ONE_HOP, *KEY_HEADERS, "cookie"}
JSON_BODY = {"content-type": "application/json"}
FOR_EITHER_ARM = ("anthropic-version", "anthropic-beta", "openai-beta", "traceparent", "tracestate")
SERVED_BY = "x-pitbird-served-by"


def is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost"


def is_allowed(request: web.Request, token: str) -> bool:
    """Check the token. With none, a web page that the user has open must not be able to spend the primary's key."""
    if not token:
        return "Origin" not in request.headers and is_loopback(request.url.host or "")
    offered = (request.headers.get(name, "").removeprefix("Bearer ").encode(errors="replace") for name in KEY_HEADERS)
    return any(hmac.compare_digest(key, token.encode()) for key in offered)


def path_of(request: web.Request) -> str:
    """Below the base URL, and as the caller encoded it."""
    return PREFIX.sub("", request.rel_url.raw_path, count=1)


def is_served(request: web.Request, path: str) -> bool:
    """The rest of the account, such as its files and keys, stays out of reach."""
    return bool(SERVED.fullmatch(path)) and ".." not in re.split(r"[/\\;]", request.path)


def headers_onward(request: web.Request, own: Mapping[str, str], to_primary: bool) -> CIMultiDict[str]:
    """The caller's credentials go no further, and what names its account at the primary goes only there."""
    kept = (pair for pair in request.headers.items() if pair[0].lower() not in NOT_PASSED_ON)
    headers = CIMultiDict(kept if to_primary else for_either_arm(request) | JSON_BODY)
    headers.update({name: value for name, value in own.items() if name != "anthropic-version" or name not in headers})
    return headers


def for_either_arm(request: web.Request) -> dict[str, str]:
    return {name: request.headers[name] for name in FOR_EITHER_ARM if name in request.headers}


def headers_back(theirs: Mapping[str, str], keys: Collection[str], served_by: str) -> CIMultiDict[str]:
    headers = CIMultiDict(pair for pair in theirs.items() if pair[0].lower() not in OF_ONE_HOP)
    if holds_a_key("\n".join(headers.values()), keys):
        headers = CIMultiDict(pair for pair in headers.items() if not holds_a_key(pair[1], keys))
    headers[SERVED_BY] = served_by
    return headers


def error_body(message: str) -> dict[str, object]:
    """An error that each of the three APIs' SDKs reads, as a response or as an event."""
    error = {"type": "pitbird_proxy", "code": "server_error", "message": message}
    return error | {"type": "error", "error": error, "sequence_number": 0}


def refusal(status: int, message: str) -> web.Response:
    return web.json_response({"type": "error", "error": {"type": "pitbird_proxy", "message": message}}, status=status)
