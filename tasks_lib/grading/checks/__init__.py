"""The checks of a reply, one to a file."""

from collections.abc import Iterable, Sequence
from functools import cache

import msgspec

from pitbird.tasks_lib.config.validate import convert
from pitbird.tasks_lib.grading.checks.check import Check
from pitbird.tasks_lib.model import Json, PitbirdError, PromptCase, listed

# A failing trial takes its reason from the first of these that it fails.
CHECKS: list[type[Check]] = listed(
    __name__,
    "expected.Expected",
    "target.Target",
    "required.Required",
    "forbidden.Forbidden",
    "regex.Regex",
    "response_format.ResponseFormat",
    "json_schema.JsonSchema",
    "fields.Fields",
    "tool_call.CallsTools",
    "assertions.Assertions",
)
CHECK_FIELDS = tuple(dict.fromkeys(field for kind in CHECKS for field in kind.__struct_encode_fields__))
CHECK_OPTIONS = {field for kind in CHECKS for field in kind.__struct_encode_fields__[1:]}


def read_checks(row: Json, tools: Sequence[Json], place: str) -> Json:
    """Validate the checks in a row of a case file, and return their fields as a case stores them."""
    stored: Json = {}
    for kind, (name, *options) in _kinds_in(tuple(row)):
        if (value := kind.from_cell(row[name], f"{place}, {name}")) is not None:
            check = convert({name: value} | {option: row[option] for option in options}, kind, place)
            check.validate(tools, place)
            stored |= msgspec.to_builtins(check)
    return stored


def checks_of(case: PromptCase) -> list[Check]:
    fields = case.checks or {}
    if unknown := fields.keys() - CHECK_FIELDS:
        raise PitbirdError(f"case {case.id}", f"this pitbird has no check for `{min(unknown)}`", "Use one that has.")
    return [msgspec.convert({name: fields[name] for name in names}, kind) for kind, names in _kinds_in(tuple(fields))]


def grader_of(checks: Iterable[str]) -> str | None:
    """Name the revisions of these checks, leaving out those that are as they always were."""
    return " ".join(f"{names[0]}:{kind.revision}" for kind, names in _kinds_in(tuple(checks)) if kind.revision) or None


@cache
def _kinds_in(fields: tuple[str, ...]) -> list[tuple[type[Check], list[str]]]:
    """Each kind whose first field is among these, with all of its own that are."""
    kinds = ((kind, kind.__struct_encode_fields__) for kind in CHECKS)
    return [(kind, [name for name in names if name in fields]) for kind, names in kinds if names[0] in fields]
