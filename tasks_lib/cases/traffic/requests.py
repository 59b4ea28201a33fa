"""Requests with no reply: bare bodies, and the rows of a case file."""

from collections.abc import Iterator

from pitbird.tasks_lib.cases.fields import INPUT_FIELDS, to_case
from pitbird.tasks_lib.cases.readers.rows import field_name
from pitbird.tasks_lib.cases.traffic.format import Exchange, UnusableError
from pitbird.tasks_lib.model import Json, PitbirdError

FIELDS = (*INPUT_FIELDS, "max_tokens")


def fits(row: Json) -> bool:
    return bool(row)


def read(row: Json) -> Iterator[Exchange]:
    if not (isinstance(row.get("messages"), list) or (row.get("input") and "prompt" not in row)):
        try:
            case = to_case({name: value for name, value in row.items() if field_name(name) in FIELDS}, "")
        except PitbirdError as error:
            raise UnusableError(error.problem) from None
        row = {"messages": list(case.messages), "tools": list(case.tools), "max_tokens": case.max_tokens}
    yield Exchange(row)
