"""Finding secrets in text before it is sent, and keeping known keys out of what is stored."""

import hashlib
import re
from collections.abc import Collection, Iterable, Iterator
from fnmatch import fnmatchcase
from functools import cache
from operator import attrgetter
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import quote

from pitbird.tasks_lib.model import PitbirdError

if TYPE_CHECKING:
    from kingfisher_sdk import Scanner

SHORTEST_KEY = 8  # a placeholder such as "none" or "EMPTY" is also an ordinary word in a reply
PLACEHOLDERS = ("pass", "password", "passwd", "pwd", "secret", "changeme", "postgres", "guest", "bar")
BY_NAME_ALONE = ("named-secret", "authorization")
NO_SECRET = re.compile(r"(?i)example|^0x|0123456|1234567|abcdefg|(.)\1{5}|\.\.\.|^[a-z_]\w{0,15}(\.[a-z_]\w{0,15})+$")
CAMEL_CASE = re.compile(r"(?:/?[A-Z][a-z]{2,}+\d?)++")
CURSOR = re.compile(rb"(?i)(?:page|next|continuation|pagination|sync|cursor|idempotency|change)[_-]?token\W*\Z")
# Base64 of pictures, sound and PDFs is random enough to match rules by chance. It is known by its type or first bytes.
MEDIA_MARKS = (b";base64,", b"iVBORw0KGgo", b"/9j/", b"R0lGOD", b"UklGR", b"JVBERi0", b"SUQz")
MEDIA = re.compile(
    rb"(?:data:(?:image/(?!svg)|audio/|video/|font/|application/pdf)[\w.+-]*;base64,|(?<![\w+/])(?:%b))(?:[A-Za-z0-9+/]++|\\{1,8}/)++"
    % b"|".join(MEDIA_MARKS[1:])
)
# Each of these starts with a literal, which makes it many times quicker to look for than one pattern for all.
ESCAPES = {
    b"\\": re.compile(rb"""\\\\{0,7}(?:u00([0-7][0-9a-fA-F])|([nrt"'/]))"""),
    b"%": re.compile(rb"%([0-7][0-9A-F])()"),
    b"&": re.compile(rb"&()(quot|#34|#39|#x27|amp);"),
}
COLOURS = {b"\x1b": re.compile(rb"\x1b\[[\d;]{0,20}m"), b"\\": re.compile(rb"\\(?:x1b|033)\[[\d;]{0,20}m")}
ESCAPED = {b"n": b"\n", b"r": b"\r", b"t": b"\t", b"amp": b"&"}
ESCAPED |= dict.fromkeys((b"quot", b"#34", b"#39", b"#x27"), b'"')


class Hit(NamedTuple):
    """Says where a secret is and of what kind, and never what it is."""

    line: int
    kind: str
    mark: str

    def refusal(self, place: object) -> PitbirdError:
        fix = f'Remove it or, if it is no secret, add "{self.mark}" to `allow` under [secrets] in pitbird.toml.'
        return PitbirdError(place, f"this looks like a secret ({self.kind}), so nothing was sent", fix)


@cache
def scanner() -> "Scanner":
    from kingfisher_sdk import Rules, Scanner

    return Scanner(Rules([Path(__file__).with_name("secret_rules.yml")]))


def find_secret(content: str | bytes, allow: Iterable[str] = (), path: str = "") -> Hit | None:
    """The first secret that `allow` (marks from earlier refusals, or path globs) does not cover."""
    if path and any(fnmatchcase(path, pattern) for pattern in allow):
        return None
    content = content.encode(errors="replace") if isinstance(content, str) else content
    for secret, kind, line in _secrets(content):
        mark = hashlib.sha256(secret.encode()).hexdigest()[:12]
        if mark not in allow and secret.lower() not in PLACEHOLDERS:
            at = content.find(secret.encode())
            return Hit(line if at < 0 else content.count(b"\n", 0, at) + 1, kind, mark)
    return None


