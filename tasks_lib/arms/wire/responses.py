"""OpenAI's Responses API."""

from collections.abc import Iterator

from pitbird.tasks_lib.arms.wire.parts import (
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
from pitbird.tasks_lib.arms.wire.stream import PART_BYTES, Joiner
from pitbird.tasks_lib.cases.traffic.format import UnusableError
from pitbird.tasks_lib.model import Json, digest
from pitbird.tasks_lib.system.lenient_json import as_dict, as_text

NAME, PATH, LIMIT = "responses", "/responses", "max_output_tokens"
CONVERTED = (
    *("messages", "max_tokens", "max_completion_tokens", "reasoning_effort", "response_format", "verbosity"),
    *("stop", "stream_options"),  # it has neither, and a reply is cut at `stop` afterwards
)
STATE = ("previous_response_id", "conversation", "prompt", "background")
CALLS = {"function_call": "arguments", "custom_tool_call": "input"}
ENDINGS = {"completed": "stop", "max_output_tokens": "length", "content_filter": "content_filter"}
LAST_EVENTS = ("response.completed", "response.incomplete", "response.failed")


def effort_fields(effort: str) -> Json:
    return {"reasoning": {"effort": effort}}


def from_chat(body: Json) -> Json:
    messages = objects(body.get("messages"))
    custom = {call.get("id") for message in messages for call in objects(message.get("tool_calls")) if "custom" in call}
    made = {"store": False} | without(body, *CONVERTED)
    made["input"] = [item for message in messages for item in _items(message, custom)]
    made |= effort_fields(body["reasoning_effort"]) if body.get("reasoning_effort") else {}
    made |= given({LIMIT: body.get("max_completion_tokens") or body.get("max_tokens")})
    if text := given({"format": _flat(body.get("response_format")), "verbosity": body.get("verbosity")}):
        made["text"] = text
    if tools := [_flat(tool) for tool in body.get("tools") or ()]:  # here a function is strict unless it says not
        made["tools"] = [{"strict": False, "parameters": None} | t if t.get("type") == "function" else t for t in tools]
    return made | given({"tool_choice": _flat(body.get("tool_choice"))})


def _flat(value: Json | None) -> Json:
    """Chat Completions writes {"type": T, T: {...}} where this API writes {"type": T, ...}."""
    if not isinstance(value, dict):
        return value  # type: ignore[return-value]
    kind = value.get("type", "function")
    flat = {"type": kind} | without(value, str(kind), "cache_control") | as_dict(value.get(str(kind)))
    inner = {"tools": list(map(_flat, objects(flat["tools"])))} if "tools" in flat else {}
    return flat | inner | ({"format": _flat(flat["format"])} if kind == "custom" and "format" in flat else {})


def _nested(value: object) -> object:
    if not isinstance(value, dict) or len(value) < 2 or str(kind := value.get("type")) in value:
        return value
    inner = given(without(value, "type"))
    inner |= {"tools": list(map(_nested, objects(inner["tools"])))} if "tools" in inner else {}
    return {"type": kind, str(kind): inner | ({"format": _nested(inner["format"])} if "format" in inner else {})}


def _items(message: Json, custom_calls: set[object]) -> Iterator[Json]:
    role, content = message.get("role"), message.get("content")
    if role == "tool":
        kind = "custom_tool_call" if message.get("tool_call_id") in custom_calls else "function_call"
        output = list(map(_input_part, objects(content))) or content or ""
        yield {"type": f"{kind}_output", "call_id": message.get("tool_call_id"), "output": output}
    elif role != "assistant":
        yield {"type": "message", "role": role, "content": list(map(_input_part, objects(content))) or content}
    elif text := text_in(content) or as_text(message.get("refusal")):
        yield {"type": "message", "role": role, "content": text}
    for call in objects(message.get("tool_calls")):
        if "custom" in call:
            yield {"type": "custom_tool_call", "call_id": call.get("id")} | as_dict(call["custom"])
        else:
            name, arguments = name_and_arguments(call)
            yield {"type": "function_call", "call_id": call.get("id"), "name": name, "arguments": arguments}


def _input_part(part: Json) -> Json:
    match part.get("type"):
        case "text":
            return {"type": "input_text", "text": part.get("text")}
        case "image_url":
            image = as_dict(part.get("image_url")) or {"url": part.get("image_url")}
            return {"type": "input_image", "image_url": image.get("url"), "detail": image.get("detail") or "auto"}
        case "file":
            return {"type": "input_file"} | as_dict(part.get("file"))
    return part


def to_chat(body: Json) -> Json:
    if any(body.get(field) for field in STATE):
        raise UnusableError(HELD_STATE)
    if any(tool.get("type") not in ("function", "custom") for tool in objects(body.get("tools"))):
        raise UnusableError(PROVIDERS_TOOL)
    asked, text, reasoning = body.get("input"), as_dict(body.get("text")), as_dict(body.get("reasoning"))
    items = [{"role": "system", "content": body["instructions"]}] if body.get("instructions") else []
    items += [{"role": "user", "content": asked}] if isinstance(asked, str) else objects(asked)
    own = given({"reasoning": without(reasoning, "effort") or None}) | given(body, "truncation")
    converted = {
        "messages": _messages(items),
        "tools": list(map(_nested, objects(body.get("tools")))),
        "tool_choice": _nested(body.get("tool_choice")),
        "max_tokens": body.get(LIMIT),
        "response_format": _nested(text.get("format")),
        "verbosity": text.get("verbosity"),
        "reasoning_effort": reasoning.get("effort"),
        ONLY_IN: {NAME: own} if own else None,
    }
    return body | given(converted)


def without_state(body: Json) -> Json:
    """What a request demands of its reply, with a hash in place of its input and of the state that it refers to."""
    return without(body, *STATE) | {"input": digest(ascii(body))} if "messages" not in body else body


def _messages(items: list[Json]) -> list[Json]:
    messages: list[Json] = []
    for item in items:
        kind = item.get("type") or ("message" if "role" in item else "item_reference")
        if kind == "message":
            parts = list(map(_chat_part, parts_of(item.get("content"))))
            messages.append(without(item, "type", "id", "status", "phase") | {"content": plainest(parts) or ""})
        elif kind in ("function_call", "custom_tool_call"):
            if not messages or messages[-1].get("role") != "assistant":
                messages.append({"role": "assistant", "content": None})
            messages[-1]["tool_calls"] = [*objects(messages[-1].get("tool_calls")), _chat_call(item)]
        elif kind in ("function_call_output", "custom_tool_call_output"):
            output = plainest(list(map(_chat_part, parts_of(item.get("output"))))) or ""
            messages.append({"role": "tool", "tool_call_id": item.get("call_id"), "content": output})
        elif kind != "reasoning" or not (item.get("encrypted_content") or item.get("content")):
            raise UnusableError(HELD_STATE)
    return messages


def _chat_part(part: Json) -> Json:
    if part.get("file_id"):
        raise UnusableError(HELD_STATE)
    match part.get("type"):
        case "input_text" | "output_text" | "refusal":
            return {"type": "text", "text": part.get("text") or part.get("refusal") or ""}
        case "input_image":
            detail = {} if part.get("detail") == "auto" else given(part, "detail")
            return {"type": "image_url", "image_url": {"url": part.get("image_url")} | detail}
        case "input_file":
            return {"type": "file", "file": without(part, "type")}
    return part


def _chat_call(item: Json) -> Json:
    if item["type"] == "function_call":
        return function_call(item.get("call_id"), item.get("name"), item.get("arguments"))
    return {"id": item.get("call_id"), "type": "custom", "custom": given(item, "name", "input")}


def as_chat_completion(response: Json) -> Json:
    items = objects(response.get("output"))
    said = [item for item in items if item.get("type") == "message"]
    said = [item for item in said if item.get("phase") != "commentary"] or said
    parts = [part for item in said for part in parts_of(item.get("content"))]
    thoughts = (
        text_in(item.get("content") or item.get("summary")) for item in items if item.get("type") == "reasoning"
    )
    message = {
        "content": text_in(parts),
        "refusal": "".join(as_text(part.get("refusal")) for part in parts),
        "reasoning": "\n".join(filter(None, thoughts)),
        "tool_calls": [_chat_call(item) for item in items if as_text(item.get("type")) in CALLS],
    }
    status = as_text(response.get("status")) or ("completed" if items else "")
    if status == "incomplete":
        status = as_text(as_dict(response.get("incomplete_details")).get("reason")) or "max_output_tokens"
    return completion_of(response, message, ENDINGS.get(status, "error"))


class ResponsesJoiner(Joiner):
    """The last event has the whole response. Some servers leave its `output` out, as the items came before."""

    def __init__(self) -> None:
        super().__init__()
        self.items: list[Json] = []
        self.last: Json = {}

    def add(self, event: Json) -> None:
        kind = as_text(event.get("type"))
        if kind == "response.output_text.delta":
            self.grow(self.text, event.get("delta"))
        elif kind.endswith(".delta"):
            self.size += len(as_text(event.get("delta")))
        elif kind in LAST_EVENTS:
            self.last, self.ended = {"status": kind.removeprefix("response.")} | as_dict(event.get("response")), True
        elif item := as_dict(event.get("item")):
            is_call, is_done = as_text(item.get("type")) in CALLS, kind.endswith(".done")
            self.calls_a_tool |= is_call
            self.size += PART_BYTES * (is_call or is_done)
            self.items += [item] * is_done

    def response(self) -> Json:
        output = self.last.get("output") or self.items
        return self.last | {"output": output or [{"type": "message", "content": self.text.decode(errors="replace")}]}


joiner = ResponsesJoiner


def events(response: Json, request: Json) -> Iterator[Json | str]:
    steps: list[tuple[str, Json]] = [("created", {"response": response | {"status": "in_progress", "output": []}})]
    for at, item in enumerate(objects(response.get("output"))):
        place, field = {"output_index": at, "item_id": item.get("id")}, CALLS.get(as_text(item.get("type")))
        empty: Json = {field: ""} if field else {"content": []} if item.get("type") == "message" else {}
        steps.append(("output_item.added", place | {"item": item | empty}))
        if field:
            name = f"{item['type']}_{field}"
            steps += [
                (f"{name}.delta", place | {"delta": item.get(field)}),
                (f"{name}.done", place | given(item, field)),
            ]
        for index, part in enumerate(objects(item.get("content")) if "content" in empty else ()):
            within, key = place | {"content_index": index}, "refusal" if "refusal" in part else "text"
            steps.append(("content_part.added", within | {"part": part | {key: ""}}))
            steps.append((f"{part.get('type')}.delta", within | {"delta": part.get(key), "logprobs": []}))
            steps.append((f"{part.get('type')}.done", within | given(part, key) | {"logprobs": []}))
            steps.append(("content_part.done", within | {"part": part}))
        steps.append(("output_item.done", place | {"item": item}))
    steps.append((response.get("status") or "completed", {"response": response}))
    return ({"type": f"response.{kind}", "sequence_number": at} | event for at, (kind, event) in enumerate(steps))
