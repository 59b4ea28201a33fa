"""What every format of data set has. `named` is the row's filled cells, under names in lower case."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple, Protocol

from pitbird.tasks_lib.model import Json


class Imported(NamedTuple):
    fields: Json  # pitbird's
    columns: Json  # for templates and `python` checks
    notes: tuple[str, ...] = ()


class DataSet(Protocol):
    TAKES_CHECKS: bool  # a row may also have columns that are pitbird's checks

    def fits(self, row: Json, named: Json) -> bool: ...

    def read(self, row: Json, named: Json, path: Path, place: str, has_prompt: bool) -> Iterator[Imported]:
        """With `has_prompt`, a `case` table gives the prompt."""
