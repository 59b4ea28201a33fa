"""Case files: JSON Lines, a JSON array or CSV."""

import json
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from pitbird.tasks_lib.cases.case import Case, Checks, ExpectedCall
from pitbird.tasks_lib.cases.rows import Row, SheetReader, field_name, json_rows, sheet_rows
from pitbird.tasks_lib.errors import PitbirdError
from pitbird.tasks_lib.grading.patterns import pattern_problem, schema_problem
from pitbird.tasks_lib.records import Json, digest
from pitbird.tasks_lib.settings import Count, Settings
from pitbird.tasks_lib.validate import convert

SHEETS = (".csv", ".tsv")
CASE_FILES = (*SHEETS, ".jsonl", ".ndjson", ".json")
LISTS = ("required", "forbidden", "regex", "tags")
STRUCTURED = ("messages", "tools", "json_schema", "tool_call")
YES_NO = {"yes": True, "y": True, "x": True, "true": True, "no": False, "n": False, "false": False}
NO_CHECKS = Checks()


class Written(Settings, frozen=True):
    """The fields of a case file."""

    id: str | None = None
    prompt: str | None = None
    messages: tuple[Json, ...] = ()
    tools: tuple[Json, ...] = ()
    max_tokens: Count | None = None
    tags: tuple[str, ...] = ()
    critical: bool = False
    expected: str | None = None
    required: tuple[str, ...] = ()
    forbidden: tuple[str, ...] = ()
    regex: tuple[str, ...] = ()
    json_schema: Json | None = None
    tool_call: tuple[ExpectedCall, ...] = ()
    note: Any = None


def case_rows(path: Path, read_sheet: SheetReader) -> Iterable[Row]:
    if path.suffix.lower() in SHEETS:
        return sheet_rows(path, read_sheet(path), ("prompt", "messages"))
    if path.suffix.lower() not in CASE_FILES:
        raise PitbirdError(path, "this kind of file is not read", f"Save it as one of {', '.join(CASE_FILES)}.")
    return json_rows(path)


def read_case_file(path: Path, read_sheet: SheetReader) -> Iterator[tuple[str, Case]]:
    for place, row in case_rows(path, read_sheet):
        if isinstance(row, PitbirdError):
            raise row
        if row:
            yield place, to_case(row, place)


def to_case(row: Json, place: str) -> Case:
    fields = {field_name(name): value for name, value in row.items() if value is not None}
    written = convert({name: _typed(name, value, place) for name, value in fields.items()}, Written, place)
    if bool((written.prompt or "").strip()) == bool(written.messages):
        raise PitbirdError(place, "a case needs either `prompt` or `messages`", "Give exactly one of them.")
    if not all(isinstance(message.get("role"), str) for message in written.messages):
        raise PitbirdError(place, "a message has no role", 'Write each as {"role": "user", "content": "..."}.')
    if not all(isinstance(tool.get("function"), dict) and "name" in tool["function"] for tool in written.tools):
        raise PitbirdError(
            place, "a tool has no function name", 'Write {"type": "function", "function": {"name": ...}}.'
        )
    messages = written.messages or ({"role": "user", "content": written.prompt},)
    checks = _checks(written, place)
    return Case(
        id=(written.id or "").strip() or digest(messages, written.tools)[:12],
        messages=messages,
        tools=written.tools,
        max_tokens=written.max_tokens,
        tags=written.tags,
        critical=written.critical,
        checks=None if checks == NO_CHECKS else checks,
    )


def _checks(written: Written, place: str) -> Checks:
    if not all(phrase.strip() for phrase in (*written.required, *written.forbidden, *written.regex)):
        raise PitbirdError(place, "an empty phrase or pattern matches every reply", "Remove it.")
    for pattern in written.regex:
        if problem := pattern_problem(pattern):
            raise PitbirdError(f"{place}, regex", problem, "Correct the pattern.")
    if written.json_schema is not None and (problem := schema_problem(written.json_schema)):
        raise PitbirdError(f"{place}, json_schema", problem, "Correct the schema.")
    offered = {tool["function"]["name"] for tool in written.tools}
    if absent := next((call.name for call in written.tool_call if call.name not in offered), None):
        raise PitbirdError(place, f"`tool_call` expects {absent!r}, which `tools` does not offer", "Add it to `tools`.")
    expected = written.expected.strip() if written.expected else None
    return Checks(
        expected or None, written.required, written.forbidden, written.regex, written.json_schema, written.tool_call
    )


def _typed(name: str, value: Any, place: str) -> Any:
    """Accept a value as it is typed into a cell: one phrase for a list, a number for text, JSON as text."""
    if name in ("id", "expected", "prompt") and isinstance(value, int | float):
        return json.dumps(value)
    if isinstance(value, str):
        value = _from_text(name, value, place)
    if name in LISTS:
        return [json.dumps(item) if isinstance(item, int | float) else item for item in _listed(value)]
    if name == "tool_call":
        return [{"name": call} if isinstance(call, str) else call for call in _listed(value)]
    return value


def _from_text(name: str, text: str, place: str) -> Any:
    trimmed = text.strip()
    if not trimmed and name in (*LISTS, *STRUCTURED):
        return None if name == "json_schema" else []
    if (name in STRUCTURED and trimmed[0] in "[{") or (name in LISTS and re.match(r"""\[\s*(["']|]$)""", trimmed)):
        try:
            return json.loads(trimmed)
        except (ValueError, RecursionError):
            if name != "regex":
                fix = 'Write it as JSON, with double quotes: ["one", "two"].'
                raise PitbirdError(f"{place}, {name}", "not valid JSON", fix) from None
    if name == "tags":
        return [tag.strip() for tag in re.split(r"[,;|\n]", text) if tag.strip()]
    if name == "critical":
        return YES_NO.get(trimmed.lower(), trimmed or False)
    return trimmed if name in ("max_tokens", "tool_call", "required", "forbidden") else text


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]
