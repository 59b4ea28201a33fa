"""Anthropic's Messages API."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress

from pitbird.tasks_lib.arms.wire.parts import (
    CUSTOM_INPUT,
    HELD_STATE,
    ONLY_IN,
    PROVIDERS_TOOL,
    completion_of,
    function_call,
    given,
    name_and_arguments,
    objects,
    parts_of,
    plainest,
    text_in,
    without,
)
from pitbird.tasks_lib.arms.wire.stream import PART_BYTES, Joiner, joined
from pitbird.tasks_lib.cases.traffic.format import UnusableError
from pitbird.tasks_lib.model import Json
from pitbird.tasks_lib.model.case import SYSTEM_ROLES
from pitbird.tasks_lib.system.lenient_json import as_dict, as_json, as_list, as_object, as_text

NAME, PATH, LIMIT = "messages", "/messages", "max_tokens"
CONVERTED = ("stop", "tool_choice", "parallel_tool_calls", "response_format", "reasoning_effort", "stream_options")
CHOICES = {"auto": "auto", "required": "any", "none": "none"}
DATA_URL = re.compile(r"data:([^;,]+)[^,]*;base64,")
ANY_OBJECT = "Reply with one JSON object, and nothing else."  # the API has no such mode
THINKING = ("thinking", "redacted_thinking")
DELTAS = {"text": "text_delta", "thinking": "thinking_delta", "signature": "signature_delta"}


def effort_fields(effort: str) -> Json:
    if effort == "none":
        return {"thinking": {"type": "disabled"}}
    return {"thinking": {"type": "adaptive"}, "output_config": {"effort": "low" if effort == "minimal" else effort}}


def from_chat(body: Json) -> Json:
    messages, wanted = objects(body.get("messages")), as_dict(body.get("response_format"))
    system = [block for m in messages if m.get("role") in SYSTEM_ROLES for block in _blocks(m)]
    system += parts_of(ANY_OBJECT) if wanted.get("type") == "json_object" else []
    made: Json = (
        without(body, *CONVERTED) | {"messages": _turns(messages)} | given({"system": plainest(system) or None})
    )
    made |= effort_fields(body["reasoning_effort"]) if body.get("reasoning_effort") else {}
    if schema := as_dict(as_dict(wanted.get("json_schema")).get("schema")):
        made["output_config"] = made.get("output_config", {}) | {"format": _format(schema)}
    if stop := body.get("stop"):
        made["stop_sequences"] = as_list(stop) or [stop]
    return made | _tools(body) if body.get("tools") else made


def _format(schema: Json) -> Json:
    """The API takes a subset of JSON Schema, to which its SDK converts. The reply is checked by the whole schema."""
    from anthropic import transform_schema

    with suppress(ValueError, AssertionError, TypeError, AttributeError):
        schema = transform_schema(schema)
    return {"type": "json_schema", "schema": schema}


def _tools(body: Json) -> Json:
    tools, choice = [_tool(as_dict(tool)) for tool in body["tools"]], body.get("tool_choice")
    if allowed := as_dict(as_dict(choice).get("allowed_tools")):
        names = [_tool(tool).get("name") for tool in objects(allowed.get("tools"))]
        tools, choice = [tool for tool in tools if tool.get("name") in names], allowed.get("mode")
    made: Json = {"type": CHOICES.get(as_text(choice), "auto")}
    if isinstance(choice, dict):
        made = {"type": "tool", "name": _tool(choice).get("name")}
    if body.get("parallel_tool_calls") is False and made["type"] != "none":
        made["disable_parallel_tool_use"] = True
    return {"tools": tools} | ({} if made == {"type": "auto"} else {"tool_choice": made})


def _tool(tool: Json) -> Json:
    inner = as_dict(tool.get("function") or tool.get("custom"))
    schema = CUSTOM_INPUT if "custom" in tool else {"type": "object"} | as_dict(inner.get("parameters"))
    return given(inner, "name", "description", "strict") | {"input_schema": schema} | given(tool, "cache_control")


def _turns(messages: list[Json]) -> list[Json]:
    """Roles alternate, and the results of tools are the user's."""
    turns: list[Json] = []
    for message in (message for message in messages if message.get("role") not in SYSTEM_ROLES):
        role, blocks = "assistant" if message.get("role") == "assistant" else "user", _blocks(message)
        if turns and turns[-1]["role"] == role:
            turns[-1]["content"] += blocks
        elif blocks:
            turns.append({"role": role, "content": blocks})
    return [turn | {"content": plainest(turn["content"])} for turn in turns]


