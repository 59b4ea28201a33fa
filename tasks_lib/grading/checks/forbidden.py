"""`forbidden`: phrases that the reply must not hold, in any letter case."""

from pitbird.tasks_lib.grading.checks.check import Failures, ListCheck, normalized
from pitbird.tasks_lib.model import Reply


class Forbidden(ListCheck, frozen=True):
    forbidden: tuple[str, ...] = ()

    def failures(self, text: str, reply: Reply) -> Failures:
        folded = text.casefold()
        if forbidden := [phrase for phrase in self.forbidden if normalized(phrase).casefold() in folded]:
            yield "forbidden_phrase", f"forbidden {', '.join(map(repr, forbidden))}"
