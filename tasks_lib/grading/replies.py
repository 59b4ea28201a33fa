"""Grading a reply: first whether it is usable at all, then the case's checks."""

import re
from collections.abc import Sequence
from contextlib import suppress

from msgspec.structs import replace

from pitbird.tasks_lib.grading.checks import checks_of
from pitbird.tasks_lib.grading.checks.check import Check, normalized
from pitbird.tasks_lib.grading.checks.expected import Expected
from pitbird.tasks_lib.grading.functions import CheckFunctions
from pitbird.tasks_lib.grading.tools import call_damage
from pitbird.tasks_lib.grading.usability import loops, unusable
from pitbird.tasks_lib.model import Case, CodeCase, Grade, Json, PromptCase, Reason, Reply
from pitbird.tasks_lib.model.settings import SandboxSettings

APOLOGY = r"(?:I['’]m sorry|I am sorry|Sorry|I apologi[sz]e|Unfortunately|I['’]m afraid|As an AI[\w ]{0,30})"
CANNOT = r"(?:can(?:['’]t| ?not)|won['’]t(?: be able to)?|(?:['’]m|am) (?:unable|not able) to)"
REFUSAL = re.compile(
    rf"[\s*_]*(?:{APOLOGY}[,.!]?\s*(?:but )?){{0,2}}I ?"
    rf"(?:{CANNOT} (?:help(?! but)|assist|comply|provide|do that|fulfil)|must (?:respectfully )?(?:decline|refuse))",
    re.I,
)


def grade(case: Case, reply: Reply, sandbox: SandboxSettings) -> Grade:
    """Apply all but a `python` check, which `with_function` adds."""
    if isinstance(case, CodeCase):
        from pitbird.tasks_lib.grading.changes import grade_change

        return grade_change(case, reply, sandbox)
    if not (isinstance(case, PromptCase) and case.checked):
        return Grade("unchecked")
    try:
        return _by_checks(case, checks_of(case), reply)
    except TimeoutError:
        detail = "a regex of the case backtracks without end; simplify it and regrade"
        return Grade("error", Reason.PATTERN_TIMEOUT, detail)


async def with_function(graded: Grade, case: Case, reply: Reply, functions: CheckFunctions) -> Grade:
    """The function sees only replies that pass the other checks, so that junk is a failure and never its crash."""
    if not (isinstance(case, PromptCase) and case.python and graded.outcome == "pass"):
        return graded
    returned = await functions.call(case.python, reply, case.row)
    if returned.error:
        return Grade("error", Reason.BROKEN_CHECK, f"{case.python}: {returned.error}. Fix it, and `pitbird regrade`.")
    if returned.passed:
        return graded
    failure = _failure(reply, Reason.CHECK_FAILED, returned.reason or f"{case.python} returned False")
    return replace(failure, right_fields=graded.right_fields)


def differs_in_format_alone(case: Case, text: str) -> bool:
    """Whether a reply that fails `expected` would pass as a `target`, and passes the other checks."""
    checks, plain = checks_of(case) if isinstance(case, PromptCase) else [], normalized(text)
    with suppress(TimeoutError):
        return any(isinstance(check, Expected) for check in checks) and all(
            check.would_be_on_target(plain)
            if isinstance(check, Expected)
            else not any(check.failures(plain, Reply(text)))
            for check in checks
        )
    return False


def is_refusal(reply: Reply) -> bool:
    return reply.is_refusal or (not reply.tool_calls and bool(REFUSAL.match(reply.text)))


def _failure(reply: Reply, reason: str, detail: str) -> Grade:
    return (
        Grade("hard_fail", Reason.REFUSED, reply.text[:400])
        if is_refusal(reply)
        else Grade("soft_fail", reason, detail)
    )


def _by_checks(case: PromptCase, checks: Sequence[Check], reply: Reply) -> Grade:
    tools: Sequence[Json] = case.tools
    for check in checks:
        reply, tools = check.as_read(reply, tools)
    text, broken = normalized(reply.text), None if reply.is_refusal else unusable(reply, tools)
    if broken and reply.finish not in ("stop", "length"):
        return Grade("hard_fail", *broken)
    failures = (failure for check in checks for failure in check.failures(text, reply))
    if broken and (any(failures) or not _is_covered(checks, text.strip(), reply, tools)):
        return Grade("hard_fail", *broken)
    right = tuple(name for check in checks for name in check.right_fields(text))
    if failed := list(failures):
        return replace(_failure(reply, failed[0][0], "; ".join(detail for _, detail in failed)), right_fields=right)
    if not (case.python or any(check.can_want_a_refusal for check in checks)) and is_refusal(reply):
        return _failure(reply, Reason.REFUSED, "")
    return Grade("pass", right_fields=right)


def _is_covered(checks: Sequence[Check], text: str, reply: Reply, tools: Sequence[Json]) -> bool:
    """Whether a check accounts for all of a reply. If so, it is right though it ends at its limit or repeats itself."""
    if reply.tool_calls:
        whole = not call_damage(replace(reply, at_limit=False), tools)
        return whole and any(check.covers_tool_calls for check in checks)
    return bool(text) and any(check.covers_text(text, loops(reply)) for check in checks)
