"""What every traffic format has."""

from collections.abc import Iterator
from typing import NamedTuple, Protocol

from pitbird.tasks_lib.model import Json
from pitbird.tasks_lib.system.lenient_json import as_dict, as_object


class UnusableError(Exception):
    """A recorded request cannot be replayed. The message says why."""


class Exchange(NamedTuple):
    """The bodies of a chat request and its response. A format that keeps the two apart joins them by `id`."""

    request: Json | None
    response: Json | None = None
    id: str | None = None


class TrafficFormat(Protocol):
    """A module with these two functions. `read` may raise UnusableError."""

    def fits(self, row: Json) -> bool: ...
    def read(self, row: Json) -> Iterator[Exchange]: ...


def nested_object(value: object) -> Json:
    """Read an object that a log holds as itself, or as JSON in a string."""
    return as_object(value) if isinstance(value, str) else as_dict(value)
