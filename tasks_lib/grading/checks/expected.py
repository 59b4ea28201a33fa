"""`expected`: the whole of the right answer, exactly."""

import re
from collections.abc import Sequence

from pitbird.tasks_lib.config.cells import text_cell
from pitbird.tasks_lib.grading.answers import is_right
from pitbird.tasks_lib.grading.checks.check import Check, Failures, normalized
from pitbird.tasks_lib.grading.checks.extract import check_extract, extracted
from pitbird.tasks_lib.model import Json, PitbirdError, Reply

ASSERTION = re.compile(r"(not-)?(i?contains(-\w+)?|starts-with|llm-rubric):")


class Expected(Check, frozen=True):
    expected: str = ""
    extract: str | None = None

    @classmethod
    def from_cell(cls, value: object, place: str) -> object:
        return value.strip() or None if isinstance(value, str) else text_cell(value)

    def validate(self, tools: Sequence[Json], place: str) -> None:
        check_extract(self.extract, place)
        if ASSERTION.match(self.expected):
            fix = "Name the column `__expected`. If it is the answer itself, give it as `target`."
            raise PitbirdError(f"{place}, expected", "this looks like an assertion of promptfoo's", fix)

    def failures(self, text: str, reply: Reply) -> Failures:
        if (answer := extracted(self.extract, text)) is None:
            yield "no_answer", f"nothing matches /{self.extract}/"
        elif answer.strip() != normalized(self.expected):
            yield "wrong_answer", f"expected {self.expected[:120]!r}, got {answer.strip()[:120]!r}"

    def covers_text(self, text: str, looping: bool) -> bool:
        return self.extract is None

    def would_be_on_target(self, text: str) -> bool:
        return is_right(extracted(self.extract, text) or "", self.expected)
