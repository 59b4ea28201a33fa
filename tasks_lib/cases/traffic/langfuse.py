"""Langfuse's observations: its exports from the UI and to blob storage, and the pages of its API."""

from collections.abc import Iterator

from pitbird.tasks_lib.cases.readers.rows import field_name
from pitbird.tasks_lib.cases.traffic.format import Exchange, UnusableError, nested, nested_object
from pitbird.tasks_lib.model import Json
from pitbird.tasks_lib.system.lenient_json import as_dict, as_list

# Its SDK writes these where the request had none.
FILLED_IN = {"max_tokens": "Infinity", "top_p": 1, "frequency_penalty": 0, "presence_penalty": 0, "temperature": 1}


def _named(row: Json) -> Json:
    return {field_name(name).replace("_", ""): value for name, value in row.items()}


def fits(row: Json) -> bool:
    first = as_dict(next(iter(as_list(row.get("data"))), row))
    return any(map(first.__contains__, ("traceId", "trace_id", "traceid"))) and "type" in first


def read(row: Json) -> Iterator[Exchange | UnusableError]:
    for observation in map(_named, map(as_dict, as_list(row.get("data")) or [row])):
        if str(observation.get("type")).lower() == "generation":
            yield _exchange(observation)


def _exchange(observation: Json) -> Exchange | UnusableError:
    asked, settings = nested(observation.get("input")), nested_object(observation.get("modelparameters"))
    request = {name: nested(value) for name, value in settings.items() if FILLED_IN.get(name) != value}
    request |= {"response_format": nested(nested_object(observation.get("metadata")).get("response_format"))}
    if isinstance(asked, list):
        request["messages"] = asked
    elif isinstance(asked, str) and asked.strip() and not asked.startswith(("[{", '{"')):
        request["input"] = asked
    elif isinstance(asked, dict) and ("messages" in asked or "input" in asked):
        request |= asked
    else:
        return UnusableError("the generation's input is no list of messages; export the `io` fields too")
    return Exchange(request, _response(observation.get("output")))


def _response(written: object) -> Json | None:
    """A whole response, a chat message, the items of Responses, the blocks of Messages, or the text alone."""
    output = nested(written)
    parts = [as_dict(part) for part in as_list(output) or [output]]
    if parts[0].keys() & {"choices", "output", "stop_reason"}:
        return parts[0]
    if parts[0].get("type") in ("text", "tool_use", "thinking"):
        return {"content": parts, "stop_reason": "end_turn"}
    if parts[0].get("type") in ("message", "function_call", "custom_tool_call", "reasoning"):
        return {"output": parts}
    message = parts[0] if "role" in parts[0] else {"content": output if isinstance(output, str) else written}
    return {"choices": [{"message": message, "finish_reason": "stop"}]}
