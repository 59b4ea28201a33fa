"""What every traffic format has."""

from collections.abc import Iterator
from typing import NamedTuple, Protocol

from pitbird.tasks_lib.model import Json
from pitbird.tasks_lib.system.lenient_json import as_dict, as_json


class UnusableError(Exception):
    """A recorded request cannot be replayed. The message says why."""


class Exchange(NamedTuple):
    """The bodies of a request and its response, in any API. A format that keeps the two apart joins them by `id`."""

    request: Json | None
    response: Json | None = None
    id: str | None = None


class TrafficFormat(Protocol):
    """A module with these two functions. `read` may raise UnusableError, or yield it for one of a row's requests."""

    def fits(self, row: Json) -> bool: ...
    def read(self, row: Json) -> Iterator[Exchange | UnusableError]: ...


def nested(value: object) -> object:
    """Read a value that a log holds as itself, or as JSON in a string, which an export may have encoded again."""
    for _ in range(2):
        value = inner if isinstance(value, str) and (inner := as_json(value)) is not None else value
    return value


def nested_object(value: object) -> Json:
    return as_dict(nested(value))
