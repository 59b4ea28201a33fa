"""`fields`: the reply is a JSON object, whose fields are each compared as `target` compares."""

import json
import re
from collections.abc import Iterator, Sequence
from functools import reduce

from pitbird.tasks_lib.config.cells import json_cell, text_cell
from pitbird.tasks_lib.grading.answers import is_right
from pitbird.tasks_lib.grading.checks.check import Check, Failures
from pitbird.tasks_lib.grading.checks.json_schema import NOT_JSON, json_in
from pitbird.tasks_lib.grading.checks.target import Tolerance, amount_of, check_tolerance
from pitbird.tasks_lib.model import Case, Json, PitbirdError, PromptCase, Reply

BLOCK = re.compile(r"^```\w*[ \t]*\n(.*?)\n```", re.DOTALL | re.MULTILINE)


def leaves(wanted: Json, given: object = None, prefix: str = "") -> Iterator[tuple[str, object, object]]:
    """Each field's dotted name, its right value, and its value in `given`."""
    for name, value in wanted.items():
        theirs = given[name] if isinstance(given, dict) and name in given else reduce(_step, name.split("."), given)
        if isinstance(value, dict) and value:
            yield from leaves(value, theirs, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", value, theirs


def _step(value: object, name: str) -> object:
    if isinstance(value, list):
        return value[int(name)] if name.isdecimal() and len(name) < 9 and int(name) < len(value) else None
    return value.get(name) if isinstance(value, dict) else None


def field_names(case: Case) -> list[str]:
    wanted = case.checks.get("fields") if isinstance(case, PromptCase) and case.checks else None
    return [name for name, _, _ in leaves(wanted)] if wanted else []


class Fields(Check, frozen=True):
    fields: Json = {}  # noqa: RUF012 - msgspec copies an empty default
    tolerance: Tolerance = None

    @classmethod
    def from_cell(cls, value: object, place: str) -> object:
        return json_cell(value, place)

    def validate(self, tools: Sequence[Json], place: str) -> None:
        if not self.fields:
            raise PitbirdError(f"{place}, fields", "it names no field", 'Write it as {"total": 12.5}.')
        check_tolerance(self.tolerance, place)

    def failures(self, text: str, reply: Reply) -> Failures:
        if (given := _object_in(text)) is None:
            yield "not_json", "the reply is not a JSON object"
            return
        for name, wanted, theirs in leaves(self.fields, given):
            if not self._is_right(wanted, theirs):
                yield "wrong_field", f"{name}: expected {_shown(wanted)}, got {_shown(theirs)}"

    def right_fields(self, text: str) -> tuple[str, ...]:
        if (given := _object_in(text)) is None:
            return ()
        return tuple(name for name, wanted, theirs in leaves(self.fields, given) if self._is_right(wanted, theirs))

    def covers_text(self, text: str, looping: bool) -> bool:
        return json_in(text) is not NOT_JSON

    def _is_right(self, wanted: object, given: object) -> bool:
        if isinstance(wanted, str) and isinstance(given, list | dict):  # a cell that holds JSON
            wanted = json_in(wanted)
        if isinstance(wanted, list):
            return isinstance(given, list) and len(given) == len(wanted) and all(map(self._is_right, wanted, given))
        if isinstance(wanted, dict):
            alike = isinstance(given, dict) and bool(given) == bool(wanted)
            return alike and all(self._is_right(ours, theirs) for _, ours, theirs in leaves(wanted, given))
        ours, theirs = (text_cell("" if value is None else value) for value in (wanted, given))
        return isinstance(ours, str) and isinstance(theirs, str) and is_right(theirs, ours, amount_of(self.tolerance))


def _object_in(text: str) -> Json | None:
    """The reply itself, or else its last code block."""
    value = json_in(text)
    if value is NOT_JSON and (blocks := BLOCK.findall(text)):
        value = json_in(blocks[-1])
    return value if isinstance(value, dict) else None


def _shown(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)[:120].encode(errors="replace").decode()
