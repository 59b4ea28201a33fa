"""A case from the fields of a row."""

import re
from typing import Any

from pitbird.tasks_lib.cases.readers.rows import field_name
from pitbird.tasks_lib.config.cells import json_cell, list_cell, text_cell
from pitbird.tasks_lib.config.validate import convert
from pitbird.tasks_lib.grading.checks import CHECK_FIELDS, grader_of, read_checks
from pitbird.tasks_lib.model import Json, PitbirdError, PromptCase, digest, suggest
from pitbird.tasks_lib.model.case import SYSTEM_ROLES
from pitbird.tasks_lib.model.settings import Count, Settings

YES_NO = {"yes": True, "y": True, "x": True, "true": True, "no": False, "n": False, "false": False}
ASKS = ("prompt", "messages")
INPUT_FIELDS = ("system", *ASKS, "tools")
ROLE = re.compile(r"[a-z_]+")


class CaseRow(Settings, frozen=True):
    """The fields of a case file, less those of its checks."""

    id: str | None = None
    system: str | None = None
    prompt: str | None = None
    messages: tuple[Json, ...] = ()
    tools: tuple[Json, ...] = ()
    max_tokens: Count | None = None
    tags: tuple[str, ...] = ()
    critical: bool = False
    note: Any = None
    python: str | None = None


CASE_FIELDS = frozenset((*CaseRow.__struct_fields__, *CHECK_FIELDS))


def filled(row: Json) -> Json:
    return {name: value for name, value in row.items() if value is not None and value != ""}


def to_case(row: Json, place: str) -> PromptCase:
    """All but its `python` check, which needs the project's folder."""
    row = {field_name(name): value for name, value in row.items() if value is not None}
    if unknown := row.keys() - CASE_FIELDS:
        raise PitbirdError(place, f"unknown key {min(unknown)!r}", suggest(min(unknown), CASE_FIELDS))
    fields = _typed(row, place)
    if not all(isinstance(tool.get("function"), dict) and "name" in tool["function"] for tool in fields.tools):
        fix = 'Write {"type": "function", "function": {"name": ...}}.'
        raise PitbirdError(place, "a tool has no function name", fix)
    messages = _messages(fields, place)
    case_id = (fields.id or "").strip() or digest(messages, fields.tools)[:12]
    checks = read_checks(row, fields.tools, place)
    if fields.critical and not (checks or fields.python):
        raise PitbirdError(place, "this case is `critical` and has no check, so it could never fail", "Give it one.")
    about = fields.tools, fields.max_tokens, fields.tags, fields.critical
    return PromptCase(case_id, messages, *about, checks or None, grader_of(checks))


def reworded(row: Json, own: Json, place: str) -> tuple[Json, ...]:
    """The row's messages, with an arm's `system` or `prompt` in place of its own."""
    fields = _typed({name: row[name] for name in INPUT_FIELDS if name in row}, place)
    messages = list(fields.messages)
    if "system" in own and not fields.system and messages[1:] and messages[0].get("role") in SYSTEM_ROLES:
        del messages[0]
    if "prompt" in own and messages:
        kept = messages[:-1] if messages[-1].get("role") == "user" else messages
        messages = [*kept, {"role": "user", "content": _typed(own, place).prompt}]
    changed = {"system": fields.system, "prompt": fields.prompt} | own | ({"prompt": None} if messages else {})
    return _messages(_typed(changed | {"messages": messages}, place), place)


def _messages(fields: CaseRow, place: str) -> tuple[Json, ...]:
    if bool((fields.prompt or "").strip()) == bool(fields.messages):
        raise PitbirdError(place, "a case needs either `prompt` or `messages`", "Give exactly one of them.")
    if not all(isinstance(message.get("role"), str) for message in fields.messages):
        raise PitbirdError(place, "a message has no role", 'Write each as {"role": "user", "content": "..."}.')
    messages = tuple(_with_plain_role(message, place) for message in fields.messages) or (
        {"role": "user", "content": fields.prompt},
    )
    return ({"role": "system", "content": fields.system}, *messages) if (fields.system or "").strip() else messages


def _with_plain_role(message: Json, place: str) -> Json:
    if not ROLE.fullmatch(role := message["role"].strip().lower()):
        raise PitbirdError(place, f"{message['role'][:40]!r} is no role", "Write system, user, assistant or tool.")
    return message | {"role": role}


def _typed(row: Json, place: str) -> CaseRow:
    typed = {name: _from_cell(name, value, place) for name, value in row.items() if name not in CHECK_FIELDS}
    return convert({name: value for name, value in typed.items() if value is not None}, CaseRow, place)


def _from_cell(name: str, value: object, place: str) -> object:
    match name:
        case "id" | "system" | "prompt":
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
