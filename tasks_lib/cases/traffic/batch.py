"""The input and output files of OpenAI's Batch API."""

from collections.abc import Iterator

from pitbird.tasks_lib.cases.traffic.format import Exchange, UnusableError, nested_object
from pitbird.tasks_lib.model import Json


def fits(row: Json) -> bool:
    return "custom_id" in row or "body" in row


def read(row: Json) -> Iterator[Exchange]:
    custom_id = str(row["custom_id"]) if "custom_id" in row else None
    if "body" not in row:
        yield Exchange(None, nested_object(nested_object(row.get("response")).get("body")), custom_id)
    elif str(row.get("url", "/chat/completions")).endswith("/chat/completions"):
        yield Exchange(nested_object(row["body"]), id=custom_id)
    else:
        raise UnusableError("it is not a chat completion")
