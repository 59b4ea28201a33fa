"""What mining has kept and dropped so far."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from pitbird.tasks_lib.cases.folders import CaseMetadata
from pitbird.tasks_lib.system.text import brief


class Candidate(NamedTuple):
    """A case that is not written yet."""

    name: str
    subject: str
    prompt: str
    diff: bytes
    metadata: CaseMetadata


class Dropped(NamedTuple):
    commit: str
    subject: str
    reason: str
    detail: str = ""


@dataclass
class Mined:
    show: Callable[[int, str], None] = lambda count, note: None
    test: str | None = None
    already_there: int = 0
    kept: list[Candidate] = field(default_factory=list)
    dropped: list[Dropped] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def count(self) -> int:
        return len(self.kept) + self.already_there

    @property
    def reasons(self) -> list[tuple[str, int]]:
        return Counter(dropped.reason for dropped in self.dropped).most_common()

    def keep(self, candidate: Candidate) -> None:
        self.kept.append(candidate)
        self.show(self.count, f'kept "{brief(candidate.subject, 40)}"')

    def drop(self, dropped: Dropped, is_news: bool = False) -> None:
        self.dropped.append(dropped)
        if is_news:
            self.show(self.count, f'dropped "{brief(dropped.subject, 40)}", as {dropped.reason}')