def _blocks(message: Json) -> list[Json]:
    blocks = [_block(part) for part in parts_of(message.get("content")) if part.get("text") != ""]
    if message.get("role") == "tool":
        result = {"type": "tool_result", "tool_use_id": _id(message.get("tool_call_id"))}
        return [result | {"content": plainest(blocks) or ""}]
    for call in objects(message.get("tool_calls")):
        name, arguments = name_and_arguments(call)
        blocks.append({"type": "tool_use", "id": _id(call.get("id")), "name": name, "input": as_object(arguments)})
    return blocks


def _id(written: object) -> str:
    return re.sub(r"[^A-Za-z0-9_-]", "_", str(written))


def _block(part: Json) -> Json:
    if (kind := part.get("type")) not in ("image_url", "file"):
        return part
    inner = part.get(kind)
    url = as_text(next(iter(given(as_dict(inner), "url", "file_data", "file_url").values()), inner))
    data = DATA_URL.match(url)
    source = (
        {"type": "base64", "media_type": data[1], "data": url[data.end() :]} if data else {"type": "url", "url": url}
    )
    return {"type": "image" if kind == "image_url" else "document", "source": source} | given(part, "cache_control")


def to_chat(body: Json) -> Json:
    """What is in the form of Chat Completions already stays so, since logs mix the two."""
    tools, choice, output = objects(body.get("tools")), as_dict(body.get("tool_choice")), body.get("output_config")
    if body.get("container"):
        raise UnusableError(HELD_STATE)
    if body.get("mcp_servers") or any(tool.get("type") not in (None, "custom", "function") for tool in tools):
        raise UnusableError(PROVIDERS_TOOL)
    messages = objects(body.get("messages"))
    if body.get("system") and not any(m.get("role") == "system" for m in messages[:1]):
        messages = [{"role": "system", "content": body["system"]}, *messages]
    schema = as_dict(as_dict(output).get("format") or body.get("output_format")).get("schema")
    own = given(body, "thinking", "top_k", "cache_control")
    converted = {
        "messages": [made for message in messages for made in _chat_messages(message)],
        "tools": list(map(_chat_tool, tools)),
        "tool_choice": _chat_choice(choice),
        "parallel_tool_calls": False if choice.get("disable_parallel_tool_use") else None,
        "stop": body.get("stop_sequences"),
        "response_format": schema and {"type": "json_schema", "json_schema": {"name": "reply", "schema": schema}},
        "reasoning_effort": as_dict(output).get("effort"),
        ONLY_IN: {NAME: {"thinking": None} | own} if own or as_dict(output).get("effort") else None,
    }
    return body | given(converted)


def _chat_tool(tool: Json) -> Json:
    if "input_schema" not in tool:
        return tool
    function = given(tool, "name", "description", "strict") | {"parameters": tool["input_schema"]}
    return {"type": "function", "function": function} | given(tool, "cache_control")


def _chat_choice(choice: Json) -> object:
    if choice.get("type") == "tool":
        return {"type": "function", "function": given(choice, "name")}
    return next((ours for ours, theirs in CHOICES.items() if theirs == choice.get("type")), None)


def _chat_messages(message: Json) -> Iterator[Json]:
    if not (blocks := objects(message.get("content"))):
        yield message
        return
    for result in (block for block in blocks if block.get("type") == "tool_result"):
        content = plainest(list(map(_chat_part, parts_of(result.get("content"))))) or ""
        yield {"role": "tool", "tool_call_id": result.get("tool_use_id"), "content": content}
    parts = [_chat_part(block) for block in blocks if block.get("type") not in (*THINKING, "tool_use", "tool_result")]
    if (calls := _calls(blocks)) or parts:
        yield message | {"content": plainest(parts) or None} | given({"tool_calls": calls or None})


