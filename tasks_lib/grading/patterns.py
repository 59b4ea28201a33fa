"""Users' regular expressions and JSON schemas, run so that none can hang a run or reach the network."""

import re
from collections import Counter, deque
from collections.abc import Callable, Iterator
from fractions import Fraction
from functools import cache, lru_cache
from math import inf
from typing import Any

import msgspec

from pitbird.tasks_lib.model import Json

MATCH_SECONDS = 1.0
MAX_UNROLLED = 100_000
_timeouts: Counter[str] = Counter()


def _unrolled_size(pattern: str) -> int:
    """The compiler writes out each counted repeat, so that `((a{99}){99}){9999}` would take gigabytes."""
    sizes, last = [0], 0
    for token in re.finditer(r"\\.|\[\^?\]?(?:\\.|[^\]])*\]|\{(\d+)[\d,]*\}|.", pattern, re.DOTALL):
        if token[0] == "(":
            sizes.append(0)
            continue
        last = last * max(int(token[1][:9]), 1) if token[1] else sizes.pop() if token[0] == ")" and sizes[1:] else 1
        sizes[-1] += last
    return sum(sizes)


@lru_cache(maxsize=1024)
def pattern_problem(pattern: str) -> str | None:
    import regex

    if _unrolled_size(pattern) > MAX_UNROLLED:
        return "its repeat counts are too large to compile"
    try:
        regex.compile(pattern)
    except (regex.error, RecursionError) as error:
        return f"not a valid pattern ({error})"
    return None


def found(pattern: str, text: str) -> bool:
    return _timed(pattern, lambda compiled, seconds: compiled.search(text, timeout=seconds)) is not None


def last_match(pattern: str, text: str) -> str | None:
    """The first group that took part in it, or all of it if the pattern has none."""
    last = _timed(pattern, lambda compiled, seconds: deque(compiled.finditer(text, timeout=seconds), maxlen=1))
    return next((group for group in last[0].groups() or last[0][:1] if group is not None), "") if last else None


@lru_cache(maxsize=1024)
def _compiled(pattern: str) -> Any:
    import regex

    return regex.compile(pattern)


def _timed(pattern: str, search: Callable[[Any, float], Any]) -> Any:
    """Raises TimeoutError, and sooner for a pattern that keeps timing out."""
    try:
        return search(_compiled(pattern), MATCH_SECONDS / (1 + _timeouts[pattern]))
    except TimeoutError:
        _timeouts[pattern] = min(_timeouts[pattern] * 2 + 1, 200)
        raise


def matches_all(pattern: str, text: str) -> bool:
    return _timed(pattern, lambda compiled, seconds: compiled.fullmatch(text, timeout=seconds)) is not None


@cache
def _guarded(dialect: Any) -> Any:
    import jsonschema

    def pattern(validator: Any, wanted: str, instance: object, schema: Json) -> Iterator[Exception]:
        if isinstance(instance, str) and not found(wanted, instance):
            yield jsonschema.ValidationError(f"{instance[:80]!r} does not match {wanted!r}")

    def pattern_properties(validator: Any, patterns: Json, instance: object, schema: Json) -> Iterator[Exception]:
        for name, value in instance.items() if isinstance(instance, dict) else ():
            for wanted, inner in patterns.items():
                if found(wanted, name):
                    yield from validator.descend(value, inner, path=name)

    def multiple_of(validator: Any, step: float, instance: object, schema: Json) -> Iterator[Exception]:
        """In decimals, since by floats 19.99 is no multiple of 0.01."""
        if validator.is_type(instance, "number") and (
            instance in (inf, -inf) or Fraction(str(instance)) % Fraction(str(step))
        ):
            yield jsonschema.ValidationError(f"{instance} is not a multiple of {step}")

    keywords = {"multipleOf": multiple_of, "pattern": pattern, "patternProperties": pattern_properties}
    return jsonschema.validators.extend(dialect, keywords)  # type: ignore[no-untyped-call]


@lru_cache(maxsize=1024)
def _validator(encoded: bytes, formats: bool = False) -> Any:
    """A validator, or the reason why there can be none."""
    import jsonschema
    import referencing

    schema = msgspec.json.decode(encoded)
    try:
        dialect: Any = jsonschema.validators.validator_for(schema, jsonschema.Draft202012Validator)
        dialect.check_schema(schema, format_checker=None)
        resolver = referencing.Registry().resolver_with_root(referencing.jsonschema.DRAFT202012.create_resource(schema))
        for keyword, value in _strings(schema):
            if keyword == "$ref":
                resolver.lookup(value)
            elif keyword in ("pattern", "patternProperties") and (problem := pattern_problem(value)):
                return problem
    except jsonschema.SchemaError as error:
        return f"not a valid JSON schema ({error.message[:200]})"
    except (referencing.exceptions.Unresolvable, RecursionError, TypeError, AttributeError):
        return "a $ref or $schema points to nothing inside the schema"
    checker = jsonschema.FormatChecker() if formats else None
    return _guarded(dialect)(schema, registry=referencing.Registry(), format_checker=checker)


def _strings(value: object) -> Iterator[tuple[object, str]]:
    for key, child in value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ():
        if isinstance(child, str):
            yield key, child
        if key == "patternProperties" and isinstance(child, dict):
            yield from ((key, name) for name in child)
        if key not in ("const", "enum", "default", "examples"):
            yield from _strings(child)


def schema_problem(schema: Json) -> str | None:
    validator = _validator(msgspec.json.encode(schema))
    return validator if isinstance(validator, str) else None


def violation(schema: Json, value: object, formats: bool = False) -> str | None:
    """How the value breaks the schema. A schema that is itself broken rules nothing out."""
    validator = _validator(msgspec.json.encode(schema), formats)
    try:
        error = None if isinstance(validator, str) else next(validator.iter_errors(value), None)
    except RecursionError:
        return "nested too deeply to check"
    return f"{error.json_path}: {error.message[:200]}".encode(errors="replace").decode() if error else None
