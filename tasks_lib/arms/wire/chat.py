"""Chat Completions, which is also the form of pitbird's own cases and replies."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

import msgspec

from pitbird.tasks_lib.arms.wire.parts import (
    HELD_STATE,
    ONLY_IN,
    PROVIDERS_TOOL,
    given,
    name_and_arguments,
    objects,
    text_in,
    without,
)
from pitbird.tasks_lib.arms.wire.stream import DONE, PART_BYTES, Joiner, joined
from pitbird.tasks_lib.arms.wire.thinking import asks_for_thinking, split_thinking
from pitbird.tasks_lib.cases.traffic.format import UnusableError
from pitbird.tasks_lib.model import ApiArm, Case, Finish, Json, Reply, RequestCase, ToolCall, digest
from pitbird.tasks_lib.system.lenient_json import as_dict, as_json, as_list, as_text, first_choice

NAME, PATH, LIMIT = "chat", "/chat/completions", "max_tokens"
LIMIT_FIELDS = (LIMIT, "max_completion_tokens", "max_output_tokens")
# Fields that shape the reply. Others (user, metadata, a gateway's own) are not sent on.
OPTIONS = (
    *("temperature", "top_p", "seed", "stop", "tool_choice", "parallel_tool_calls"),
    *("response_format", "frequency_penalty", "presence_penalty", "reasoning_effort", "verbosity", ONLY_IN),
)
FINISH: dict[str, Finish] = {
    **dict.fromkeys(("length", "max_tokens", "model_length", "model_context_window_exceeded"), "length"),
    **dict.fromkeys(("content_filter", "refusal", "safety", "recitation", "prohibited_content"), "refused"),
    **dict.fromkeys(("function_call_filter", "malformed_function_call"), "malformed"),
    "repetition": "looping",
}
BROKEN_OFF = re.compile(r"error|abort|cancel|interrupt|time_?d?_?out|resource")


def effort_fields(effort: str) -> Json:
    return {"reasoning_effort": effort}


def from_chat(body: Json) -> Json:
    return body


def to_chat(body: Json) -> Json:
    if body.get("n") not in (None, 1) or body.get("functions") or body.get("audio"):
        raise UnusableError("it asks for several replies, audio or the legacy `functions`")
    if body.get("web_search_options") is not None:
        raise UnusableError(PROVIDERS_TOOL)
    parts = (part for message in objects(body.get("messages")) for part in objects(message.get("content")))
    if any(as_dict(part.get("file")).get("file_id") for part in parts):
        raise UnusableError(HELD_STATE)
    return body


def as_chat_completion(response: Json) -> Json:
    return response


def request_for(arm: ApiArm, case: Case) -> Json:
    body: Json = {"messages": list(case.asked_by(arm).messages)}
    if case.response_format:
        body["response_format"] = case.response_format
    if case.request_options is not None:
        body |= case.request_options
    elif arm.temperature != "default":
        body["temperature"] = arm.temperature
    return body | {"tools": case.tools} if case.tools else body


def limit_in(body: Json) -> int | None:
    return next((body[field] for field in LIMIT_FIELDS if field in body), None)


def request_case(body: Json) -> RequestCase:
    """Make a case of a request. Its id is a hash, so that the same request is the same case wherever it is seen."""
    messages, tools = body.get("messages"), body.get("tools") or []
    if not (isinstance(messages, list) and messages and all(isinstance(m, dict) and "role" in m for m in messages)):
        raise UnusableError("it has no list of messages")
    if not (isinstance(tools, list) and all(isinstance(tool, dict) for tool in tools)):
        raise UnusableError("its tools are not a list of objects")
    options = given(body, *OPTIONS)
    try:
        limit = msgspec.convert(body.get("max_completion_tokens") or body.get("max_tokens") or 0, int, strict=False)
    except msgspec.ValidationError:
        raise UnusableError("its max_tokens is not a whole number") from None
    try:
        case_id = digest(messages, tools, options)
        return RequestCase(case_id, tuple(messages), tuple(tools), max(limit, 0) or None, options=options)
    except (UnicodeError, RecursionError):
        raise UnusableError("it holds broken Unicode, or is nested too deeply") from None


def _ending(choice: Json) -> str:
    return str(choice.get("finish_reason")).lower().partition(":")[0]  # Gemini adds its own reason after a colon


def broke_off(data: Json) -> bool:
    """Whether the service, and not the model, ended this completion or this part of one."""
    choice = first_choice(data)
    return bool(data.get("error") or choice.get("error") or BROKEN_OFF.search(_ending(choice)))


def read_reply(data: Json, at_limit: bool = False, request: bytes = b"") -> Reply | None:
    choice = first_choice(data)
    message = as_dict(choice.get("message"))
    ended = _ending(choice)
    if broke_off(data):
        return None
    content = message.get("content")
    text, thought = split_thinking(written := text_in(content), request)
    thought = thought or "".join(text_in(part.get("thinking")) for part in objects(content))
    calls = tuple(ToolCall(*name_and_arguments(as_dict(call))) for call in as_list(message.get("tool_calls")))
    refusal = as_text(message.get("refusal"))
    never_ran = as_dict(data.get("usage")).get("prompt_tokens") == 0
    said_nothing = not (text or calls or refusal or thought)
    if said_nothing and ended not in FINISH and (not message or ended == "none" or never_ran):
        return None
    return Reply(
        text=text or refusal,
        reasoning=thought or as_text(message.get("reasoning_content") or message.get("reasoning")) or None,
        tool_calls=calls,
        finish="refused" if refusal else FINISH.get(ended, "stop"),
        is_refusal=bool(refusal) and not (text or calls),
        at_limit=at_limit,
        leaks_thinking=text != written and not asks_for_thinking(request),
        served_model=as_text(data.get("model")) or None,
        provider=as_text(data.get("provider")) or None,
        fingerprint=as_text(data.get("system_fingerprint")) or None,
    )


def as_completion(reply: Reply) -> Json:
    """Write a reply as the completion that it could have been read from."""
    message: Json = {"role": "assistant", "content": reply.text or None}
    if reply.tool_calls:
        message["tool_calls"] = [
            {"id": f"call_{at}", "type": "function", "function": {"name": call.name, "arguments": call.arguments}}
            for at, call in enumerate(reply.tool_calls)
        ]
    ended = "length" if reply.finish == "length" else "tool_calls" if reply.tool_calls else "stop"
    choice = {"index": 0, "message": message, "finish_reason": ended}
    return {"object": "chat.completion", "model": reply.served_model, "choices": [choice]}


@dataclass
class StreamedCall:
    id: object
    kind: str
    name: str = ""
    written: bytearray = field(default_factory=bytearray)

    def is_over(self, call_id: object, name: str, piece: object) -> bool:
        """Whether a piece begins another call. Some servers give all calls one index, or none, or repeat the name."""
        if not (name and self.name):
            return False
        if name != self.name or (call_id and self.id and call_id != self.id and as_text(piece).lstrip()[:1] in "{"):
            return True
        return bool(piece) and self.written.rstrip().endswith(b"}") and as_json(joined(self.written)) is not None


class ChatJoiner(Joiner):
    def __init__(self) -> None:
        super().__init__()
        self.about: Json = {}
        self.ending: Json = {}
        self.others = defaultdict[str, bytearray](bytearray)
        self.calls: list[StreamedCall] = []
        self.by_index: dict[str, StreamedCall] = {}

    def add(self, event: Json) -> None:
        self.about |= {name: value for name, value in event.items() if value}
        self.about |= given(as_dict(event.get("x_groq")), "usage") if "x_groq" in event else {}
        choice = first_choice(event)
        delta = as_dict(choice.get("delta"))
        self.grow(self.text, content := delta.get("content"))
        for part in objects(content):
            self.grow(self.others["reasoning"], text_in(part.get("thinking")))
            self.grow(self.text, part.get("text"))
        for name in ("reasoning_content", "reasoning", "refusal"):
            if name in delta:
                self.grow(self.others[name], delta[name])
        for part in objects(delta.get("tool_calls")):
            self._add_to_a_call(part)
        if choice.get("finish_reason") or choice.get("error"):
            self.ending = given(choice, "finish_reason", "error")
        self.ended |= bool(self.ending) or DONE in event

    def _add_to_a_call(self, part: Json) -> None:
        kind = "custom" if part.get("custom") else "function"
        inner, call_id, index = as_dict(part.get(kind)), part.get("id"), str(part.get("index"))
        name, piece = as_text(inner.get("name")), inner.get("arguments", inner.get("input"))
        piece = json.dumps(piece) if isinstance(piece, dict) else piece
        call = self.by_index.get(index)
        if call and call_id and call_id != call.id:
            call = next((earlier for earlier in self.calls[-100:] if earlier.id == call_id), call)
        if not call or call.is_over(call_id, name, piece):
            self.calls.append(call := StreamedCall(call_id, kind))
            self.calls_a_tool, self.size = True, self.size + PART_BYTES
        self.by_index[index], call.name, call.id = call, call.name or name, call.id or call_id
        self.grow(call.written, piece)

    def response(self) -> Json:
        message: Json = {"role": "assistant", "content": joined(self.text) or None}
        message |= {name: joined(text) for name, text in self.others.items() if text}
        for call in self.calls:
            inner = {"name": call.name, "input" if call.kind == "custom" else "arguments": joined(call.written)}
            message.setdefault("tool_calls", []).append({"id": call.id, "type": call.kind, call.kind: inner})
        choice = {"index": 0, "message": message, "finish_reason": None} | self.ending
        return without(self.about, DONE) | {"object": "chat.completion", "choices": [choice]}


joiner = ChatJoiner


def events(response: Json, request: Json) -> Iterator[Json | str]:
    choice = first_choice(response)
    delta = dict(as_dict(choice.get("message")))
    if delta.get("tool_calls"):
        delta["tool_calls"] = [call | {"index": at} for at, call in enumerate(objects(delta["tool_calls"]))]
    shared = without(response, "usage") | {"object": "chat.completion.chunk"}
    yield shared | {
        "choices": [{"index": 0, "delta": delta, "logprobs": choice.get("logprobs"), "finish_reason": None}]
    }
    yield shared | {"choices": [{"index": 0, "delta": {}, "finish_reason": choice.get("finish_reason") or "stop"}]}
    if as_dict(request.get("stream_options")).get("include_usage"):
        yield shared | {"choices": [], "usage": response.get("usage")}
    yield DONE
