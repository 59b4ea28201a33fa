"""Finding secrets in text before it is sent, and keeping known keys out of what is stored."""

import hashlib
from collections.abc import Iterable
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from pitbird.tasks_lib.errors import PitbirdError

if TYPE_CHECKING:
    from kingfisher_sdk import Scanner

SHORTEST_KEY = 8  # a placeholder such as "none" or "EMPTY" is also an ordinary word in a reply
PLACEHOLDERS = ("pass", "password", "passwd", "pwd", "secret", "changeme", "postgres", "guest", "bar")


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
    for finding in scanner().scan(content):
        if not finding.visible:
            continue
        details = finding.to_dict(redact=False)
        mark = hashlib.sha256(details["secret"].encode()).hexdigest()[:12]
        if mark not in allow and details["secret"].lower() not in PLACEHOLDERS:
            return Hit(details["location"]["line"], details["rule_id"].rpartition(".")[2], mark)
    return None


def secret_among(value: object, allow: Iterable[str]) -> Hit | None:
    """In the strings of a JSON value.

    Its encoded form would hide the line breaks and quotes that give a secret away.
    """
    strings, waiting = [], [value]
    while waiting:
        item = waiting.pop()
        if isinstance(item, str):
            strings.append(item)
        elif isinstance(item, dict):
            strings += [
                f'{key} = "{inner}"' for key, inner in item.items() if isinstance(inner, str) and len(inner) < 200
            ]
            waiting += item.values()
        elif isinstance(item, list | tuple):
            waiting += item
    return find_secret("\n".join(strings).encode(errors="replace"), allow)


def masked(text: str) -> str:
    """For text that leaves the machine."""
    for finding in scanner().scan(text):
        if finding.visible:
            text = text.replace(finding.to_dict(redact=False)["secret"], "[secret]")
    return text


def redact(data: bytes, keys: Iterable[str]) -> bytes:
    for key in keys:
        if len(key) >= SHORTEST_KEY:
            data = data.replace(key.encode(), b"[key]").replace(key.replace("/", "\\/").encode(), b"[key]")
    return data
