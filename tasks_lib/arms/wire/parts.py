"""The parts of a chat request, for the APIs that convert it."""

import json
from collections.abc import Mapping

from pitbird.tasks_lib.model import Json
from pitbird.tasks_lib.system.lenient_json import as_dict, as_list, as_text

ONLY_IN = "pitbird_only_in"  # a request's fields that one API has and Chat Completions lacks, by that API's name
PROVIDERS_TOOL = "it offers a built-in tool of the provider"
HELD_STATE = "it refers to state that the provider holds"
# A custom tool takes free text. It is treated as a function of that one argument.
CUSTOM_INPUT = {"type": "object", "properties": {"input": {"type": "string"}}, "required": ["input"]}


def objects(value: object) -> list[Json]:
    return [item for item in as_list(value) if isinstance(item, dict)]


def parts_of(content: object) -> list[Json]:
    return [{"type": "text", "text": content}] if content and isinstance(content, str) else objects(content)


def text_in(content: object) -> str:
    return "".join(as_text(part.get("text")) for part in parts_of(content))


def plainest(parts: list[Json]) -> list[Json] | str:
    """Text alone where that says the same, so that one request is one case in any API."""
    return str(parts[0]["text"]) if len(parts) == 1 and parts[0].keys() == {"type", "text"} else parts


def without(body: Mapping[str, object], *fields: str) -> Json:
    return {name: value for name, value in body.items() if name not in fields}


def given(body: Mapping[str, object], *fields: str) -> Json:
    """Those of the fields that have a value; or, if none is named, all that have."""
    return {name: body[name] for name in fields or body if body.get(name) is not None}


def name_and_arguments(call: Json) -> tuple[str, str]:
    if custom := as_dict(call.get("custom")):
        return as_text(custom.get("name")), json.dumps({"input": as_text(custom.get("input")).strip()})
    function = as_dict(call.get("function"))
    arguments = function.get("arguments")
    return as_text(function.get("name")), json.dumps(arguments) if isinstance(arguments, dict) else as_text(arguments)


def function_call(call_id: object, name: object, arguments: object) -> Json:
    written = arguments if isinstance(arguments, str) else json.dumps(arguments or {}, ensure_ascii=False)
    return {"id": call_id, "type": "function", "function": {"name": name, "arguments": written}}


def completion_of(response: Json, message: Json, ending: object) -> Json:
    return given(response, "model", "usage", "error") | {"choices": [{"message": message, "finish_reason": ending}]}
