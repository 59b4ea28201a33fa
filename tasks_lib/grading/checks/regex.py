"""`regex`: patterns that must each match somewhere in the reply."""

import re
from collections.abc import Sequence

from pitbird.tasks_lib.config.cells import list_cell
from pitbird.tasks_lib.grading.checks.check import Failures, ListCheck
from pitbird.tasks_lib.grading.patterns import found, matches_all, pattern_problem
from pitbird.tasks_lib.model import Json, PitbirdError, Reply

ANCHOR = re.compile(r"(?<!\[)\^|\$|\\[AbBZzGmM]|\(\?<?[=!]")


def check_syntax(pattern: str, place: str) -> None:
    if problem := pattern_problem(pattern):
        raise PitbirdError(place, problem, "Correct the pattern.")


def check_pattern(pattern: str, place: str) -> None:
    check_syntax(pattern, place)
    if not ANCHOR.search(pattern) and found(pattern, ""):
        raise PitbirdError(
            place, "the pattern matches every reply", "Make it need a character, or anchor it with ^ and $."
        )


class Regex(ListCheck, frozen=True):
    regex: tuple[str, ...] = ()

    @classmethod
    def from_cell(cls, value: object, place: str) -> object:
        try:
            return list_cell(value, place, split=lambda pattern: [pattern])
        except PitbirdError:  # a pattern such as ["']x is no broken JSON list
            return [value]

    def validate(self, tools: Sequence[Json], place: str) -> None:
        super().validate(tools, place)
        for pattern in self.regex:
            check_pattern(pattern, f"{place}, regex")

    def failures(self, text: str, reply: Reply) -> Failures:
        return (("no_match", f"nothing matches /{pattern}/") for pattern in self.regex if not found(pattern, text))

    def covers_text(self, text: str, looping: bool) -> bool:
        return not looping and any(matches_all(pattern, text) for pattern in self.regex)
