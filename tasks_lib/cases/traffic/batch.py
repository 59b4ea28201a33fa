"""The input and output files of OpenAI's and Anthropic's batches."""

from collections.abc import Iterator

from pitbird.tasks_lib.cases.traffic.format import Exchange, UnusableError, nested_object
from pitbird.tasks_lib.model import Json

MODEL_CALLS = ("/chat/completions", "/responses", "/messages")


def fits(row: Json) -> bool:
    return "custom_id" in row or "body" in row


def read(row: Json) -> Iterator[Exchange]:
    custom_id = str(row["custom_id"]) if "custom_id" in row else None
    if "body" not in row and "params" not in row:
        result = nested_object(row.get("response") or row.get("result"))
        yield Exchange(None, nested_object(result.get("body") or result.get("message")), custom_id)
    elif str(row.get("url", MODEL_CALLS[0])).endswith(MODEL_CALLS):
        yield Exchange(nested_object(row.get("body") or row.get("params")), id=custom_id)
    else:
        raise UnusableError("it is not a chat completion, a response or a message")
