"""A scripted chat completion, as each API sends it, whole or a character at a time. It uses none of pitbird's code."""

import json


def whole(path, answer):
    if path.endswith("/responses"):
        return _response(answer)
    return _message(answer) if path.endswith("/messages") else answer


def streamed(path, answer, body):
    if path.endswith("/responses"):
        return [event | {"sequence_number": at} for at, event in enumerate(_response_events(_response(answer)))]
    return list(_message_events(answer) if path.endswith("/messages") else _chunks(answer, body))


def _parts(answer):
    choice, usage = answer["choices"][0], answer.get("usage") or {}
    counts = {"input_tokens": usage.get("prompt_tokens", 0), "output_tokens": usage.get("completion_tokens", 0)}
    return choice["message"], choice["message"].get("tool_calls", ()), choice["finish_reason"], counts


def _chunks(answer, body):
    """With no [DONE], as some servers do."""
    message, calls, finish, _ = _parts(answer)
    deltas = [{"role": "assistant"}]
    for field in ("reasoning_content", "reasoning", "content", "refusal"):
        deltas += [{field: [piece] if isinstance(piece, dict) else piece} for piece in message.get(field) or ""]
    for at, call in enumerate(calls):
        kind, field = ("custom", "input") if "custom" in call else ("function", "arguments")
        deltas.append({"tool_calls": [call | {"index": at, kind: {"name": call[kind]["name"], field: ""}}]})
        deltas += [{"tool_calls": [{"index": at, kind: {field: letter}}]} for letter in call[kind][field]]
    shared = {name: value for name, value in answer.items() if name != "usage"} | {"object": "chat.completion.chunk"}
    yield from (shared | {"choices": [{"index": 0, "delta": delta}]} for delta in deltas)
    yield shared | {"choices": [{"index": 0, "delta": {}, "finish_reason": finish}]}
    if body.get("stream_options", {}).get("include_usage"):
        yield shared | {"choices": [], "usage": answer.get("usage")}


def _response(answer):
    message, calls, finish, counts = _parts(answer)
    output = []
    if thought := message.get("reasoning_content"):
        output.append({"type": "reasoning", "id": "rs_1", "summary": [{"type": "summary_text", "text": thought}]})
    if message["content"] is not None:
        content = [{"type": "output_text", "text": message["content"], "annotations": []}]
        output.append(
            {"type": "message", "id": "msg_1", "role": "assistant", "status": "completed", "content": content}
        )
    for call in calls:
        item = {"type": "custom_tool_call" if "custom" in call else "function_call", "status": "completed"}
        output.append(
            item | {"id": f"fc_{call['id']}", "call_id": call["id"]} | call.get("custom", call.get("function"))
        )
    cut = {"length": {"reason": "max_output_tokens"}, "content_filter": {"reason": "content_filter"}}.get(finish)
    details = {"input_tokens_details": {"cached_tokens": 0}, "output_tokens_details": {"reasoning_tokens": 0}}
    return {
        **{"id": "resp_1", "object": "response", "created_at": 1, "model": answer["model"], "error": None},
        **{"status": "incomplete" if cut else "completed", "incomplete_details": cut, "output": output},
        "usage": counts | details | {"total_tokens": sum(counts.values())},
    }


def _response_events(response):
    yield {"type": "response.created", "response": response | {"status": "in_progress", "output": [], "usage": None}}
    for at, item in enumerate(response["output"]):
        place, field = {"output_index": at, "item_id": item["id"]}, "input" if "input" in item else "arguments"
        empty = {"content": []} if "content" in item else {field: ""} if field in item else {}
        yield {"type": "response.output_item.added", "output_index": at, "item": item | empty}
        for part in item.get("content", ()):
            place |= {"content_index": 0}
            yield place | {"type": "response.content_part.added", "part": part | {"text": ""}}
            yield from (place | {"type": "response.output_text.delta", "delta": letter} for letter in part["text"])
        for letter in item.get(field, ""):
            yield place | {"type": f"response.{item['type']}_{field}.delta", "delta": letter}
        yield {"type": "response.output_item.done", "output_index": at, "item": item}
    yield {"type": f"response.{response['status']}", "response": response}


def _blocks(answer):
    """Each with the type and the field of its deltas, and its text."""
    message, calls, _, _ = _parts(answer)
    if thought := message.get("reasoning_content"):
        yield {"type": "thinking", "thinking": "", "signature": "signed"}, "thinking_delta", "thinking", thought
    if message["content"]:
        yield {"type": "text", "text": ""}, "text_delta", "text", message["content"]
    for call in calls:
        block = {"type": "tool_use", "id": call["id"], "name": call["function"]["name"], "input": {}}
        yield block, "input_json_delta", "partial_json", call["function"]["arguments"]


def _message(answer):
    def arguments(text):
        try:
            return json.loads(text)
        except ValueError:
            return {}

    _, _, finish, counts = _parts(answer)
    reason = {"stop": "end_turn", "length": "max_tokens", "tool_calls": "tool_use", "content_filter": "refusal"}[finish]
    content = [
        b | ({"input": arguments(text)} if "input" in b else {field: text}) for b, _, field, text in _blocks(answer)
    ]
    about = {"id": "msg_1", "type": "message", "role": "assistant", "model": answer["model"], "stop_sequence": None}
    return about | {"content": content, "stop_reason": reason, "usage": counts}


def _message_events(answer):
    message = _message(answer)
    begun = {"content": [], "stop_reason": None, "usage": message["usage"] | {"output_tokens": 1}}
    yield {"type": "message_start", "message": message | begun}
    for index, (block, kind, field, text) in enumerate(_blocks(answer)):
        yield {"type": "content_block_start", "index": index, "content_block": block}
        for letter in text:
            yield {"type": "content_block_delta", "index": index, "delta": {"type": kind, field: letter}}
        yield {"type": "content_block_stop", "index": index}
    delta = {"stop_reason": message["stop_reason"], "stop_sequence": None}
    yield {"type": "message_delta", "delta": delta, "usage": {"output_tokens": message["usage"]["output_tokens"]}}
    yield {"type": "message_stop"}