def _chat_part(block: Json) -> Json:
    source, kept = as_dict(block.get("source")), given(block, "cache_control")
    if source.get("type") == "file":
        raise UnusableError(HELD_STATE)
    if not source or source.get("type") == "content":
        return given(block)
    if source.get("type") == "text":
        return {"type": "text", "text": source.get("data")} | kept
    url = source.get("url") or f"data:{source.get('media_type')};base64,{source.get('data')}"
    if block.get("type") == "image":
        return {"type": "image_url", "image_url": {"url": url}} | kept
    file = {"file_url": url} if "url" in source else {"filename": "document.pdf", "file_data": url}
    return {"type": "file", "file": file} | kept


def _calls(blocks: list[Json]) -> list[Json]:
    return [function_call(b.get("id"), b.get("name"), b.get("input")) for b in blocks if b.get("type") == "tool_use"]


def as_chat_completion(response: Json) -> Json:
    blocks = parts_of(response.get("content"))
    thought = "\n".join(as_text(block["thinking"]) for block in blocks if block.get("thinking"))
    message = {"content": text_in(blocks), "reasoning": thought, "tool_calls": _calls(blocks)}
    return completion_of(response, message, response.get("stop_reason"))


class MessagesJoiner(Joiner):
    def __init__(self) -> None:
        super().__init__()
        self.message: Json = {}
        self.usage: Json = {}
        self.blocks: dict[str, tuple[Json, bytearray]] = {}

    def add(self, event: Json) -> None:
        delta, started = as_dict(event.get("delta")), as_dict(event.get("content_block"))
        match event.get("type"):
            case "content_block_delta":
                block, written = self._block(event, {"type": "text"})
                piece = delta.get("text") or delta.get("thinking") or delta.get("partial_json")
                self.grow(self.text if "text" in delta else written, piece)
                block |= given(delta, "signature")
            case "content_block_start":
                self.grow(self._block(event, started)[1], started.get("thinking"))
                self.grow(self.text, started.get("text"))
                if started.get("type") == "tool_use":
                    self.calls_a_tool, self.size = True, self.size + PART_BYTES
            case "message_start" | "message_delta":
                self.message |= as_dict(event.get("message")) | delta
                counts = as_dict(event.get("usage") or as_dict(event.get("message")).get("usage"))
                self.usage |= {name: count for name, count in counts.items() if count or name not in self.usage}
                self.ended |= bool(delta.get("stop_reason"))

    def _block(self, event: Json, otherwise: Json) -> tuple[Json, bytearray]:
        if (index := str(event.get("index"))) not in self.blocks:
            self.size += PART_BYTES * bool(self.blocks)
            self.blocks[index] = otherwise, bytearray()
        return self.blocks[index]

    def response(self) -> Json:
        content, text = [], joined(self.text)
        for block, written in self.blocks.values():
            if block.get("type") == "text":
                content += [block | {"text": text}] * bool(text)
                text = ""
            elif block.get("type") == "thinking":
                content.append(block | {"thinking": joined(written)})
            else:  # arguments that were cut stay text
                whole = as_json(joined(written))
                content.append(block | {"input": joined(written) if whole is None else whole} if written else block)
        return self.message | {"content": content, "usage": self.usage}


joiner = MessagesJoiner


def events(response: Json, request: Json) -> Iterator[Json | str]:
    yield {"type": "message_start", "message": response | {"content": [], "stop_reason": None}}
    for index, block in enumerate(objects(response.get("content"))):
        deltas = [{"type": kind, field: block[field]} for field, kind in DELTAS.items() if field in block]
        empty: Json = {field: "" for field in DELTAS if field in block}
        if "input" in block:
            deltas, empty = [{"type": "input_json_delta", "partial_json": json.dumps(block["input"])}], {"input": {}}
        yield {"type": "content_block_start", "index": index, "content_block": block | empty}
        yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
        yield {"type": "content_block_stop", "index": index}
    ending = {name: response.get(name) for name in ("stop_reason", "stop_sequence")}
    yield {"type": "message_delta", "delta": ending, "usage": response.get("usage")}
    yield {"type": "message_stop"}
