"""Case files: JSON Lines, a JSON array or CSV."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from pitbird.tasks_lib.cases.rows import Row, field_name, json_rows, sheet_rows
from pitbird.tasks_lib.cases.sheets import read_sheet
from pitbird.tasks_lib.config.cells import json_cell, list_cell, text_cell
from pitbird.tasks_lib.config.validate import convert
from pitbird.tasks_lib.grading.checks import CHECK_FIELDS, read_checks
from pitbird.tasks_lib.model import Json, PitbirdError, PromptCase, digest, suggest
from pitbird.tasks_lib.model.settings import Count, Settings

SHEETS = (".csv", ".tsv")
CASE_FILES = (*SHEETS, ".jsonl", ".ndjson", ".json")
YES_NO = {"yes": True, "y": True, "x": True, "true": True, "no": False, "n": False, "false": False}


class CaseRow(Settings, frozen=True):
    """The fields of a case file, less those of its checks."""

    id: str | None = None
    prompt: str | None = None
    messages: tuple[Json, ...] = ()
    tools: tuple[Json, ...] = ()
    max_tokens: Count | None = None
    tags: tuple[str, ...] = ()
    critical: bool = False
    note: Any = None


CASE_FIELDS = (*CaseRow.__struct_fields__, *CHECK_FIELDS)


def case_rows(path: Path) -> Iterable[Row]:
    if path.suffix.lower() in SHEETS:
        return sheet_rows(path, read_sheet(path), ("prompt", "messages"))
    if path.suffix.lower() not in CASE_FILES:
        raise PitbirdError(path, "this kind of file is not read", f"Save it as one of {', '.join(CASE_FILES)}.")
    return json_rows(path)


def read_case_file(path: Path) -> Iterator[tuple[str, PromptCase]]:
    for place, row in case_rows(path):
        if isinstance(row, PitbirdError):
            raise row
        if row:
            yield place, to_case(row, place)


def to_case(row: Json, place: str) -> PromptCase:
    row = {field_name(name): value for name, value in row.items() if value is not None}
    if (unknown := next((name for name in row if name not in CASE_FIELDS), None)) is not None:
        raise PitbirdError(place, f"unknown key {unknown!r}", suggest(unknown, CASE_FIELDS))
    typed = {name: _from_cell(name, value, place) for name, value in row.items() if name not in CHECK_FIELDS}
    fields = convert({name: value for name, value in typed.items() if value is not None}, CaseRow, place)
    if bool((fields.prompt or "").strip()) == bool(fields.messages):
        raise PitbirdError(place, "a case needs either `prompt` or `messages`", "Give exactly one of them.")
    if not all(isinstance(message.get("role"), str) for message in fields.messages):
        raise PitbirdError(place, "a message has no role", 'Write each as {"role": "user", "content": "..."}.')
    if not all(isinstance(tool.get("function"), dict) and "name" in tool["function"] for tool in fields.tools):
        fix = 'Write {"type": "function", "function": {"name": ...}}.'
        raise PitbirdError(place, "a tool has no function name", fix)
    messages = fields.messages or ({"role": "user", "content": fields.prompt},)
    case_id = (fields.id or "").strip() or digest(messages, fields.tools)[:12]
    checks = read_checks(row, fields.tools, place) or None
    return PromptCase(case_id, messages, fields.tools, fields.max_tokens, fields.tags, fields.critical, checks)


def _from_cell(name: str, value: object, place: str) -> object:
    match name:
        case "id" | "prompt":
            return text_cell(value)
        case "messages" | "tools":
            return json_cell(value, f"{place}, {name}")
        case "tags":
            return list_cell(value, f"{place}, {name}", _split_tags)
        case "critical" if isinstance(value, str):
            return YES_NO.get(value.strip().lower(), value.strip() or False)
    return value.strip() if isinstance(value, str) else value


def _split_tags(text: str) -> list[str]:
    return [tag.strip() for tag in re.split(r"[,;|\n]", text) if tag.strip()]
