"""The bytes of a chat completion, as an attempt."""

import json
import re
from collections.abc import Mapping
from typing import Any, Literal

from pitbird.tasks_lib.arms.arm import Arm
from pitbird.tasks_lib.arms.failures import classify, retry_after
from pitbird.tasks_lib.arms.prices import cost_of
from pitbird.tasks_lib.records import Attempt, Failure, Json, Reply, ToolCall, Usage

GATEWAY_TIMEOUTS = (504, 524)  # the model may have finished, and billed, behind the gateway
BESIDE_THE_INPUT = {"cache_read_input_tokens", "cache_creation_input_tokens"}
THINKING = re.compile(r"\A\s*<(think|thinking|reasoning)>(.*?)(?:</\1>|\Z)", re.DOTALL)
THINKING_OPENED_BY_TEMPLATE = re.compile(r"\A((?:(?!<think>).)*?)(?<![`'\"])</think>(?=\s*\n|\s*\Z)", re.DOTALL)
FINISH: dict[object, Literal["length", "refused"]] = {
    "length": "length",
    "max_tokens": "length",
    "model_length": "length",
    "content_filter": "refused",
    "refusal": "refused",
    "safety": "refused",
}


def read_response(arm: Arm, status: int, headers: Mapping[str, str], body: bytes, limit: int | None) -> Attempt:
    raw = body.decode(errors="replace")
    data = as_object(raw)
    usage = read_usage(data.get("usage"))
    reply = read_reply(data, usage, limit) if status == 200 else None
    if reply:
        return Attempt(reply=reply, usage=usage, cost=_cost(arm, data, usage), raw=raw)
    error = data.get("error") or _first_choice(data).get("error")
    code = _dict(error).get("code")
    meant = int(str(code)) if status == 200 and re.fullmatch(r"[45]\d\d", str(code)) else status
    said = _text(json.dumps(error, ensure_ascii=False)) if error else raw
    found = classify(meant, said[:4000] or "an empty body", retry_after(headers))
    maybe_billed = status in (200, *GATEWAY_TIMEOUTS) and meant not in (401, 402, 429)
    cost = _cost(arm, data, usage)
    if usage is None and not maybe_billed:
        usage, cost = Usage(), 0.0
    if isinstance(found, Failure):
        return Attempt(failure=found, usage=usage, cost=cost, raw=raw[:20_000])
    return Attempt(reply=found, usage=usage, cost=cost, raw=raw[:20_000])


def as_object(text: str | bytes) -> Json:
    try:
        return _dict(json.loads(text))
    except (ValueError, RecursionError):
        return {}


def read_usage(reported: object) -> Usage | None:
    """Endpoints differ on whether cached and reasoning tokens are inside the totals or beside them."""
    usage = _dict(reported)
    prompt, output = (
        _count(usage, *names) for names in (("prompt_tokens", "input_tokens"), ("completion_tokens", "output_tokens"))
    )
    if prompt is None or output is None:
        return None
    details = _dict(usage.get("prompt_tokens_details") or usage.get("input_tokens_details")) | usage
    cached = (
        _count(details, "cached_tokens", "cached_input_tokens", "prompt_cache_hit_tokens", "cache_read_input_tokens")
        or 0
    )
    written = _count(details, "cache_write_tokens", "cache_creation_input_tokens") or 0
    if cached + written > prompt or ("prompt_tokens" not in usage and usage.keys() & BESIDE_THE_INPUT):
        prompt += cached + written
    reasoning = _count(_dict(usage.get("completion_tokens_details")) | usage, "reasoning_tokens") or 0
    output = max(output + reasoning if reasoning > output else output, (_count(usage, "total_tokens") or 0) - prompt)
    return Usage(prompt, output, cached, written) if prompt or output else None


def _cost(arm: Arm, data: Json, usage: Usage | None) -> float | None:
    """OpenRouter's price depends on the backend it picked, and it reports what it charged."""
    charged = _dict(data.get("usage")).get("cost")
    if isinstance(charged, float) and 0 < charged < 1e6 and (arm.base_url or "").startswith("https://openrouter.ai/"):
        return charged
    return cost_of(usage, arm.price)


def read_reply(data: Json, usage: Usage | None = None, limit: int | None = None) -> Reply | None:
    choice = _first_choice(data)
    message = _dict(choice.get("message"))
    ended = str(choice.get("finish_reason")).lower()
    if data.get("error") or choice.get("error") or ended in ("error", "abort", "insufficient_system_resource"):
        return None
    text, thought = _split_thinking(_content(message.get("content")))
    listed = message.get("tool_calls") if isinstance(message.get("tool_calls"), list) else []
    calls = tuple(_tool_call(_dict(call)) for call in listed or ())
    refusal = _text(message.get("refusal"))
    if not (text or calls or refusal or thought) and ended not in FINISH and (not message or ended == "none"):
        return None
    return Reply(
        text=text or refusal,
        reasoning=thought or _text(message.get("reasoning_content") or message.get("reasoning")) or None,
        tool_calls=calls,
        finish="refused" if refusal else FINISH.get(ended, "stop"),
        at_limit=bool(usage and limit and usage.output >= limit),
        served_model=_text(data.get("model")) or None,
        provider=_text(data.get("provider")) or None,
        fingerprint=_text(data.get("system_fingerprint")) or None,
    )


def _split_thinking(content: str) -> tuple[str, str]:
    if match := THINKING.match(content):
        return content[match.end() :].lstrip(), match[2].strip()
    match = THINKING_OPENED_BY_TEMPLATE.match(content) if "</think>" in content else None
    if match and "\n@@ " not in match[1]:
        return content[match.end() :].lstrip(), match[1].strip()
    return content, ""


def _tool_call(call: Json) -> ToolCall:
    function = _dict(call.get("function"))
    arguments = function.get("arguments")
    return ToolCall(
        _text(function.get("name")), _text(json.dumps(arguments) if isinstance(arguments, dict) else arguments)
    )


def _content(content: object) -> str:
    if isinstance(content, list):
        return "".join(_text(_dict(part).get("text")) for part in content)
    return _text(content)


def _first_choice(data: Json) -> Json:
    choices = data.get("choices")
    return _dict(choices[0]) if isinstance(choices, list) and choices else {}


def _dict(value: Any) -> Json:
    return value if isinstance(value, dict) else {}


def _text(value: object) -> str:
    """A reply cut inside an emoji ends in half a surrogate pair, which cannot be stored."""
    return value.encode(errors="replace").decode() if isinstance(value, str) else ""


def _count(usage: Json, *names: str) -> int | None:
    found = (usage.get(name) for name in names)
    return next((int(n) for n in found if isinstance(n, int | float) and 0 <= n < 1e12), None)


def as_completion(reply: Reply) -> Json:
    """The reverse of reading one."""
    message: Json = {"role": "assistant", "content": reply.text or None}
    if reply.tool_calls:
        message["tool_calls"] = [
            {"id": f"call_{at}", "type": "function", "function": {"name": call.name, "arguments": call.arguments}}
            for at, call in enumerate(reply.tool_calls)
        ]
    ended = "length" if reply.finish == "length" else "tool_calls" if reply.tool_calls else "stop"
    return {
        "object": "chat.completion",
        "model": reply.served_model,
        "choices": [{"index": 0, "message": message, "finish_reason": ended}],
    }
