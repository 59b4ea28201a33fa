"""A YAML file of cases, which may be a whole promptfooconfig.yaml: its prompt, its tests and their defaults."""

import json
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from glob import glob
from pathlib import Path
from typing import Any

from pitbird.tasks_lib.cases.advice import how_to_map
from pitbird.tasks_lib.cases.data_sets.promptfoo import FILE, as_test, file_named, loaded
from pitbird.tasks_lib.cases.mapping import Mapped, Mapping
from pitbird.tasks_lib.cases.readers import file_rows
from pitbird.tasks_lib.cases.readers.rows import Row
from pitbird.tasks_lib.cases.readers.yaml_files import Document, items_of, sections_of, yaml_rows
from pitbird.tasks_lib.cases.tables import CaseTables
from pitbird.tasks_lib.config.cells import one_or_many
from pitbird.tasks_lib.config.user_files import read_text
from pitbird.tasks_lib.config.validate import convert
from pitbird.tasks_lib.model import Json, PitbirdError

CHANGES_THE_TESTS = ("scenarios", "extensions", "nunjucksFilters", "redteam")
NAMES_A_FILE = re.compile(r"file://.*|[^\s{}]+\.(txt|md|j2|json|ya?ml|[cm]?[jt]s|py)(:\w+)?")


def yaml_cases(path: Path, tables: CaseTables) -> Iterator[Mapped]:
    document = Document(path)
    sections = sections_of(document)
    is_a_list = len(sections) == 1 and isinstance(next(iter(sections.values())).value, list)
    if is_a_list or sections.keys().isdisjoint(("prompts", "providers", "tests", "scenarios")):
        return Mapping(path, tables).apply(yaml_rows(document))
    if key := next((key for key in CHANGES_THE_TESTS if key in sections), None):
        raise PitbirdError(document.place(sections[key]), f"promptfoo's `{key}` cannot be honoured", "Remove it.")
    config = _Config(document, sections)
    if "prompts" in sections and not tables.ask:
        tables = tables._replace(suite=config.prompt() | tables.suite)
    note = f"The `providers` of {path.name}, and their settings, were not used: the arms take their place."
    mapping = Mapping(path, tables, (note,) * ("providers" in sections))
    return mapping.apply(config.tests(mapping.anchors))


class _Config:
    def __init__(self, document: Document, sections: Json) -> None:
        self.document, self.sections, self.path = document, sections, document.path

    def _section(self, name: str) -> tuple[Any, str]:
        node = self.sections.get(name)
        return (self.document.value(node), self.document.place(node)) if node else (None, str(self.path))

    def prompt(self) -> Json:
        """Its one prompt, as a `case` table."""
        written, place = self._section("prompts")
        listed = list(written) if isinstance(written, dict) else one_or_many(written)
        prompts = [prompt for one in listed for prompt in self._prompts(one, place)]
        if len(prompts) != 1:
            first = {"prompt": next((one for one in prompts if isinstance(one, str)), "{{ question }}")}
            fix = f"To compare them, give each to an arm as `case = {{ prompt = ... }}`. {how_to_map(self.path, first)}"
            raise PitbirdError(place, f"it has {len(prompts)} prompts, and a suite has one", fix)
        with suppress(ValueError, TypeError, KeyError, IndexError):
            if (messages := json.loads(prompts[0]))[0]["role"]:
                return {"messages": messages}
        return {"messages" if isinstance(prompts[0], list) else "prompt": prompts[0]}

    def _prompts(self, written: Any, place: str) -> list[Any]:
        if isinstance(written, dict):
            if written.get("config"):
                raise PitbirdError(place, "the `config` of a prompt cannot be honoured", "Move it to the `case` table.")
            written = written.get("raw") or written.get("id")
        if not (isinstance(written, str) and NAMES_A_FILE.fullmatch(written)):
            return [written]
        if "*" in written:
            return [prompt for file in self._files(written, place) for prompt in self._prompts(f"{FILE}{file}", place)]
        if written.endswith(".json") and "{%" in read_text(file_named(written, self.path, place)):
            fix = "Write the chat as `messages` in the `case` table, or in each row."
            raise PitbirdError(place, f"the loops or conditions of {written} cannot be honoured", fix)
        content = loaded(FILE + written.removeprefix(FILE), self.path, place)
        return [part.strip() for part in re.split(r"(?m)^---\s*$", content)] if isinstance(content, str) else [content]

    def tests(self, anchors: Collection[str]) -> Iterator[Row]:
        written, place = self._section("defaultTest")
        default = convert(loaded(written, self.path, place) or {}, Json, place)
        listed = self.document.rows(items_of(self.sections["tests"])) if "tests" in self.sections else ()
        for where, item in listed:
            for place, row in self._rows(item, where, anchors):
                yield place, row if isinstance(row, PitbirdError) else self._merged(default, as_test(row, place), place)

    def _rows(self, item: object, place: str, anchors: Collection[str]) -> Iterator[Row]:
        if isinstance(item, dict):
            yield place, item
            return
        for file in self._files(convert(item, str, place), place):
            yield from file_rows(file, anchors)

    def _files(self, written: str, place: str) -> list[Path]:
        file_named(written, self.path, place)
        found = glob(written.removeprefix(FILE), root_dir=self.path.parent, recursive=True)  # noqa: PTH207 - it leaves hidden files out
        if not (files := [file_named(name, self.path, place) for name in sorted(found)]):
            raise PitbirdError(place, f"there is no file {written}", "Save it beside the config, and name it there.")
        return files

    def _merged(self, default: Json, test: Json, place: str) -> Json:
        merged = default | test
        for key in ("vars", "options"):
            parts = (loaded(one.get(key) or {}, self.path, place) for one in (default, test))
            usual, own = (convert(part, Json, f"{place}, {key}") for part in parts)
            merged[key] = usual | own
        shared = [] if merged["options"].pop("disableDefaultAsserts", False) else one_or_many(default.get("assert"))
        return merged | {"assert": [self._followed(one, place) for one in shared + one_or_many(test.get("assert"))]}

    def _followed(self, assertion: Any, place: str) -> Any:
        if not (isinstance(assertion, dict) and "$ref" in assertion):
            return assertion
        section, _, name = str(assertion["$ref"]).removeprefix("#/").partition("/")
        if not (isinstance(templates := self._section(section)[0], dict) and name in templates):
            fix = "Write it as #/assertionTemplates/NAME."
            raise PitbirdError(place, f"the $ref {assertion['$ref']} leads nowhere", fix)
        return templates[name]
