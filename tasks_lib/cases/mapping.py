"""From a row's columns to a case's fields: as they are named, by another tool's format, and by `case` tables."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from pitbird.tasks_lib.cases.advice import foreign_columns, refuse_misspelt_checks
from pitbird.tasks_lib.cases.data_sets import ANCHORS, data_set_for
from pitbird.tasks_lib.cases.data_sets.data_set import Imported
from pitbird.tasks_lib.cases.fields import ASKS, CASE_FIELDS, filled
from pitbird.tasks_lib.cases.readers.rows import Row, SheetRow, field_name
from pitbird.tasks_lib.cases.tables import CaseTables, CompiledTables
from pitbird.tasks_lib.config.cells import list_cell
from pitbird.tasks_lib.model import Json, PitbirdError


class Mapped(NamedTuple):
    place: str
    fields: Json
    variants: dict[str, Json]  # what each arm's table gives, by that table's hash
    row: Json | None  # the columns, if a `python` check wants them
    may_repeat: bool  # it has no id, and its file was not written for pitbird
    notes: tuple[str, ...]


class Mapping:
    """`anchors` are the columns that mark a sheet's header."""

    def __init__(self, path: Path, tables: CaseTables, notes: tuple[str, ...] = ()) -> None:
        self.path, self.notes, self.asks, self.suite_asks = path, notes, tables.ask, tables.suite_asks
        self.gives_ids, self.set_by_table = bool(tables.suite.get("id")), set(tables.suite)
        self.tables = CompiledTables(tables) if tables.are_given else None
        self.anchors = {*ANCHORS, *ASKS, *(self.tables.columns if self.tables else ())}

    def apply(self, rows: Iterable[Row]) -> Iterator[Mapped]:
        for place, row in rows:
            if isinstance(row, PitbirdError):
                raise row
            named = {field_name(name): value for name, value in filled(row).items()}
            if kind := data_set_for(row, named):
                for imported in kind.read(row, named, self.path, place, self.suite_asks):
                    if kind.TAKES_CHECKS:
                        self._refuse_misspelt(named, imported.fields, place)
                    yield self._mapped(imported, place, is_foreign=True)
            elif named:
                fields = {name: value for name, value in named.items() if name in CASE_FIELDS}
                if len(fields) < len(named) and not (self.tables or "python" in fields):
                    raise foreign_columns(self.path, place, row, fields)
                self._refuse_misspelt(named, fields, place)
                yield self._mapped(Imported(fields, row), place, is_foreign=bool(self.tables))

    def _refuse_misspelt(self, named: Json, fields: Json, place: str) -> None:
        refuse_misspelt_checks(named.keys() - CASE_FIELDS - self.anchors, {*fields, *self.set_by_table}, place)

    def _mapped(self, imported: Imported, place: str, is_foreign: bool) -> Mapped:
        own, row, notes = imported
        fields, variants = self.tables.apply(own, row, place) if self.tables else (own, {})
        if is_foreign and not self.asks and all(field_name(name) not in ASKS for name in (*fields, *row)):
            raise foreign_columns(self.path, place, row, fields)
        if isinstance(row, SheetRow) and isinstance(cell := fields.get("target"), str):
            fields = fields | {"target": _answers_in(cell)}
        may_repeat, notes = is_foreign and not ("id" in own or self.gives_ids), () if self.asks else notes
        return Mapped(place, fields, variants, row if "python" in fields else None, may_repeat, self.notes + notes)


def _answers_in(cell: str) -> list[object]:
    """A JSON list gives the right answers, unless it is empty or repeats an item, and so is itself the answer."""
    with suppress(PitbirdError):
        if (answers := list_cell(cell, "")) and len(set(map(str, answers))) == len(answers):
            return answers
    return [cell] if cell.strip() else []
