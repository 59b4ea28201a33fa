"""The exceptions that users see."""

from collections.abc import Iterable
from difflib import get_close_matches


class PitbirdError(Exception):
    """Bad usage, config or input: where it is, what is wrong and how to fix it."""

    def __init__(self, place: object, problem: str, fix: str) -> None:
        super().__init__(str(place), problem, fix)
        self.place, self.problem, self.fix = str(place), problem, fix

    def __str__(self) -> str:
        return f"{self.place}: {self.problem}. {self.fix}"


class FailedExpectationsError(Exception):
    """Stored or drafted rows are not what the plan says they must be."""


class UnfinishedError(Exception):
    """Ctrl-C, or a fault of the machine, stopped a run that can be resumed. Its cause says which."""


def suggest(name: str, valid: Iterable[str]) -> str:
    """The fix for an unknown name: the nearest valid one, else all of them."""
    names = sorted(valid)
    if near := get_close_matches(name.lower(), names, n=1):
        return f"Did you mean {near[0]!r}?"
    return f"Use one of: {', '.join(names[:40])}." if names else "None is defined yet."
