"""`extract`: the part of a reply that `expected` and `target` see."""

import re

from pitbird.tasks_lib.grading.checks.regex import check_syntax
from pitbird.tasks_lib.grading.patterns import last_match

BOLD = re.compile(r"(?<![\w*)])\*\*(?=\S)([^\n*]+)(?<=\S)\*\*(?!\*)")
LABEL = re.compile(r"(?<!\S)(\*|__?)([^\W_][^\n*_:]{0,40})(?::\1|\1:)(?!\S)")


def check_extract(pattern: str | None, place: str) -> None:
    if pattern is not None:
        check_syntax(pattern, f"{place}, extract")


def extracted(pattern: str | None, text: str) -> str | None:
    """Models write `**Answer:** 4`, so such marks are set aside, unless the pattern looks for them."""
    if pattern is None:
        return text
    has_marks = ("*" in text or "_" in text) and r"\*" not in pattern
    return last_match(pattern, LABEL.sub(r"\2:", BOLD.sub(r"\1", text)) if has_marks else text)
