"""Users' data into typed records, with errors that name the key and the fix."""

import re
from typing import Any, TypeVar, get_args

import msgspec

from pitbird.tasks_lib.model import PitbirdError, suggest

T = TypeVar("T")

MAX_DEPTH = 100
KINDS = {"int": "a whole number", "float": "a number", "str": "text", "bool": "true or false"}
KINDS |= {"array": "a list", "object": "a table"}


def convert(data: object, kind: type[T], place: object) -> T:
    try:
        return msgspec.convert(data, kind, strict=False)
    except msgspec.ValidationError as error:
        problem, _, path = str(error).partition(" - at `$")
        steps = re.findall(r"\w+", path)
        where = f"{place}, {path.strip('.`')}" if path else place
        if unknown := re.fullmatch(r"Object contains unknown field `(.*)`", problem, re.DOTALL):
            raise PitbirdError(where, f"unknown key {unknown[1]!r}", suggest(unknown[1], _keys(kind, steps))) from None
        if missing := re.fullmatch(r"Object missing required field `(.*)`", problem):
            raise PitbirdError(where, f"{missing[1]!r} is missing", "Add it.") from None
        problem = re.sub(r"`(\w+)( \| null)?`", lambda kind: KINDS.get(kind[1], kind[0]), problem)
        raise PitbirdError(where, problem[:1].lower() + problem[1:], "Correct the value.") from None


def _keys(kind: Any, path: list[str]) -> list[str]:
    record = next((k for k in (kind, *get_args(kind)) if hasattr(k, "__struct_fields__")), None)
    fields = {field.encode_name: field.type for field in msgspec.structs.fields(record)} if record else {}
    return _keys(fields.get(path[0], kind), path[1:]) if path else list(fields)


def too_deep(value: object) -> bool:
    level = [value]
    for _ in range(MAX_DEPTH):
        nested = (v.values() if isinstance(v, dict) else v for v in level if isinstance(v, dict | list))
        if not (level := [child for children in nested for child in children]):
            return False
    return True
