"""Whether a reply would make an application do what the primary's reply does."""

from collections.abc import Collection
from contextlib import suppress

from msgspec.structs import replace

from pitbird.tasks_lib.config.validate import too_deep
from pitbird.tasks_lib.grading.checks.json_schema import NOT_JSON, json_in
from pitbird.tasks_lib.grading.contract import damage, wanted_schema
from pitbird.tasks_lib.grading.replies import is_refusal
from pitbird.tasks_lib.grading.tools import action, canonical, describe
from pitbird.tasks_lib.model import Case, Grade, Reason, Reply
from pitbird.tasks_lib.model.reasons import DAMAGED


def grade_standalone(reply: Reply, case: Case) -> Grade:
    """The grade before any comparison. It is also the final grade of the primary's reply."""
    if reply.damage:
        return Grade("hard_fail", Reason.SILENT_FALLBACK, f"the client acted on a damaged reply: {reply.damage}")
    if broken := damage(reply, replace(case, tools=()) if reply.tool_calls else case):  # schemas are the client's
        return Grade("hard_fail", *broken)
    if reply.tool_calls:
        return Grade("pass", Reason.TOOL_CALL)
    return Grade("unchecked", Reason.PROSE) if _value(reply, case) is NOT_JSON else Grade("pass", Reason.STRUCTURED)


def _value(reply: Reply, case: Case, fenced: bool = True) -> object:
    """What a structured reply holds. Unless the request asks for JSON, that takes an object or a list."""
    value = json_in(reply.text, fenced)
    is_structured = isinstance(value, dict | list) or wanted_schema(case) is not None
    return value if is_structured and not too_deep(value) else NOT_JSON


def _fault_of(reply: Reply, case: Case) -> str | None:
    with suppress(Exception):  # a schema may hang or crash the check
        return (damage(reply, case) or [None])[0]
    return None


def grade_against_primary(
    own: Grade, reply: Reply | None, primary: Reply | None, case: Case, ignore: Collection[str]
) -> Grade:
    """Damage is the model's failure where the primary has none, and else only a request that it did not complete."""
    if own.outcome in ("hard_fail", "error") and primary and own.reason == _fault_of(primary, case):
        return Grade("unchecked", Reason.BOTH_FAIL, f"the primary's reply is {own.reason} too")
    reference = grade_standalone(primary, case) if primary else None
    is_usable = bool(reference and reference.outcome != "hard_fail")
    if own.reason in DAMAGED:
        return replace(own, outcome="hard_fail" if is_usable else "error")
    if reply is None or own.outcome not in ("pass", "unchecked"):
        return own
    if not (primary and reference and is_usable):
        return Grade("error", Reason.NO_REFERENCE, "the primary gave no usable reply to compare with")
    if reply.tool_calls or primary.tool_calls:
        return _by_calls(reply, primary, ignore)
    if Reason.STRUCTURED in (own.reason, reference.reason):
        return _by_value(reply, primary, case, ignore)
    if is_refusal(reply) and not is_refusal(primary):
        return Grade("soft_fail", Reason.REFUSED, reply.text[:400])
    if reply.finish == "length" and primary.finish != "length":
        return Grade("soft_fail", Reason.TRUNCATED, "it ran into the request's limit, and the primary did not")
    return Grade("unchecked", Reason.SAME_PROSE if reply.text.strip() == primary.text.strip() else Reason.PROSE)


def _by_calls(reply: Reply, primary: Reply, ignore: Collection[str]) -> Grade:
    ours, theirs = action(reply.tool_calls, ignore), action(primary.tool_calls, ignore)
    if ours == theirs:
        return Grade("pass")
    same_names = [name for name, _ in ours] == [name for name, _ in theirs]
    difference = Reason.DIFFERENT_ARGUMENTS if same_names else Reason.DIFFERENT_TOOL
    reason = difference if ours and theirs else Reason.CALL_AGAINST_PROSE
    return Grade("soft_fail", reason, f"{describe(ours)}, where the primary has {describe(theirs)}")


def _by_value(reply: Reply, primary: Reply, case: Case, ignore: Collection[str]) -> Grade:
    """An application that gets bare JSON from the primary cannot be expected to take it out of a code fence."""
    fenced = _value(primary, case, fenced=False) is NOT_JSON

    def meaning(one: Reply) -> str:
        value = _value(one, case, fenced)
        kept = (
            {name: inner for name, inner in value.items() if name not in ignore} if isinstance(value, dict) else value
        )
        return "prose" if value is NOT_JSON else canonical(kept)

    if (ours := meaning(reply)) == (theirs := meaning(primary)):
        return Grade("pass")
    return Grade("soft_fail", Reason.DIFFERENT_VALUE, f"{ours[:200]}, where the primary has {theirs[:200]}")
