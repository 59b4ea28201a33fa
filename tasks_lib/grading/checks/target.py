"""`target`: the right answer or a list of them, in any format, and within a `tolerance` if it is a number."""

from collections.abc import Iterable, Sequence

from pitbird.tasks_lib.config.cells import one_or_many, text_cell
from pitbird.tasks_lib.grading.answers import Number, is_right, number_in, wanted_number
from pitbird.tasks_lib.grading.checks.check import Check, Failures
from pitbird.tasks_lib.grading.checks.extract import check_extract, extracted
from pitbird.tasks_lib.model import Json, PitbirdError, Reply

Tolerance = float | str | None


def amount_of(tolerance: Tolerance) -> Number | None:
    return None if tolerance is None else number_in(str(tolerance).strip().removeprefix("±"))


def check_tolerance(tolerance: Tolerance, place: str) -> None:
    if tolerance is not None and not ((amount := amount_of(tolerance)) and amount.value >= 0):
        raise PitbirdError(f"{place}, tolerance", f"{tolerance!r} is no amount", 'Write it as 0.01 or "5%".')


def has_a_number(targets: Iterable[object]) -> bool:
    return any(wanted_number(str(target)) for target in targets)


class Target(Check, frozen=True):
    target: tuple[str, ...] = ()
    tolerance: Tolerance = None
    extract: str | None = None

    @classmethod
    def from_cell(cls, value: object, place: str) -> object:
        """Text is one answer, even if it looks like a list. An answer may well be one."""
        return [
            text_cell(answer) for answer in one_or_many(value.strip() or None if isinstance(value, str) else value)
        ] or None

    def validate(self, tools: Sequence[Json], place: str) -> None:
        if not all(map(str.strip, self.target)):
            raise PitbirdError(f"{place}, target", "one of the answers is empty", "Remove it.")
        check_extract(self.extract, place)
        check_tolerance(self.tolerance, place)

    def failures(self, text: str, reply: Reply) -> Failures:
        if (answer := extracted(self.extract, text)) is None:
            yield "no_answer", f"nothing matches /{self.extract}/"
        elif not any(is_right(answer, target, amount_of(self.tolerance)) for target in self.target):
            wanted = " or ".join(repr(target[:120]) for target in self.target)
            within = f" within {self.tolerance}" if self.tolerance else ""
            yield "wrong_answer", f"expected {wanted}{within}, got {answer.strip()[:120]!r}"

    def covers_text(self, text: str, looping: bool) -> bool:
        return self.extract is None
