"""How many requests a stage has seen, and how many comparisons it has missed. Its proxies add to one file."""

from collections import Counter
from contextlib import suppress
from datetime import datetime, timedelta
from pathlib import Path

import msgspec

from pitbird.tasks_lib.system.files import write_atomically

BLIND_TIME, BLIND_IN_THAT_TIME = timedelta(hours=1), 5
BLIND_AT_ONCE, TIMES_THE_LONGEST = 40, 5


class Volume(msgspec.Struct, omit_defaults=True):
    """A `spell` is the comparisons that were due and not made, since the last that was."""

    first: datetime | None = None
    last: datetime | None = None
    requests: int = 0
    outside: dict[str, int] = {}  # those that cannot take part, by the reason
    continued: int = 0  # by the candidate alone, as it holds their conversation's state
    compared: int = 0
    missed: dict[str, int] = {}
    spell: int = 0
    spell_began: datetime | None = None
    spell_cause: str = ""
    longest_spell: int = 0  # of those that have ended

    def count(self, at: datetime) -> None:
        self.first, self.last, self.requests = self.first or at, at, self.requests + 1

    def count_outside(self, why: str) -> None:
        self.outside[why] = self.outside.get(why, 0) + 1

    def count_missed(self, at: datetime, why: str) -> None:
        self.missed[why] = self.missed.get(why, 0) + 1
        self.spell, self.spell_began, self.spell_cause = self.spell + 1, self.spell_began or at, why

    def count_compared(self, times: int = 1) -> None:
        self.compared, self.longest_spell = self.compared + times, max(self.longest_spell, self.spell)
        self.spell, self.spell_began = 0, None

    def add(self, later: "Volume") -> None:
        self.first, self.last = self.first or later.first, later.last or self.last
        self.requests, self.continued = self.requests + later.requests, self.continued + later.continued
        self.outside = dict(Counter(self.outside) + Counter(later.outside))
        self.missed = dict(Counter(self.missed) + Counter(later.missed))
        if later.compared:
            self.count_compared(later.compared)
        self.spell, self.spell_began = self.spell + later.spell, self.spell_began or later.spell_began
        self.spell_cause = later.spell_cause or self.spell_cause
        self.longest_spell = max(self.longest_spell, later.longest_spell)

    @property
    def is_blind(self) -> bool:
        """Whether traffic has gone on with no comparison: for an hour, or for far more requests than ever before."""
        if self.spell >= max(BLIND_AT_ONCE, TIMES_THE_LONGEST * self.longest_spell):
            return True
        lasted = self.last - self.spell_began if self.last and self.spell_began else timedelta(0)
        return self.spell >= BLIND_IN_THAT_TIME and lasted >= BLIND_TIME


def read_volume(folder: Path, stage_id: str) -> Volume:
    with suppress(FileNotFoundError, ValueError):
        return msgspec.json.decode((folder / "volume" / f"{stage_id}.json").read_bytes(), type=Volume)
    return Volume()


def add_volume(folder: Path, stage_id: str, more: Volume) -> None:
    from filelock import FileLock

    with FileLock(folder / "volume.lock"):
        volume = read_volume(folder, stage_id)
        volume.add(more)
        write_atomically(folder / "volume" / f"{stage_id}.json", msgspec.json.encode(volume))
