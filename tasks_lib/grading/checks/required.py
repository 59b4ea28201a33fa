"""`required`: phrases that the reply must hold, each from the start of a word."""

from typing import ClassVar

from pitbird.tasks_lib.grading.checks.check import Failures, ListCheck
from pitbird.tasks_lib.grading.phrases import Phrases, folded
from pitbird.tasks_lib.model import Reply


class Required(ListCheck, frozen=True):
    revision: ClassVar[int] = 1

    required: tuple[str, ...] = ()

    def failures(self, text: str, reply: Reply) -> Failures:
        phrases = Phrases(text)
        if missing := [phrase for phrase in self.required if not phrases.has(phrase)]:
            yield "missing_phrase", f"missing {', '.join(map(repr, missing))}"

    def covers_text(self, text: str, looping: bool) -> bool:
        return folded(text.rstrip(".")) in map(folded, self.required)
