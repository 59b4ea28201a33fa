"""Whether a reply would make an application do what the primary's reply does."""

from collections.abc import Collection, Sequence
from contextlib import suppress

from pitbird.tasks_lib.grading.tools import action, describe
from pitbird.tasks_lib.grading.usability import unusable
from pitbird.tasks_lib.model import Grade, Json, Reason, Reply


def grade_standalone(reply: Reply) -> Grade:
    """The grade before any comparison. It is also the final grade of the primary's reply."""
    if reply.damage:
        return Grade("hard_fail", Reason.SILENT_FALLBACK, f"the client acted on a damaged reply: {reply.damage}")
    if broken := unusable(reply, ()):
        return Grade("hard_fail", *broken)
    return Grade("pass", Reason.TOOL_CALL) if reply.tool_calls else Grade("unchecked", Reason.PROSE)


def _fault_of(reply: Reply, tools: Sequence[Json]) -> str | None:
    with suppress(Exception):  # a tool's schema may hang or crash the check
        return (unusable(reply, tools) or [None])[0]
    return None


def grade_against_primary(
    own: Grade, reply: Reply | None, primary: Reply | None, ignore: Collection[str], tools: Sequence[Json]
) -> Grade:
    if own.reason == Reason.TRUNCATED and primary and primary.finish == "length" and not primary.tool_calls:
        return Grade("unchecked", Reason.PROSE)  # the application's own limit cuts both short
    if own.outcome in ("hard_fail", "error") and primary and own.reason == _fault_of(primary, tools):
        return Grade("unchecked", Reason.BOTH_FAIL, f"the primary's reply is {own.reason} too")
    if reply is None or own.outcome not in ("pass", "unchecked"):
        return own
    if primary is None or grade_standalone(primary).outcome == "hard_fail":
        return Grade("error", Reason.NO_REFERENCE, "the primary gave no usable reply to compare with")
    if not reply.tool_calls and not primary.tool_calls:
        return Grade("unchecked", Reason.PROSE)
    ours, theirs = action(reply.tool_calls, ignore), action(primary.tool_calls, ignore)
    if ours == theirs:
        return Grade("pass")
    same_names = [name for name, _ in ours] == [name for name, _ in theirs]
    difference = Reason.DIFFERENT_ARGUMENTS if same_names else Reason.DIFFERENT_TOOL
    reason = difference if ours and theirs else Reason.CALL_AGAINST_PROSE
    return Grade("soft_fail", reason, f"{describe(ours)}, where the primary has {describe(theirs)}")
