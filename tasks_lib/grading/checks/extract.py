"""`extract`: the part of a reply that `expected` and `target` see."""

import re

from pitbird.tasks_lib.grading.patterns import last_match, pattern_problem
from pitbird.tasks_lib.model import PitbirdError

BOLD = re.compile(r"(?<![\w*)])\*\*(?=\S)([^\n*]+)(?<=\S)\*\*(?!\*)")
LABEL = re.compile(r"(?<!\S)(\*|__?)([^\W_][^\n*_:]{0,40})(?::\1|\1:)(?!\S)")


def check_extract(pattern: str | None, place: str) -> None:
    if pattern is not None and (problem := pattern_problem(pattern)):
        raise PitbirdError(f"{place}, extract", problem, "Correct the pattern.")


def extracted(pattern: str | None, text: str) -> str | None:
    """Models write `**Answer:** 4`, so such marks are set aside, unless the pattern looks for them."""
    if pattern is None:
        return text
    return last_match(pattern, text if r"\*" in pattern else LABEL.sub(r"\2:", BOLD.sub(r"\1", text)))
