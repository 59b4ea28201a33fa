"""Applying the `case` tables of a suite and of its arms to one row."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, NamedTuple

import msgspec

from pitbird.tasks_lib.cases.fields import ASKS, CASE_FIELDS, INPUT_FIELDS, filled, to_case
from pitbird.tasks_lib.cases.readers.rows import WHOLE_ROW, field_name
from pitbird.tasks_lib.config.cells import text_cell
from pitbird.tasks_lib.grading.checks import CHECK_FIELDS, CHECK_OPTIONS
from pitbird.tasks_lib.model import Json, PitbirdError, digest, suggest
from pitbird.tasks_lib.system.figures import some

if TYPE_CHECKING:
    from pitbird.tasks_lib.cases.templates import Templates

TEXT_LISTS = ("target", "required", "forbidden", "regex", "tags")


class CaseTables(NamedTuple):
    """A suite's `case` table with any `--case`, and that of each arm by its name. An arm's may be empty."""

    suite: Json = {}  # noqa: RUF012 - never changed
    arms: dict[str, Json] = {}  # noqa: RUF012

    @property
    def are_given(self) -> bool:
        return bool(self.suite) or any(self.arms.values())

    @property
    def suite_asks(self) -> bool:
        return any(map(self.suite.get, ASKS))

    @property
    def ask(self) -> bool:
        """Whether they give every arm a prompt."""
        return self.suite_asks or (bool(self.arms) and all(table.get("prompt") for table in self.arms.values()))


class CompiledTables:
    """`columns` are all that their templates name."""

    def __init__(self, tables: CaseTables) -> None:
        if name := min(tables.suite.keys() - CASE_FIELDS, default=None):
            raise PitbirdError("the `case` table", f"unknown field {name!r}", suggest(name, CASE_FIELDS))
        self.asks, self.suite = tables.ask, _compiled(tables.suite, "the case table's")
        self.arms = {digest(own): _compiled(own, f"arm {name}'s") for name, own in tables.arms.items() if own}
        of_arms = {column for arm in self.arms.values() for column in _columns(arm, INPUT_FIELDS)}
        self.columns = _columns(self.suite, CASE_FIELDS) | of_arms
        self.in_input = _columns(self.suite, INPUT_FIELDS) | (
            of_arms if tables.ask and not tables.suite_asks else set()
        )
        # A column that a check's template uses is no check itself, so `required = "{{ target }}"` moves one.
        used = _columns(self.suite, set(CHECK_FIELDS) - CHECK_OPTIONS)
        self.replaced = {"target" if column == "ideal" else column for column in used}.intersection(CHECK_FIELDS)
        self.replaced |= {*ASKS, *{"system"} & _columns(self.suite, ASKS)} if tables.suite_asks else set()
        if tables.ask and not (self.in_input or of_arms):
            fix = "Name a column in it, between two pairs of braces: {{ question }}."
            raise PitbirdError("the `case` table", "its prompt is the same for every row", fix)

    def apply(self, own: Json, row: Json, place: str) -> tuple[Json, dict[str, Json]]:
        """The row's fields, given those that it has by itself; and what each arm's table gives, by its hash."""
        fields = {name: value for name, value in own.items() if name not in self.replaced}
        fields = filled(fields | _rendered(self.suite, row, place))
        named = {field_name(name): "" if value is None else text_cell(value) for name, value in row.items()}
        variants = self._variants(fields, named, row, place) if self.arms else {}
        if self.asks and variants and fields.keys().isdisjoint(ASKS) and "prompt" not in self.replaced:
            fields["prompt"] = next(iter(variants.values()))["prompt"]
        used = named if WHOLE_ROW in self.in_input else {name: named[name] for name in self.in_input if name in named}
        if self.asks and used and own.keys().isdisjoint(ASKS) and not any(str(cell).strip() for cell in used.values()):
            problem = f"{some(used)} {'are' if len(used) > 1 else 'is'} empty, so the prompt asks nothing"
            raise PitbirdError(place, problem, "Fill it in, or delete the row.")
        return fields if "id" in fields else fields | _identity(own, used, place), variants

    def _variants(self, fields: Json, named: Json, row: Json, place: str) -> dict[str, Json]:
        shared = {"system": ""} | {name: fields[name] for name in ("system", "prompt") if name in fields}
        columns = {name: text for name, text in shared.items() if name not in named} | row
        return {key: _rendered(templates, columns, place) for key, templates in self.arms.items()}


def _identity(own: Json, used: Json, place: str) -> Json:
    """An id from the columns that the input is made of, so that editing a template does not change it."""
    written = {name: own[name] for name in INPUT_FIELDS if name in own}
    if used.keys() <= {*INPUT_FIELDS, "input"} and not written.keys().isdisjoint(ASKS):
        return {"id": to_case(written, place).id}
    return {"id": digest(used, written)[:12]} if used else {}


def _compiled(table: Json, owner: str) -> "Templates":
    from pitbird.tasks_lib.cases.templates import Templates

    return Templates(table, owner)


def _columns(templates: "Templates", fields: Iterable[str]) -> set[str]:
    return {column for field in fields for column in templates.names.get(field, ())}


def _rendered(templates: "Templates", row: Json, place: str) -> Json:
    """A column that holds a list or an object is JSON in a message. An empty one is no item of a list."""
    fields = templates.render(row, place)
    for name in ("system", "prompt"):
        if isinstance(fields.get(name), list | dict):
            fields[name] = msgspec.json.format(msgspec.json.encode(fields[name]), indent=0).decode()
    for name in TEXT_LISTS:
        if isinstance(items := fields.get(name), list):
            fields[name] = [item for item in items if item not in (None, "")]
    return fields
