"""Bodies from a log, which need not say which API they are of."""

import re

import msgspec

from pitbird.tasks_lib.arms.wire import chat, messages, responses
from pitbird.tasks_lib.arms.wire.parts import given, objects
from pitbird.tasks_lib.cases.traffic.format import UnusableError
from pitbird.tasks_lib.model import Json, Reply, RequestCase
from pitbird.tasks_lib.system.lenient_json import as_text

NOT_WHOLE = re.compile(
    rb"litellm_truncated|redacted-by-litellm|truncated by litellm|\[base64_data truncated|@@@langfuseMedia:"
)
ONLY_IN_MESSAGES = ("system", "stop_sequences", "output_config", "output_format", "mcp_servers")
BLOCKS = ("tool_use", "tool_result", "image", "document", *messages.THINKING)


def recorded_case(body: Json) -> RequestCase:
    if NOT_WHOLE.search(msgspec.json.encode(body)):
        raise UnusableError("the log has it truncated or redacted, or without its media")
    turns = objects(body.get("messages"))
    kinds = {as_text(part.get("type")) for turn in turns for part in objects(turn.get("content"))}
    if not turns and body.get("input"):
        body = responses.to_chat(body)
    elif any("role" not in turn and "type" in turn for turn in turns) or any(
        kind.startswith(("input_t", "input_i", "output_")) for kind in kinds
    ):
        body = responses.to_chat(body | {"input": turns})
    elif (
        any(map(body.get, ONLY_IN_MESSAGES))
        or kinds.intersection(BLOCKS)
        or any("name" in tool for tool in objects(body.get("tools")))
    ):
        body = messages.to_chat(body)
    return chat.request_case(chat.to_chat(body) | {"max_tokens": chat.limit_in(given(body))})


def recorded_reply(response: Json | None, asked: RequestCase | None) -> Reply | None:
    if not response:
        return None
    if NOT_WHOLE.search(msgspec.json.encode(response)):
        raise UnusableError("the log has its reply truncated or redacted")
    request = msgspec.json.encode(asked.messages) if asked else b""
    api = chat if "choices" in response else responses if "output" in response else messages
    return chat.read_reply(api.as_chat_completion(response), request=request)
