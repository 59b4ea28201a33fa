"""Whether a reply can be used at all: not refused, cut short, empty or looping."""

from collections.abc import Sequence

from pitbird.tasks_lib.grading.tools import call_damage
from pitbird.tasks_lib.model import Json, Reason, Reply

LOOP_CHARS, LOOP_TURNS = 400, 10


def unusable(reply: Reply, tools: Sequence[Json]) -> tuple[str, str] | None:
    """The reason why it cannot, and a detail."""
    if reply.finish in ("refused", "context_overflow"):
        return reply.finish, reply.text[:400] or "the provider declined the content"
    if reply.finish == "malformed":
        return Reason.MALFORMED, f"the provider could not read the model's tool call or JSON: {reply.text[:400]}"
    if reply.edits is not None:
        return None
    if loops(reply):
        return Reason.LOOPING, "the reply repeats itself to the end"
    if reply.finish == "length" or (reply.at_limit and not reply.text.strip() and not reply.tool_calls):
        spent = "" if reply.text.strip() or reply.tool_calls else " before any answer, all of it on reasoning"
        if not reply.at_limit:
            cause = "by --max-tokens or by the server's own limit or context window"
            return Reason.TRUNCATED, f"it was cut short{spent}, {cause}"
        return Reason.TRUNCATED, f"the output limit was reached{spent}; raise it with --max-tokens or `max_tokens`"
    if not reply.text.strip() and not reply.tool_calls:
        return Reason.EMPTY, "the reply is empty"
    return call_damage(reply, tools) if reply.tool_calls else None


def loops(reply: Reply) -> bool:
    """Whether it repeats itself to the end, in its answer or, if it never came to one, in its thinking."""
    if reply.finish == "looping":
        return True
    text = reply.text if reply.text or reply.tool_calls else reply.reasoning or ""
    if len(text) < LOOP_CHARS:
        return False
    tail = text.rstrip()[-4000:]
    period = len(tail) - 40 - tail.rfind(tail[-40:], 0, -1)
    span = max(LOOP_CHARS, period * LOOP_TURNS)
    return span <= len(tail) and tail[-span:-period] == tail[period - span :]
