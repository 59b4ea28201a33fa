"""`required`: phrases that the reply must hold, in any letter case."""

from pitbird.tasks_lib.grading.checks.check import Failures, ListCheck, normalized
from pitbird.tasks_lib.model import Reply


class Required(ListCheck, frozen=True):
    required: tuple[str, ...] = ()

    def failures(self, text: str, reply: Reply) -> Failures:
        folded = text.casefold()
        if missing := [phrase for phrase in self.required if normalized(phrase).casefold() not in folded]:
            yield "missing_phrase", f"missing {', '.join(map(repr, missing))}"

    def covers_text(self, text: str, looping: bool) -> bool:
        return any(normalized(phrase).casefold() == text.rstrip(".").casefold() for phrase in self.required)