def _secrets(content: bytes) -> Iterator[tuple[str, str, int]]:
    """Each with its kind and line. Tool output is often JSON inside JSON, so the text is also read unescaped."""
    content = MEDIA.sub(b" ", content) if any(mark in content for mark in MEDIA_MARKS) else content
    for text in (content,) if (plain := _unescaped(content)) == content else (content, plain):
        for finding in filter(attrgetter("visible"), scanner().scan(text)):
            details = finding.to_dict(redact=False)
            secret, kind = details["secret"], details["rule_id"].rpartition(".")[2]
            if kind not in BY_NAME_ALONE or (_looks_random(secret) and not _is_a_cursor(text, secret)):
                yield secret, kind, details["location"]["line"]


def _unescaped(content: bytes) -> bytes:
    def plain(escape: re.Match[bytes]) -> bytes:
        return bytes([int(escape[1], 16)]) if escape[1] else ESCAPED.get(escape[2], escape[2])

    for first, pattern in ESCAPES.items():
        content = pattern.sub(plain, content) if first in content else content
    for first, pattern in COLOURS.items():
        content = pattern.sub(b"", content) if first in content else content
    return content


def _looks_random(value: str) -> bool:
    """Whether it is unlike words, which have long runs of one kind of character and few rare letters."""
    if NO_SECRET.search(value) or CAMEL_CASE.fullmatch(value):
        return False
    runs, letters = re.findall(r"[A-Z][a-z]+|[a-z]+|[A-Z]+|\d+", value), re.findall(r"[a-z]", value.lower())
    rare = sum(letter in "bfgjqvwxz" for letter in letters)
    wordy = "_" in value or "." in value
    return (
        bool(re.fullmatch(r"[0-9a-fA-F-]+|[a-z0-9]{20,}|[A-Z0-9]{20,}", value))
        or sum(map(str.isdigit, runs)) >= 4
        or sum(map(len, runs)) < 2.6 * len(runs)
        or rare >= (0.3 if wordy else 0.18) * len(letters)
    )


def _is_a_cursor(text: bytes, value: str) -> bool:
    at = text.find(value.encode())
    return bool(CURSOR.search(text[max(at - 40, 0) : max(at, 0)]))


def secret_among(value: object, allow: Iterable[str]) -> Hit | None:
    """Find a secret in the strings of a JSON value.

    Its encoded form would hide the line breaks and quotes that give a secret away.
    """
    strings, waiting = [], [value]
    while waiting:
        item = waiting.pop()
        if isinstance(item, str):
            strings.append(item)
        elif isinstance(item, dict):
            strings += [f'{key} = "{text}"' for key, text in item.items() if isinstance(text, str) and len(text) < 200]
            waiting += item.values()
        elif isinstance(item, list | tuple):
            waiting += item
    return find_secret("\n".join(dict.fromkeys(strings)).encode(errors="replace"), allow)


def masked(text: str) -> str:
    """Mask every secret in text that leaves the machine."""
    for secret, _, _ in _secrets(text.encode(errors="replace")):
        if secret not in text:  # it is there in escaped form
            text = _unescaped(text.encode(errors="replace")).decode(errors="replace")
        text = text.replace(secret, "[secret]")
    return text


@cache
def _spellings(key: str) -> list[bytes]:
    escaped = (key.replace("/", "\\/"), quote(key), quote(key, safe=""))
    return [spelling.encode() for spelling in dict.fromkeys((key, *escaped))]


def redact(data: bytes, keys: Iterable[str]) -> bytes:
    for key in keys:
        if len(key) >= SHORTEST_KEY:
            for spelling in _spellings(key):
                data = data.replace(spelling, b"[key]")
    return data


def holds_a_key(text: str, keys: Iterable[str]) -> bool:
    data = text.encode(errors="replace")
    return redact(data, keys) != data


def without_keys(headers: Iterable[tuple[str, str]], keys: Collection[str]) -> dict[str, str]:
    return {name: value for name, value in headers if not holds_a_key(value, keys)}
