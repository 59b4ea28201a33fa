"""The Chat Completions format: its path, requests, replies and streams."""

import json
import re

import msgspec

from pitbird.tasks_lib.arms.wire.thinking import split_thinking
from pitbird.tasks_lib.cases.traffic.format import UnusableError
from pitbird.tasks_lib.model import ApiArm, Case, Finish, Json, Reply, RequestCase, ToolCall, digest
from pitbird.tasks_lib.system.lenient_json import as_dict, as_list, as_object, as_text, first_choice

PATH = "/chat/completions"
LIMIT_FIELDS = ("max_tokens", "max_completion_tokens")
# Fields that shape the reply. Others (user, metadata, a gateway's own) are not sent on.
OPTIONS = (
    *("temperature", "top_p", "seed", "stop", "tool_choice", "parallel_tool_calls"),
    *("response_format", "frequency_penalty", "presence_penalty", "reasoning_effort"),
)
FINISH: dict[str, Finish] = {
    **dict.fromkeys(("length", "max_tokens", "model_length", "model_context_window_exceeded"), "length"),
    **dict.fromkeys(("content_filter", "refusal", "safety", "recitation", "prohibited_content"), "refused"),
    **dict.fromkeys(("function_call_filter", "malformed_function_call"), "malformed"),
    "repetition": "looping",
}
BROKEN_OFF = re.compile(r"error|abort|cancel|interrupt|time_?d?_?out|resource")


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
    options = {name: body[name] for name in OPTIONS if body.get(name) is not None}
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
    text, thought = split_thinking(_joined(content), request)
    thought = thought or "".join(_joined(as_dict(part).get("thinking")) for part in as_list(content))
    calls = tuple(_tool_call(as_dict(call)) for call in as_list(message.get("tool_calls")))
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
        served_model=as_text(data.get("model")) or None,
        provider=as_text(data.get("provider")) or None,
        fingerprint=as_text(data.get("system_fingerprint")) or None,
    )


def _tool_call(call: Json) -> ToolCall:
    function = as_dict(call.get("function"))
    arguments = function.get("arguments")
    text = json.dumps(arguments) if isinstance(arguments, dict) else arguments
    return ToolCall(as_text(function.get("name")), as_text(text))


def _joined(content: object) -> str:
    return "".join(as_text(as_dict(part).get("text")) for part in as_list(content)) or as_text(content)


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


def as_events(completion: Json, with_usage: bool) -> bytes:
    """Write a whole completion as a stream, in one piece."""
    choice = completion["choices"][0]
    delta = dict(choice["message"])
    if delta.get("tool_calls"):
        delta["tool_calls"] = [call | {"index": at} for at, call in enumerate(delta["tool_calls"])]
    shared = {key: value for key, value in completion.items() if key != "usage"} | {"object": "chat.completion.chunk"}
    chunks: list[Json] = [
        shared | {"choices": [{"index": 0, "delta": delta, "logprobs": choice.get("logprobs"), "finish_reason": None}]},
        shared | {"choices": [{"index": 0, "delta": {}, "finish_reason": choice.get("finish_reason") or "stop"}]},
        *([shared | {"choices": [], "usage": completion.get("usage")}] if with_usage else []),
    ]
    return "".join(f"data: {data}\n\n" for data in (*map(json.dumps, chunks), "[DONE]")).encode()


def from_events(stream: bytes) -> bytes:
    """Join a stream into a completion. Empty unless it reached a finish reason; `[DONE]` is not always sent."""
    whole: Json = {}
    text, calls, finish = [], dict[int, Json](), None
    try:
        for event in (as_object(line[5:]) for line in stream.split(b"\n") if line.startswith(b"data:")):
            whole |= {key: value for key, value in event.items() if value}
            for choice in (event.get("choices") or [])[:1]:
                delta, finish = choice.get("delta") or {}, choice.get("finish_reason") or finish
                text.append(delta.get("content") or "")
                for at, part in enumerate(delta.get("tool_calls") or ()):
                    call = calls.setdefault(part.get("index", at), {"name": "", "arguments": ""})
                    piece = part.get("function") or {}
                    call["name"] = piece.get("name") or call["name"]
                    call["arguments"] += piece.get("arguments") or ""
        message = {"content": "".join(text), "tool_calls": [{"function": call} for call in calls.values()]}
    except (AttributeError, TypeError):
        return b""
    return json.dumps(whole | {"choices": [{"message": message, "finish_reason": finish}]}).encode() if finish else b""
