"""`regex`: patterns that must each match somewhere in the reply."""

from collections.abc import Sequence

from pitbird.tasks_lib.config.cells import list_cell
from pitbird.tasks_lib.grading.checks.check import Failures, ListCheck
from pitbird.tasks_lib.grading.patterns import found, matches_all, pattern_problem
from pitbird.tasks_lib.model import Json, PitbirdError, Reply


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
        if problem := next(filter(None, map(pattern_problem, self.regex)), None):
            raise PitbirdError(f"{place}, regex", problem, "Correct the pattern.")

    def failures(self, text: str, reply: Reply) -> Failures:
        return (("no_match", f"nothing matches /{pattern}/") for pattern in self.regex if not found(pattern, text))

    def covers_text(self, text: str, looping: bool) -> bool:
        return not looping and any(matches_all(pattern, text) for pattern in self.regex)
