"""`forbidden`: phrases that the reply must not hold, even inside a word."""

from typing import ClassVar

from pitbird.tasks_lib.grading.checks.check import Failures, ListCheck
from pitbird.tasks_lib.grading.phrases import Phrases
from pitbird.tasks_lib.model import Reply


class Forbidden(ListCheck, frozen=True):
    revision: ClassVar[int] = 1

    forbidden: tuple[str, ...] = ()

    @property
    def can_want_a_refusal(self) -> bool:
        return False

    def failures(self, text: str, reply: Reply) -> Failures:
        if forbidden := list(filter(Phrases(text).has_anywhere, self.forbidden)):
            yield "forbidden_phrase", f"forbidden {', '.join(map(repr, forbidden))}"
