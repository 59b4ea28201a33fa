"""`assert`: promptfoo's deterministic assertions, with the meaning that they have there."""

import csv
import json
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from msgspec import field

from pitbird.tasks_lib.config.cells import json_cell, one_or_many, text_cell
from pitbird.tasks_lib.config.validate import convert
from pitbird.tasks_lib.grading.checks.check import Check, Failures
from pitbird.tasks_lib.grading.checks.json_schema import NOT_JSON, json_in
from pitbird.tasks_lib.grading.checks.regex import check_pattern
from pitbird.tasks_lib.grading.patterns import found
from pitbird.tasks_lib.grading.schemas import check_schema, misfit
from pitbird.tasks_lib.grading.tools import canonical
from pitbird.tasks_lib.model import Json, PitbirdError, Record, Reply

USUAL_DISTANCE, MOST_OBJECTS = 5, 1000
NO_BEARING = ("metric", "weight", "description")  # on whether a test passes
JAVASCRIPT = re.compile(r"\\.|\[(?:\\.|[^\]\\])*\]|\$", re.DOTALL)
IN_PYTHON = {"$": r"\Z", r"\s": r"(?u:\s)", r"\S": r"(?u:\S)", "[^]": r"(?s:.)"}


class Assertion(Record, frozen=True):
    type: str
    value: Any = None
    threshold: float | None = None

    @property
    def kind(self) -> str:
        return self.type.removeprefix("not-")

    def holds(self, text: str) -> bool:
        return TESTS[self.kind](self, text) == (self.kind == self.type)


class Words(Record, frozen=True, forbid_unknown_fields=True):
    min: int = 0
    max: int | None = None


def _equals(wanted: Assertion, text: str) -> bool:
    if isinstance(wanted.value, str):
        return text == wanted.value
    return (given := json_in(text, fenced=False)) is not NOT_JSON and canonical(given) == canonical(wanted.value)


def _contains(wanted: Assertion, text: str) -> bool:
    fold = str.lower if wanted.kind.startswith("i") else str
    return (any if wanted.kind.endswith("any") else all)(fold(part) in fold(text) for part in one_or_many(wanted.value))


def _python_pattern(pattern: str) -> str:
    return "(?a)" + JAVASCRIPT.sub(lambda part: IN_PYTHON.get(part[0], part[0]), pattern)


def _fits(wanted: Assertion, value: object) -> bool:
    return value is not NOT_JSON and not (wanted.value and misfit(wanted.value, value))


def _objects_in(text: str) -> Iterator[object]:
    end, decoder = 0, json.JSONDecoder(parse_constant=int)
    for _ in range(MOST_OBJECTS):
        if (at := text.find("{", end)) < 0:
            return
        try:
            value, end = decoder.raw_decode(text, at)
            yield value
        except (ValueError, RecursionError):
            end = at + 1


def _is_near(wanted: Assertion, text: str) -> bool:
    from rapidfuzz.distance import Levenshtein

    most = int(USUAL_DISTANCE if wanted.threshold is None else wanted.threshold)
    return Levenshtein.distance(text, wanted.value, score_cutoff=most) <= most


def _has_words(wanted: Assertion, text: str) -> bool:
    count = len(text.split())
    return bool(wanted.value.get("min", 0) <= count <= wanted.value.get("max", count))


LISTS = ("contains-any", "contains-all", "icontains-any", "icontains-all")
TESTS: dict[str, Callable[[Assertion, str], bool]] = {
    "equals": _equals,
    **dict.fromkeys(("contains", "icontains", *LISTS), _contains),
    "starts-with": lambda wanted, text: text.startswith(wanted.value),
    "regex": lambda wanted, text: found(_python_pattern(wanted.value), text),
    "is-json": lambda wanted, text: _fits(wanted, json_in(text, fenced=False)),
    "contains-json": lambda wanted, text: any(_fits(wanted, value) for value in _objects_in(text)),
    "levenshtein": _is_near,
    "word-count": _has_words,
}


def _read(written: object, place: str) -> Iterator[Json]:
    """An assertion as it is stored, or those of a set."""
    if not (isinstance(written, dict) and isinstance(name := written.get("type"), str)):
        raise PitbirdError(place, "an assertion has no `type`", 'Write each as {"type": "contains", "value": "..."}.')
    kind, is_set = name.removeprefix("not-"), name == "assert-set"
    if kind not in TESTS and not is_set:
        fix = f"Remove it, or write it as a `python` check. These are read, also after not-: {', '.join(TESTS)}."
        raise PitbirdError(place, f"the assertion `{name}` cannot be honoured", fix)
    keys = ("type", "assert" if is_set else "value", *NO_BEARING, *["threshold"] * (kind == "levenshtein"))
    if key := next((key for key, value in written.items() if key not in keys or (key, value) == ("weight", 0)), None):
        raise PitbirdError(place, f"the `{key}` of the assertion `{name}` cannot be honoured", "Remove it.")
    if is_set:
        yield from (one for inner in one_or_many(written.get("assert")) for one in _read(inner, place))
    else:
        value = _value_for(kind, written.get("value"), f"{place}, {name}")
        yield {"type": name, "value": value, "threshold": written.get("threshold")}


def _value_for(kind: str, value: object, place: str) -> object:
    if kind.endswith("-json"):
        if value:
            check_schema(convert(value, Json, place), place)
        return value or None
    if kind == "word-count":
        words = convert(value if isinstance(value, dict) and value else {"min": value, "max": value}, Words, place)
        return {"min": words.min} | ({} if words.max is None else {"max": words.max})
    if kind == "equals" and isinstance(value, dict | list):
        return value
    if kind in LISTS and isinstance(value, str):
        cells = next(
            csv.reader([value.replace("\n", " ")], skipinitialspace=True, escapechar="\\" if '\\"' in value else None)
        )
        value = [part for cell in cells if (part := cell.strip())]
    parts = [convert(text_cell(part), str, place) for part in (one_or_many(value) if kind in LISTS else [value])]
    if not (parts and all(parts)):
        raise PitbirdError(place, "its value is empty, so every reply would get the same grade", "Give it one.")
    if kind == "regex":
        check_pattern(_python_pattern(parts[0]), place)
    return parts if kind in LISTS else parts[0]


class Assertions(Check, frozen=True):
    assertions: tuple[Assertion, ...] = field(default=(), name="assert")

    @classmethod
    def from_cell(cls, value: object, place: str) -> object:
        return [one for written in one_or_many(json_cell(value, place)) for one in _read(written, place)] or None

    def validate(self, tools: Sequence[Json], place: str) -> None:
        if any(not 0 <= (one.threshold or 0) < 1e9 for one in self.assertions):
            raise PitbirdError(place, "the `threshold` of `levenshtein` is out of range", "Give a number of edits.")

    @property
    def can_want_a_refusal(self) -> bool:
        return any(one.kind == one.type != "word-count" for one in self.assertions)

    def failures(self, text: str, reply: Reply) -> Failures:
        for one in self.assertions:
            if not one.holds(reply.text):
                value = "" if one.value is None else f" {one.value!r}"[:200]
                yield "assertion", f"{one.type}{value} does not hold"

    def covers_text(self, text: str, looping: bool) -> bool:
        return any(one.type in ("equals", "is-json") for one in self.assertions)
