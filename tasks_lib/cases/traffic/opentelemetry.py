"""Spans and events by OpenTelemetry's GenAI conventions: as OTLP JSON, or one to a row with plain attributes."""

import json
from collections.abc import Iterator

from pitbird.tasks_lib.cases.traffic.format import Exchange, UnusableError, nested, nested_object
from pitbird.tasks_lib.model import Json
from pitbird.tasks_lib.system.lenient_json import as_dict, as_list, as_text

LEVELS = ("resourceSpans", "scopeSpans", "spans", "events", "resourceLogs", "scopeLogs", "logRecords")
CALLS = ("chat", "generate_content")
SETTINGS = ("max_tokens", "temperature", "top_p", "frequency_penalty", "presence_penalty", "seed", "stop_sequences")
NO_CONTENT = "the span has no `gen_ai.input.messages`; turn on the capture of content"


def fits(row: Json) -> bool:
    is_span = "attributes" in row and "messages" not in row and "prompt" not in row
    return is_span or "gen_ai.operation.name" in row or any(level in row for level in LEVELS if level != "events")


def read(row: Json) -> Iterator[Exchange | UnusableError]:
    written = nested(row.get("attributes", row))
    span = _value({"kvlistValue": {"values": written}}) if isinstance(written, list) else written
    inner = [as_dict(part) for level in LEVELS for part in as_list(row.get(level))]
    found = [exchange for part in inner for exchange in read(part)]
    yield from found
    if isinstance(span, dict) and span.get("gen_ai.operation.name") in CALLS and not found:
        try:
            yield _exchange(span)
        except UnusableError as error:
            yield error


def _value(typed: object) -> object:
    """OTLP names each value's type, and writes a whole number as text."""
    kind, value = next(iter(as_dict(typed).items()), (None, None))
    values = as_list(as_dict(value).get("values"))
    if kind == "kvlistValue":
        return {as_text(as_dict(pair).get("key")): _value(as_dict(pair).get("value")) for pair in values}
    return list(map(_value, values)) if kind == "arrayValue" else nested(value) if kind == "intValue" else value


def _exchange(span: Json) -> Exchange:
    def listed(name: str) -> list[Json]:
        if not isinstance(value := nested(span.get(f"gen_ai.{name}", [])), list):
            raise UnusableError(f"`gen_ai.{name}` is cut short; raise the limit on the length of attributes")
        return list(map(nested_object, value))

    if not (turns := listed("input.messages")):
        raise UnusableError(NO_CONTENT)
    if span.get("gen_ai.output.type", "text") != "text":
        raise UnusableError("it asks for structured output, and a span does not hold the schema")
    if system := listed("system_instructions"):
        turns.insert(0, {"role": "system", "parts": system})
    request: Json = {name.removesuffix("_sequences"): span.get(f"gen_ai.request.{name}") for name in SETTINGS}
    request |= {"messages": [message for turn in turns for message in _messages(turn)]}
    request |= {"tools": list(map(_tool, listed("tool.definitions"))), "n": span.get("gen_ai.request.choice.count")}
    answers = [(turn, message) for turn in listed("output.messages") for message in _messages(turn)]
    endings = as_list(nested(span.get("gen_ai.response.finish_reasons"))) or ["stop"]
    choices = [
        {"message": message, "finish_reason": turn.get("finish_reason") or endings[0]} for turn, message in answers
    ]
    return Exchange(request, {"model": span.get("gen_ai.response.model"), "choices": choices} if choices else None)


def _tool(tool: Json) -> Json:
    if tool.get("type") != "function" or not ("parameters" in tool or "function" in tool):
        raise UnusableError("a tool's definition has no parameters, or is no function")
    function = tool.get("function") or {k: value for k, value in tool.items() if k != "type" and value is not None}
    return {"type": "function", "function": function}


def _messages(turn: Json) -> Iterator[Json]:
    if not turn.get("role"):
        raise UnusableError("a message has no role")
    content: list[Json] = []
    calls: list[Json] = []
    for part in map(as_dict, as_list(turn.get("parts"))):
        match part:
            case {"type": "text", "content": str(text)}:
                content.append({"type": "text", "text": text})
            case {"type": "uri", "modality": "image", "uri": str(url)}:
                content.append({"type": "image_url", "image_url": {"url": url}})
            case {"type": "blob", "modality": "image", "mime_type": str(kind), "content": str(data)}:
                content.append({"type": "image_url", "image_url": {"url": f"data:{kind};base64,{data}"}})
            case {"type": "tool_call"}:
                function = {"name": part.get("name"), "arguments": _text(part.get("arguments") or {})}
                calls.append({"id": part.get("id"), "type": "function", "function": function})
            case {"type": "tool_call_response"}:
                result = _text(part.get("response", part.get("result", "")))
                yield {"role": "tool", "tool_call_id": part.get("id"), "content": result}
            case _ if part.get("type") != "reasoning":
                raise UnusableError("a part of a message is not in the span, or is of a kind that cannot be sent")
    if content or calls:
        plain = content[0]["text"] if len(content) == 1 and "text" in content[0] else content or None
        yield {"role": turn.get("role"), "content": plain} | ({"tool_calls": calls} if calls else {})


def _text(value: object) -> str:
    if (parts := as_list(value)) and all(as_dict(part).get("type") == "text" for part in parts):
        return "".join(as_text(part.get("text") or part.get("content")) for part in parts)
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
