"""`expected`: the whole of the right answer."""

from pitbird.tasks_lib.config.cells import text_cell
from pitbird.tasks_lib.grading.checks.check import Check, Failures, normalized
from pitbird.tasks_lib.model import Reply


class Expected(Check, frozen=True):
    expected: str | None = None

    @classmethod
    def from_cell(cls, value: object, place: str) -> object:
        return value.strip() or None if isinstance(value, str) else text_cell(value)

    def failures(self, text: str, reply: Reply) -> Failures:
        if self.expected is not None and text.strip() != normalized(self.expected):
            yield "wrong_answer", f"expected {self.expected[:120]!r}, got {text.strip()[:120]!r}"

    def covers_text(self, text: str, looping: bool) -> bool:
        return True
