"""What every check has."""

import unicodedata
from collections.abc import Iterator, Sequence
from typing import ClassVar

import msgspec

from pitbird.tasks_lib.config.cells import list_cell
from pitbird.tasks_lib.grading.phrases import folded
from pitbird.tasks_lib.model import Json, PitbirdError, Record, Reply

Failures = Iterator[tuple[str, str]]  # each is a reason and a detail


class Check(Record, frozen=True):
    """Its fields are those that a case file gives it. The first is the check, and any others are its options."""

    covers_tool_calls: ClassVar[bool] = False
    revision: ClassVar[int] = 0  # raise it when a reply could get another grade, so that this never shows as drift

    @classmethod
    def from_cell(cls, value: object, place: str) -> object:
        """Convert the first field's value from the way that people write it. None means no check."""
        return value

    def validate(self, tools: Sequence[Json], place: str) -> None:
        """Raise PitbirdError if the check could never work."""

    @property
    def can_want_a_refusal(self) -> bool:
        """Whether it asks for something, so that a refusal which passes it is the right answer."""
        return True

    def as_read(self, reply: Reply, tools: Sequence[Json]) -> tuple[Reply, Sequence[Json]]:
        """The reply and the tools, less what this check says makes no difference."""
        return reply, tools

    def right_fields(self, text: str) -> tuple[str, ...]:
        return ()

    def failures(self, text: str, reply: Reply) -> Failures:
        """Each way in which the reply fails this check. `text` is its text, normalized."""
        raise NotImplementedError

    def covers_text(self, text: str, looping: bool) -> bool:
        """Whether passing accounts for all of the text, so that a reply which ended at its limit is still right."""
        return False


class ListCheck(Check, frozen=True):
    """A check whose field is a list of phrases or patterns."""

    @classmethod
    def from_cell(cls, value: object, place: str) -> object:
        return list_cell(value, place)

    def validate(self, tools: Sequence[Json], place: str) -> None:
        if not all(folded(phrase).strip() for phrases in msgspec.structs.astuple(self) for phrase in phrases):
            raise PitbirdError(place, "an empty phrase or pattern matches every reply", "Remove it.")


def normalized(text: str) -> str:
    """Remove the differences that nobody can see: line endings, no-break spaces, and how accents are encoded."""
    return unicodedata.normalize("NFC", text.replace("\r\n", "\n").replace("\xa0", " ").replace("\u202f", " "))
