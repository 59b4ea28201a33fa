"""The logs that LiteLLM's callbacks write, and other rows that have a request and its `response`."""

from collections.abc import Iterator

from pitbird.tasks_lib.cases.traffic.format import Exchange, UnusableError, nested, nested_object
from pitbird.tasks_lib.model import Json
from pitbird.tasks_lib.system.lenient_json import as_dict, as_list

OTHER_CALLS = ("embedding", "image", "moderation", "speech", "transcription", "rerank", "text_completion")


def fits(row: Json) -> bool:
    is_pair = "response" in row or bool(nested_object(row.get("request")))
    return is_pair or "model_parameters" in row or bool(nested_object(row.get("standard_logging_object")))


def read(row: Json) -> Iterator[Exchange]:
    row = nested_object(row.get("standard_logging_object")) or row
    request, kind = (
        nested_object(row.get("request")) or row | nested_object(row.get("model_parameters")),
        str(row.get("call_type")),
    )
    messages = nested(request.get("messages"))
    if any(other in kind for other in OTHER_CALLS):
        raise UnusableError("it is not a chat completion, a response or a message")
    has_system = request.get("system") or any(as_dict(first).get("role") == "system" for first in as_list(messages)[:1])
    if "anthropic_messages" in kind and not has_system:
        raise UnusableError("it may lack its system prompt, which LiteLLM does not log when that is a list of blocks")
    request = request | ({"input": messages, "messages": None} if "responses" in kind else {"messages": messages})
    yield Exchange(request, nested_object(row.get("response")))
