"""The checks of a reply, one to a file."""

from collections.abc import Iterable, Sequence

import msgspec

from pitbird.tasks_lib.config.validate import convert
from pitbird.tasks_lib.grading.checks.check import Check
from pitbird.tasks_lib.model import Json, PitbirdError, PromptCase, listed

# A failing trial takes its reason from the first of these that it fails.
CHECKS: list[type[Check]] = listed(
    __name__,
    "expected.Expected",
    "required.Required",
    "forbidden.Forbidden",
    "regex.Regex",
    "json_schema.JsonSchema",
    "tool_call.CallsTools",
)
CHECK_FIELDS = {field: kind for kind in CHECKS for field in kind.__struct_fields__}


def read_checks(row: Json, tools: Sequence[Json], place: str) -> Json:
    """Validate the checks in a row of a case file, and return their fields as a case stores them."""
    stored: Json = {}
    for kind, fields in _by_kind(row):
        typed = {name: kind.from_cell(value, f"{place}, {name}") for name, value in fields.items()}
        check = convert({name: value for name, value in typed.items() if value is not None}, kind, place)
        check.validate(tools, place)
        stored |= msgspec.to_builtins(check)
    return stored


def checks_of(case: PromptCase) -> list[Check]:
    if unknown := (case.checks or {}).keys() - CHECK_FIELDS.keys():
        raise PitbirdError(f"case {case.id}", f"this pitbird has no check for `{min(unknown)}`", "Use one that has.")
    return [msgspec.convert(fields, kind) for kind, fields in _by_kind(case.checks or {})]


def _by_kind(row: Json) -> Iterable[tuple[type[Check], Json]]:
    found: dict[type[Check], Json] = {}
    for field, kind in CHECK_FIELDS.items():
        if field in row:
            found.setdefault(kind, {})[field] = row[field]
    return found.items()
