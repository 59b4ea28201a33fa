"""The logs that LiteLLM's callbacks write."""

from collections.abc import Iterator

import msgspec

from pitbird.tasks_lib.cases.traffic.format import Exchange, UnusableError, nested_object
from pitbird.tasks_lib.model import Json

NOT_WHOLE = (b"litellm_truncated", b"redacted-by-litellm")


def fits(row: Json) -> bool:
    return "model_parameters" in row or "response" in row or bool(nested_object(row.get("standard_logging_object")))


def read(row: Json) -> Iterator[Exchange]:
    row = nested_object(row.get("standard_logging_object")) or row
    if any(mark in msgspec.json.encode(row) for mark in NOT_WHOLE):
        raise UnusableError("LiteLLM truncated or redacted it")
    yield Exchange(row | nested_object(row.get("model_parameters")), nested_object(row.get("response")))
