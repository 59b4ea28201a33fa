"""Grading a reply: first whether it is usable at all, then the case's checks."""

import re
from collections.abc import Sequence

from msgspec.structs import replace

from pitbird.tasks_lib.grading.checks import checks_of
from pitbird.tasks_lib.grading.checks.check import Check, normalized
from pitbird.tasks_lib.grading.tools import call_damage
from pitbird.tasks_lib.grading.usability import loops, unusable
from pitbird.tasks_lib.model import Case, CodeCase, Grade, Json, PromptCase, Reason, Reply
from pitbird.tasks_lib.model.settings import SandboxSettings

REFUSAL = re.compile(
    r"\s*(I['’]m sorry|I am sorry|Sorry)?[,.]?\s*(but )?I( can(['’]t|not)| won['’]t|(['’]m| am) (unable|not able) to)"
    r" (help|assist|comply|provide|do that|fulfil)",
    re.I,
)


def grade(case: Case, reply: Reply, sandbox: SandboxSettings) -> Grade:
    if isinstance(case, CodeCase):
        from pitbird.tasks_lib.grading.changes import grade_change

        return grade_change(case, reply, sandbox)
    if not (isinstance(case, PromptCase) and case.checks):
        return Grade("unchecked")
    try:
        return _by_checks(checks_of(case), reply, case.tools)
    except TimeoutError:
        detail = "a regex of the case backtracks without end; simplify it and regrade"
        return Grade("error", Reason.PATTERN_TIMEOUT, detail)


def _by_checks(checks: Sequence[Check], reply: Reply, tools: Sequence[Json]) -> Grade:
    text, broken = normalized(reply.text), unusable(reply, tools)
    if broken and reply.finish not in ("stop", "length"):
        return Grade("hard_fail", *broken)
    failures = (failure for check in checks for failure in check.failures(text, reply))
    if broken and (any(failures) or not _is_covered(checks, text.strip(), reply, tools)):
        return Grade("hard_fail", *broken)
    if not (failed := list(failures)):
        return Grade("pass")
    if REFUSAL.match(reply.text):
        return Grade("hard_fail", Reason.REFUSED, reply.text[:200])
    return Grade("soft_fail", failed[0][0], "; ".join(detail for _, detail in failed))


def _is_covered(checks: Sequence[Check], text: str, reply: Reply, tools: Sequence[Json]) -> bool:
    """Whether a check accounts for all of a reply. If so, it is right though it ends at its limit or repeats itself."""
    if reply.tool_calls:
        whole = not call_damage(replace(reply, at_limit=False), tools)
        return whole and any(check.covers_tool_calls for check in checks)
    return bool(text) and any(check.covers_text(text, loops(reply)) for check in checks)
