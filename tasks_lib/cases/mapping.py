"""From a row's columns to a case's fields: as they are named, by another tool's format, or by `case` tables."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import msgspec

from pitbird.tasks_lib.cases.advice import foreign_columns
from pitbird.tasks_lib.cases.data_sets import ANCHORS, data_set_for
from pitbird.tasks_lib.cases.data_sets.data_set import Imported
from pitbird.tasks_lib.cases.fields import CASE_FIELDS, INPUT_FIELDS, to_case
from pitbird.tasks_lib.cases.readers.rows import WHOLE_ROW, Row, field_name
from pitbird.tasks_lib.config.cells import text_cell
from pitbird.tasks_lib.grading.checks import CHECK_FIELDS
from pitbird.tasks_lib.model import Json, PitbirdError, digest, suggest

if TYPE_CHECKING:
    from pitbird.tasks_lib.cases.templates import Templates

ASKS = ("prompt", "messages")


class CaseTables(NamedTuple):
    """A suite's `case` table with any `--case`, and that of each arm by its name. An arm's may be empty."""

    suite: Json = {}  # noqa: RUF012 - never changed
    arms: dict[str, Json] = {}  # noqa: RUF012

    @property
    def are_given(self) -> bool:
        return bool(self.suite) or any(self.arms.values())

    @property
    def ask(self) -> bool:
        """Whether they give every arm a prompt."""
        own = [table.get("prompt") for table in self.arms.values()]
        return any(map(self.suite.get, ASKS)) or (bool(own) and all(own))


class Mapped(NamedTuple):
    place: str
    fields: Json
    variants: dict[str, Json]  # what each arm's table gives, by that table's hash
    row: Json | None  # the columns, if a `python` check wants them
    may_repeat: bool  # it is from a data set that was not written for pitbird, and has no id
    notes: tuple[str, ...]


class Mapping:
    def __init__(self, path: Path, tables: CaseTables, notes: tuple[str, ...] = ()) -> None:
        self.path, self.tables, self.notes = path, tables, notes
        if unknown := tables.suite.keys() - CASE_FIELDS:
            raise PitbirdError(
                "the `case` table", f"unknown field {min(unknown)!r}", suggest(min(unknown), CASE_FIELDS)
            )
        self.suite = _compiled(tables.suite, "the case table's")
        self.arms = {
            digest(own): made for name, own in tables.arms.items() if (made := _compiled(own, f"arm {name}'s"))
        }
        names = self.suite.names if self.suite else {}
        of_arms = set().union(*(used for arm in self.arms.values() for used in arm.names.values()))
        self.anchors = {*ANCHORS, *ASKS, *of_arms}.union(*names.values())
        self.in_checks = set().union(*(names.get(field, ()) for field in CHECK_FIELDS)) - {"id", *INPUT_FIELDS}
        self.in_input = set().union(*(names.get(field, ()) for field in INPUT_FIELDS))
        self.asks, self.has_tables = tables.ask, tables.are_given
        self.in_input |= of_arms if self.asks and names.keys().isdisjoint(ASKS) else set()

    def apply(self, rows: Iterable[Row]) -> Iterator[Mapped]:
        for place, row in rows:
            if isinstance(row, PitbirdError):
                raise row
            named = {field_name(name): value for name, value in row.items() if value is not None and value != ""}
            if kind := data_set_for(row, named):
                for imported in kind.read(row, named, self.path, place, self.asks):
                    yield self._mapped(imported, place, is_own=False)
            elif named:
                fields = {name: value for name, value in named.items() if name in CASE_FIELDS}
                if len(fields) < len(named) and not (self.has_tables or "python" in fields):
                    raise foreign_columns(self.path, place, row, fields)
                yield self._mapped(Imported(fields, row), place, is_own=not self.has_tables)

    def _mapped(self, imported: Imported, place: str, is_own: bool) -> Mapped:
        fields, row, notes = imported
        variants: dict[str, Json] = {}
        is_named = "id" in fields or "id" in self.tables.suite
        if self.has_tables:
            fields, variants = self._by_tables(fields, row, place)
        if not (is_own or self.asks or any(name in fields for name in ASKS)) and not any(map(_is_ask, row)):
            raise foreign_columns(self.path, place, row, fields)
        wanted = row if "python" in fields else None
        return Mapped(place, fields, variants, wanted, not (is_own or is_named), self.notes + notes)

    def _by_tables(self, own: Json, row: Json, place: str) -> tuple[Json, dict[str, Json]]:
        """A column that a check's template uses is no check itself, so `required = "{{ target }}"` moves one."""
        given = _as_asked(self.suite.render(row, place)) if self.suite else {}
        moved = self.in_checks | ({"target"} if "ideal" in self.in_checks else set())
        moved |= set(ASKS) if any(name in given for name in ASKS) else set()
        fields = {name: value for name, value in own.items() if name not in moved} | given
        fields = {name: value for name, value in fields.items() if value is not None and value != ""}
        columns = {name: fields.get(name, "") for name in ("system", "prompt")} | row if self.arms else row
        variants = {key: _as_asked(templates.render(columns, place)) for key, templates in self.arms.items()}
        if self.asks and variants and fields.keys().isdisjoint(ASKS):
            fields["prompt"] = next(iter(variants.values()))["prompt"] if "prompt" not in given else ""
        used = self._input_columns(row)
        if self.asks and used and own.keys().isdisjoint(ASKS) and all(not str(cell).strip() for cell in used.values()):
            problem = (
                f"{' and '.join(sorted(used)[:5])} {'are' if len(used) > 1 else 'is'} empty, so the prompt asks nothing"
            )
            raise PitbirdError(place, problem, "Fill it in, or delete the row.")
        if "id" not in fields and (identity := self._identity(own, used)):
            fields["id"] = identity
        return fields, variants

    def _input_columns(self, row: Json) -> Json:
        named = {field_name(name): "" if value is None else text_cell(value) for name, value in row.items()}
        return named if WHOLE_ROW in self.in_input else {name: named[name] for name in self.in_input if name in named}

    def _identity(self, own: Json, used: Json) -> str | None:
        """A hash of the columns that the input is made from, so that editing a template changes no id."""
        written = {name: own[name] for name in INPUT_FIELDS if name in own}
        if used.keys() - set(INPUT_FIELDS) or written.keys().isdisjoint(ASKS):
            return digest(used, {} if self.asks else written)[:12] if used else None
        return to_case(written, str(self.path)).id


def _is_ask(column: str) -> bool:
    return field_name(column) in ASKS


def _compiled(table: Json, owner: str) -> "Templates | None":
    if not table:
        return None
    from pitbird.tasks_lib.cases.templates import Templates

    return Templates(table, owner)


def _as_asked(fields: Json) -> Json:
    """A column that holds a list or an object is JSON in a message."""
    for name in ("system", "prompt"):
        if isinstance(fields.get(name), list | dict):
            fields[name] = msgspec.json.format(msgspec.json.encode(fields[name]), indent=0).decode()
    return fields
