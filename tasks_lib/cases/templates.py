"""Jinja templates over a row's columns. A column's text is a value, and is never run itself."""

import json
import re
from collections.abc import Callable, Iterable, MutableMapping
from typing import Any

import msgspec
from jinja2 import StrictUndefined, TemplateSyntaxError, Undefined, UndefinedError, nodes
from jinja2.sandbox import SandboxedEnvironment

from pitbird.tasks_lib.cases.readers.rows import MAX_ROW_BYTES, WHOLE_ROW, field_name
from pitbird.tasks_lib.config.user_files import MAX_FILE_BYTES
from pitbird.tasks_lib.model import Json, PitbirdError
from pitbird.tasks_lib.system.figures import some
from pitbird.tasks_lib.system.limited import allow_seconds

SECONDS = 1
SYNTAX = re.compile(r"\{[{%#]")
ONE_EXPRESSION = re.compile(r"\{\{[-+]?(.*?)[-+]?\}\}", re.DOTALL)
IN_ONE_PAIR = re.compile(r"(?<!\{)\{(\w+)\}(?!\})")
FALSE = ("FALSE", "False", "false")

Render = Callable[[Json], Any]


class Columns(dict[str, Any]):
    """A row, whose columns are also found in another letter case, and with _ for a space."""

    def __missing__(self, name: str) -> Any:
        return {field_name(key): value for key, value in self.items()}[field_name(str(name))]


class _False(str):
    """A sheet's FALSE, which is text but must not satisfy an `if`."""

    def __bool__(self) -> bool:
        return False


class _Sandbox(SandboxedEnvironment):
    def make_globals(self, d: MutableMapping[str, Any] | None) -> MutableMapping[str, Any]:
        """Each render copies them, which is slow for Jinja's own chain of maps."""
        return {**self.globals, **(d or {})}

    def getattr(self, obj: Any, attribute: str) -> Any:
        """A column named `items` or `values` comes before the method of that name."""
        return obj[attribute] if isinstance(obj, dict) and attribute in obj else super().getattr(obj, attribute)


def _plain(value: object) -> Any:
    """Turn what Jinja's filters return into JSON's types. An undefined value raises its error here."""
    if isinstance(value, str | Undefined):
        return "".join(str(value))
    if isinstance(value, Iterable):
        return list(value)
    raise TypeError(f"it gives a {type(value).__name__}, and not a value")


def _as_builtins(value: object) -> Any:
    return value if type(value) is str else msgspec.to_builtins(value, enc_hook=_plain)


def _as_json(value: object, indent: int | None = None) -> str:
    return json.dumps(_as_builtins(value), ensure_ascii=False, indent=indent)


def _as_text(value: object) -> str:
    if isinstance(value, str):
        return value
    return str(value) if type(value) is int else "" if value is None else _as_json(value)


JINJA = _Sandbox(undefined=StrictUndefined, finalize=_as_text, keep_trailing_newline=True, optimized=False)
JINJA.filters |= {"tojson": _as_json, "dump": _as_json}
del JINJA.filters["random"], JINJA.globals["lipsum"]  # a case must be the same each time


