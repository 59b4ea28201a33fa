"""An endpoint's error, taken apart into its status, its codes and its own words."""

import re
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from email.utils import parsedate_to_datetime

from pitbird.tasks_lib.model import Json
from pitbird.tasks_lib.system.lenient_json import as_dict, as_json, as_list, as_text, first_choice

MESSAGE_CHARS = 4000
CODE_FIELDS = ("code", "type", "status", "error_type", "error_code", "reason", "limit_source", "quotaId")
INNER_FIELDS = ("metadata", "details", "innererror", "violations", "availability")
WAIT_IN_WORDS = re.compile(r"(?:try again|retry) in (?:(\d+)h)?(?:(\d+)m(?!s))?(?:(\d+(?:\.\d+)?)s)?", re.I)


@dataclass(frozen=True)
class ApiError:
    """An endpoint's error. Fields that quote the request or the model never reach `codes` or `message`."""

    status: int
    message: str
    codes: frozenset[str] = frozenset()
    fields: tuple[str, ...] = ()  # the request fields that it points at
    wait: float | None = None
    is_page: bool = False  # HTML, and so from a gateway and not from the API
    generation: str = ""
    request: bytes = b""

    def says(self, wording: re.Pattern[str]) -> bool:
        """Whether the message has this wording. Words that are in the request too may be an echo, and do not count."""
        found = () if self.is_page else wording.findall(self.message)
        return any(words.encode() not in self.request for words in found)

    @property
    def detail(self) -> str:
        named = next((code for code in sorted(self.codes) if not code.isdigit()), "no message")
        return f"HTTP {self.status}: {' '.join(self.message.split())[:400] or named}"


def read_error(status: int, headers: Mapping[str, str], body: str, request: bytes = b"") -> ApiError:
    """An error inside a 200 takes the status that it states, if any."""
    data = as_json(body)
    if not isinstance(data, dict | list):
        is_page = status == 200 or body.lstrip().startswith("<")
        words = re.sub(r"(?s)<(script|style)\b.*?</\1>|<[^>]*>", " ", body[: 5 * MESSAGE_CHARS])
        return ApiError(status, words[:MESSAGE_CHARS], wait=retry_after(headers), is_page=is_page, request=request)
    error = _error_in(data, status)
    parts = list(_parts(error))
    stated = (str(error.get(name)) for name in ("code", "status", "http_status"))
    status = next((int(code) for code in stated if status == 200 and re.fullmatch(r"[45]\d\d", code)), status)
    parts += [part for wrapped in _wrapped(error, status) for part in _parts(wrapped)]
    message = " ".join(filter(None, map(_message, parts)))[:MESSAGE_CHARS]
    fields = (as_text(name) for part in parts for name in (part.get("param"), *as_list(part.get("loc"))[1:2]))
    wait = retry_after(headers)
    codes = frozenset(as_text(part.get(name)).lower() for part in parts for name in CODE_FIELDS) - {""}
    generation = next((as_text(part["failed_generation"]) for part in parts if "failed_generation" in part), "")
    wait = _wait_in_body(parts, message) if wait is None else wait
    return ApiError(status, message, codes, tuple(filter(None, fields)), wait, generation=generation, request=request)


def _error_in(data: object, status: int) -> Json:
    """Find the error: Google puts it in an array, a stream in its event, and a router in the first choice."""
    outer = as_dict(next(iter(data), None) if isinstance(data, list) else data)
    choice = first_choice(outer)
    error = outer.get("error") or choice.get("error") or as_dict(outer.get("response")).get("error")
    if isinstance(error, dict):
        return error
    if error:
        return outer | {"message": f"{as_text(error)} {as_text(outer.get('message'))}".strip()}
    if choice:
        return {"message": f"the completion is empty or broke off (finish_reason {choice.get('finish_reason')})"}
    return outer if status != 200 or "message" in outer or "detail" in outer else {"message": "no completion came"}


def _parts(error: Json, depth: int = 0) -> Iterator[Json]:
    yield error
    for name in (*INNER_FIELDS, "message", "detail") if depth < 3 else ():
        inner = error.get(name)
        for part in [inner] if isinstance(inner, dict) else as_list(inner)[:20]:
            yield from _parts(as_dict(part), depth + 1)


def _wrapped(error: Json, status: int) -> Iterator[Json]:
    """Unwrap a provider's complaint about a request from a router's error. Its quota is not the user's."""
    raw = as_dict(error.get("metadata")).get("raw")
    if raw and status in (400, 413, 422):
        inner = as_json(raw) if isinstance(raw, str) else raw
        yield _error_in(inner, status) if isinstance(inner, dict | list) else {"message": raw}


def _message(part: Json) -> str:
    words = as_text(part.get("message")) or as_text(part.get("detail")) or as_text(part.get("msg"))
    return f"{'.'.join(map(str, as_list(part['loc'])))}: {words}" if part.get("loc") else words


def _wait_in_body(parts: list[Json], message: str) -> float | None:
    delay = next((f"retry in {part['retryDelay']}" for part in parts if "retryDelay" in part), message)
    if not ((told := WAIT_IN_WORDS.search(delay)) and any(told.groups())):
        return None
    return sum(float(count or 0) * seconds for count, seconds in zip(told.groups(), (3600, 60, 1), strict=True))


def retry_after(headers: Mapping[str, str]) -> float | None:
    asked = headers.get("retry-after")
    try:
        if milliseconds := headers.get("retry-after-ms"):
            seconds = float(milliseconds) / 1000
        elif not asked:
            return None
        else:
            seconds = parsedate_to_datetime(asked).timestamp() - time.time() if ":" in asked else float(asked)
    except ValueError:
        return None
    if 1e9 < seconds < 1e10:  # a moment, in seconds since 1970
        seconds -= time.time()
    return seconds if 0 <= seconds < 1e9 else None
