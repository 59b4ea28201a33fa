"""What to tell someone whose columns are not pitbird's."""

import json
import re
import shlex
from collections.abc import Container, Iterable
from difflib import get_close_matches
from functools import cache
from pathlib import Path

from pitbird.tasks_lib.cases.fields import CASE_FIELDS
from pitbird.tasks_lib.cases.readers.rows import field_name
from pitbird.tasks_lib.config.project import find_root, slug
from pitbird.tasks_lib.grading.checks import CHECK_FIELDS
from pitbird.tasks_lib.model import Json, PitbirdError
from pitbird.tasks_lib.system.figures import some

EASILY_MISSPELT = ("expected", "required", "forbidden", "critical", "json_schema", "response_format")
QUESTION = re.compile(r"question|input|instruction|query|problem|text|message|ticket|body|sentence")
ANSWER = re.compile(r"answer|label|expect|output|solution|reference|truth|gold|category|class|intent")


def foreign_columns(path: Path, place: str, row: Json, fields: Json) -> PitbirdError:
    """`fields` are those that the row gives as it is."""
    names = {field_name(column): column for column in row}
    others = [name for name in names if name not in CASE_FIELDS]
    near = ((name, found[0]) for name in others if (found := get_close_matches(name, CASE_FIELDS - {*names}, 1, 0.85)))
    if (meant := next(near, None)) and len(others) == 1:
        return PitbirdError(place, f"unknown key {meant[0]!r}", f"Did you mean {meant[1]!r}?")
    asked: str = next((name for name in ("prompt", "messages") if name in names), "")
    problem = f"unknown key {others[0]!r}" if asked and others else "no column is named `prompt` or `messages`"
    by_length = sorted(others, key=lambda name: -len(str(row[names[name]])))
    question = asked or next(filter(QUESTION.search, by_length), next(iter(by_length), "question"))
    table = {asked or "prompt": variable(names.get(question, question))}
    rest = [name for name in others if name != question]
    if (answers := [*filter(ANSWER.search, rest), *rest[-1:]]) and fields.keys().isdisjoint((*CHECK_FIELDS, "python")):
        table["target"] = variable(names[answers[0]])
    lead = f"Did you mean {meant[1]!r} for {meant[0]!r}? " if meant else ""
    columns = f"The columns are: {some(row, 30)}."
    return PitbirdError(place, problem, f"{lead}{columns} {how_to_map(path, table)}")


def refuse_misspelt_checks(unused: Iterable[str], given: Container[str], place: str) -> None:
    """With a table any column may be there, but one that is nearly a check's name would pass for that check."""
    for column in unused:
        if (meant := _misspelt(column)) and meant not in given:
            fix = f'Did you mean {meant!r}? If it is no check, rename it, or set {meant} = "" in the `case` table.'
            raise PitbirdError(place, f"unknown key {column!r}", fix)


@cache
def _misspelt(column: str) -> str | None:
    return next(iter(get_close_matches(column, EASILY_MISSPELT, 1, 0.87)), None)


def variable(column: str) -> str:
    name = field_name(column)
    return f"{{{{ {name if name.isidentifier() else f'row[{column!r}]'} }}}}"


def how_to_map(path: Path, table: dict[str, str]) -> str:
    options = " ".join(f"--case {shlex.quote(f'{field}={template}')}" for field, template in table.items())
    lines = "".join(f"\n{field} = {json.dumps(template, ensure_ascii=False)}" for field, template in table.items())
    written = path.relative_to(root) if path.is_relative_to(root := find_root()) else path
    suite = f"suites.{slug(path.stem).replace('.', '-')}"
    return (
        f"With a `case` table, columns are variables. Add\n\n{options}\n\nor put this in pitbird.toml, and run the "
        f"suite by its name:\n\n[{suite}]\ncases = {json.dumps(str(written))}\n\n[{suite}.case]{lines}"
    )
