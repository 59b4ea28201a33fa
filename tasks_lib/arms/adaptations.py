"""Changes to a request that an endpoint's error calls for: to its streaming, and to another model's turns in it."""

import re
from collections.abc import Callable
from typing import NamedTuple

from pitbird.tasks_lib.arms.wire.errors import ApiError
from pitbird.tasks_lib.arms.wire.messages import THINKING
from pitbird.tasks_lib.arms.wire.parts import objects, without
from pitbird.tasks_lib.model import Json
from pitbird.tasks_lib.system.lenient_json import as_dict

UNSUPPORTED = re.compile(
    r"unsupported|not supported|does not support|not allowed|not permitted|deprecated|unrecognized|unknown"
    r"|cannot both",
    re.I,
)
NAMES_THE_EFFORT = re.compile(
    r"(?:reasoning|output_config)[_ .]?effort|effort parameter|thinking level|support thinking|adaptive thinking"
    r"|reasoning is mandatory",
    re.I,
)
CANNOT_STREAM = re.compile(
    r"(?:not|cannot|verified to)\b[^.]{0,40}\bstream(?:ing)?\b"
    r"|\bstream(?:ing)?\b[^.]{0,40}\b(?:not|unsupported|disabled)",
    re.I,
)
UNSTREAMED_FOR_USAGE = "replies are not streamed, because the endpoint's streams have no usage"
NEEDS_A_SIGNATURE = re.compile(r"missing a .?thought_signature|(?:invalid|corrupted) thought.signature", re.I)
NEEDS_REASONING = re.compile(r"missing .?reasoning_content|reasoning_content.{0,40}(?:passed back|is missing)", re.I)
FOREIGN_THINKING = re.compile(r"invalid .?signature.? in .?thinking|encrypted content", re.I)
NO_SIGNATURE = {"google": {"thought_signature": "skip_thought_signature_validator"}}  # Google's value for such turns
VENDORS_FIELDS = ("reasoning_content", "reasoning_details", "thinking_blocks", "extra_content", "cache_control")


class Adaptation(NamedTuple):
    """A change to a request. `key` names it among the arm's; with none, it is for one request only."""

    note: str
    apply: Callable[[Json], Json]
    key: str | None = None
    guessed: bool = False  # it lowers the output limit to a figure that the endpoint did not state


def names(error: ApiError, field: str, exactly: bool = False) -> bool:
    """Whether the error names a field, as top_p, topP or top-p. With `exactly`, an ordinary word must be quoted."""
    if field in error.fields or (field == "reasoning_effort" and NAMES_THE_EFFORT.search(error.message)):
        return True
    name = re.escape(field).replace("_", "[_-]?")
    return bool(re.search(rf"[`'\"]{name}\b" if exactly and "_" not in field else rf"\b{name}\b", error.message, re.I))


def of_streaming(body: Json, error: ApiError) -> Adaptation | None:
    if not body.get("stream") or error.status not in (400, 422, 500, 501):
        return None
    if "stream_options" in body and (names(error, "stream_options") or names(error, "include_usage")):
        note = "stream_options is left out, because the endpoint rejects it"
        return Adaptation(note, lambda body: without(body, "stream_options"), "stream_options")
    if names(error, "stream", exactly=True) or error.says(CANNOT_STREAM):
        note = "replies are not streamed, because the endpoint rejects that"
        return Adaptation(note, lambda body: without(body, "stream", "stream_options"), "stream")
    return None


def of_history(error: ApiError) -> Adaptation | None:
    """Vendors want their own traces of reasoning in earlier turns, and turn down those of others."""
    if error.says(NEEDS_A_SIGNATURE):
        note = "earlier tool calls get Google's stand-in for a thought signature, because the endpoint requires one"
        return _in_each_turn(note, _signed, "signature")
    if error.says(NEEDS_REASONING):
        note = "earlier turns get a blank reasoning_content, because the endpoint requires one"
        return _in_each_turn(note, _with_reasoning, "reasoning")
    if error.says(FOREIGN_THINKING):
        return Adaptation("another model's thinking is left out of earlier turns", _without_thinking)
    if UNSUPPORTED.search(error.message) and (field := next((f for f in VENDORS_FIELDS if names(error, f)), None)):
        note = f"{field} is left out of earlier turns, because the endpoint rejects it"
        return _in_each_turn(note, lambda turn: _stripped(turn, field), f"history {field}")
    return None


def _in_each_turn(note: str, change: Callable[[Json], Json], key: str) -> Adaptation:
    def apply(body: Json) -> Json:
        return body | {"messages": list(map(change, objects(body["messages"])))} if "messages" in body else body

    return Adaptation(note, apply, key)


def _signed(turn: Json) -> Json:
    calls = [
        call if as_dict(call.get("extra_content")) else call | {"extra_content": NO_SIGNATURE}
        for call in objects(turn.get("tool_calls"))
    ]
    return turn | {"tool_calls": calls} if calls else turn


def _with_reasoning(turn: Json) -> Json:
    lacks_it = turn.get("role") == "assistant" and not turn.get("reasoning_content")
    return turn | {"reasoning_content": " "} if lacks_it else turn  # some take an empty one for none


def _stripped(turn: Json, field: str) -> Json:
    lists = (name for name in ("content", "tool_calls") if objects(turn.get(name)))
    return without(turn, field) | {name: [without(part, field) for part in objects(turn[name])] for name in lists}


def _without_thinking(body: Json) -> Json:
    def plain(turn: Json) -> Json:
        blocks = [block for block in objects(turn.get("content")) if block.get("type") not in THINKING]
        return turn | {"content": blocks} if blocks else turn

    if items := objects(body.get("input")):
        return body | {"input": [without(item, "id") for item in items if item.get("type") != "reasoning"]}
    return body | {"messages": list(map(plain, objects(body["messages"])))} if "messages" in body else body
