"""Fine-tuning files, in which each assistant turn with weight is the reply to the turns before it."""

from collections.abc import Iterator

from pitbird.tasks_lib.cases.traffic.format import Exchange, UnusableError, nested_object
from pitbird.tasks_lib.model import Json
from pitbird.tasks_lib.system.lenient_json import as_list


def fits(row: Json) -> bool:
    """With `max_tokens` it is a request, whose last turn is the start of the reply."""
    return "max_tokens" not in row and any(
        nested_object(last).get("role") == "assistant" for last in as_list(row.get("messages"))[-1:]
    )


def read(row: Json) -> Iterator[Exchange]:
    messages = [nested_object(message) for message in row["messages"]]
    turns = [{key: value for key, value in message.items() if key != "weight"} for message in messages]
    wanted = [at for at, m in enumerate(messages) if at and m.get("role") == "assistant" and m.get("weight") != 0]
    if not wanted:
        raise UnusableError("no assistant turn has weight")
    for at in wanted:
        choice = {"message": turns[at], "finish_reason": "stop"}
        yield Exchange(row | {"messages": turns[:at]}, {"choices": [choice]})
