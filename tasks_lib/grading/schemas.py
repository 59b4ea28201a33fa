"""A JSON schema that a user wrote as a check: refusing one that would pass what it means to fail."""

from collections.abc import Iterator
from difflib import get_close_matches
from functools import lru_cache
from typing import Any

import msgspec

from pitbird.tasks_lib.grading.patterns import schema_problem, violation
from pitbird.tasks_lib.model import Json, PitbirdError

# Keywords that check nothing by themselves: the standard's, OpenAPI's and the model vendors'.
NOTES = """$schema $id id $anchor $dynamicAnchor $recursiveAnchor $vocabulary $comment $defs definitions title
description default examples deprecated readOnly writeOnly contentEncoding contentMediaType contentSchema then else
minContains maxContains exclusiveMinimum exclusiveMaximum example discriminator nullable propertyOrdering"""
IMPLIED_TYPES = {"required": "object", "properties": "object", "items": "array", "minItems": "array"}
EXAMPLE = 'such as {"type": "object", "required": ["name"]}'


def unwrapped(schema: Json) -> Json:
    """The schema itself, of a `response_format` or of its `json_schema`."""
    if isinstance(inner := schema.get("json_schema"), dict) and schema.keys() <= {"type", "json_schema"}:
        schema = inner
    if isinstance(inner := schema.get("schema"), dict) and schema.get("type", "json_schema") == "json_schema":
        return inner
    return schema


def check_schema(schema: Json, place: str) -> None:
    if refusal := _refusal(msgspec.json.encode(schema)):
        raise PitbirdError(place, *refusal)


@lru_cache(maxsize=1024)
def _refusal(encoded: bytes) -> tuple[str, str] | None:
    import jsonschema
    from referencing.jsonschema import DRAFT202012

    schema = msgspec.json.decode(encoded)
    if problem := schema_problem(schema):
        return problem, f"Write a schema, {EXAMPLE}."
    dialect: Any = jsonschema.validators.validator_for(schema, jsonschema.Draft202012Validator)
    known, formats = {*dialect.VALIDATORS, *NOTES.split()}, jsonschema.FormatChecker().checkers
    for part in _parts(DRAFT202012.create_resource(schema)):
        if key := next((key for key in part if key not in known and not key.startswith("x-")), None):
            near = get_close_matches(key, known, 1, 0.8)
            fix = f"Did you mean {near[0]!r}?" if near else f"Write a schema and not an example, {EXAMPLE}."
            return f"{key!r} is no keyword of JSON Schema, so it would check nothing", f"{fix} A note starts with x-."
        if (name := part.get("format", "date")) not in formats and (near := get_close_matches(name, formats, 1, 0.65)):
            return f"the format {name!r} is not known, so it would check nothing", f"Did you mean {near[0]!r}?"
    if not any(
        value is not True and value not in ({}, []) for key, value in schema.items() if key in dialect.VALIDATORS
    ):
        return "every JSON value fits this schema", f"Say what the reply must be, {EXAMPLE}."
    return None


def _parts(resource: Any) -> Iterator[Json]:
    if isinstance(resource.contents, dict):
        yield resource.contents
        for inner in resource.subresources():
            yield from _parts(inner)


def misfit(schema: Json, value: object) -> str | None:
    """How the value breaks the schema, formats included."""
    return violation(_typed(schema), value, formats=True)


def _typed(schema: Any) -> Any:
    """By the standard, `required` asks nothing of null or a number. Its writer means an object."""
    if not isinstance(schema, dict) or not (implied := IMPLIED_TYPES.keys() & schema.keys()):
        return schema
    typed = {"type": sorted({IMPLIED_TYPES[key] for key in implied})} | schema
    if isinstance(properties := schema.get("properties"), dict):
        typed["properties"] = {name: _typed(inner) for name, inner in properties.items()}
    return typed | {"items": _typed(schema["items"])} if "items" in schema else typed