class Templates:
    """The fields of one table. `names` has the columns that each uses, with WHOLE_ROW for any or all of them.

    Its time limit holds only in a `limited` process.
    """

    def __init__(self, table: Json, owner: str) -> None:
        self.owner, self.chars = owner, 0
        self.names: dict[str, set[str]] = {field: set() for field in table}
        self._variables: set[str] = set()
        self._slips = {field_name(name): field for field, value in table.items() for name in _bare_names(field, value)}
        self._renders: dict[str, Render] = {}
        for field, value in table.items():
            try:
                allow_seconds(10 * SECONDS)
                self._renders[field] = self._compile(value, self.names[field])
            except (TemplateSyntaxError, RecursionError, SyntaxError, TimeoutError, MemoryError) as error:
                place = f"{owner} `{field}`, line {getattr(error, 'lineno', 1)}"
                fix = "Correct it. Text that has {{, {% or {# goes between {% raw %} and {% endraw %}."
                raise PitbirdError(place, f"not a valid template ({error or 'it is too large'})", fix) from None
            finally:
                allow_seconds(0)

    def _compile(self, value: object, names: set[str]) -> Render:
        if isinstance(value, dict):
            fields = {key: self._compile(inner, names) for key, inner in value.items()}
            return lambda variables: {key: render(variables) for key, render in fields.items()}
        if isinstance(value, list):
            items = [self._compile(inner, names) for inner in value]
            return lambda variables: [render(variables) for render in items]
        if not (isinstance(value, str) and SYNTAX.search(value)):
            constant = msgspec.to_builtins(value)
            return lambda _: constant
        tree = JINJA.parse(value)
        self._variables |= {node.name for node in tree.find_all(nodes.Name)}
        names |= _columns_in(tree)
        match tree.body:
            case [nodes.Output(nodes=[_])] if whole := ONE_EXPRESSION.fullmatch(value):  # it keeps its type
                evaluate = JINJA.compile_expression(whole[1], undefined_to_none=False)
                return lambda variables: _as_builtins(evaluate(variables))
        return JINJA.from_string(value).render

    def render(self, row: Json, place: str) -> Json:
        by_name = {WHOLE_ROW: Columns(row)} | {field_name(name): value for name, value in row.items()}
        found = (
            (name, row.get(name, by_name[key])) for name in self._variables if (key := field_name(name)) in by_name
        )
        variables = {name: _False(value) if value in FALSE else value for name, value in found}
        if slip := next((name for name in self._slips if name in by_name and name != WHOLE_ROW), None):
            problem = f"{self.owner} `{self._slips[slip]}` has the name of the column {slip!r}, and not its value"
            fix = f"Write {{{{ {slip} }}}}. For the word itself, write {{{{ '{slip}' }}}}."
            raise PitbirdError(place, problem, fix)
        allow_seconds(SECONDS)
        try:
            return {field: self._field(field, variables, row, place) for field in self._renders}
        finally:
            allow_seconds(0)

    def _field(self, field: str, variables: Json, row: Json, place: str) -> Any:
        try:
            value = self._renders[field](variables)
            size = len(value.encode() if isinstance(value, str) else msgspec.json.encode(value))
        except UndefinedError as error:
            fix = f"This row's columns are: {some(row, 30)}. For one that rows may lack, add | default('')."
            raise PitbirdError(place, f"{self.owner} `{field}` fails, as {error}", fix) from None
        except (TimeoutError, MemoryError):
            problem = f"{self.owner} `{field}` takes over {SECONDS} s, or too much memory"
            raise PitbirdError(place, problem, "Simplify the template.") from None
        except Exception as error:
            problem = f"{self.owner} `{field}` fails ({type(error).__name__}: {str(error)[:200]})"
            raise PitbirdError(place, problem, "Correct the template or the row.") from None
        self.chars += size
        if size > MAX_ROW_BYTES or self.chars > MAX_FILE_BYTES:
            limits = f"{MAX_ROW_BYTES >> 20} MB for a row or {MAX_FILE_BYTES >> 30} GB for a file"
            raise PitbirdError(place, f"{self.owner} `{field}` gives over {limits}", "Shorten it, or split the file.")
        return value


def _bare_names(field: str, value: object) -> list[str]:
    """What may be a column's name with its braces forgotten, or with Python's single ones."""
    if not isinstance(value, str):
        return []
    if field in ("target", "expected"):
        return [value.strip("{} ")] if "{{" not in value else []
    return IN_ONE_PAIR.findall(value) if field in ("system", "prompt") and not SYNTAX.search(value) else []


def _columns_in(tree: nodes.Template) -> set[str]:
    names = [node.name for node in tree.find_all(nodes.Name)]
    for node in tree.find_all((nodes.Getitem, nodes.Getattr)):
        match node:
            case nodes.Getitem(node=nodes.Name(name="row"), arg=nodes.Const(value=str(column))):
                names[names.index(WHOLE_ROW)] = column
    return set(map(field_name, names))
