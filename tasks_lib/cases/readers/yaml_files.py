"""YAML files, through libyaml. `no`, `007` and dates stay text, as in JSON."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from pitbird.tasks_lib.cases.readers.rows import MAX_ROW_BYTES, Row, check_count
from pitbird.tasks_lib.config.user_files import read_text
from pitbird.tasks_lib.config.validate import MAX_DEPTH
from pitbird.tasks_lib.model import Json, PitbirdError

MAX_YAML_BYTES = 64 << 20
TAG = "tag:yaml.org,2002:"
SCALARS = {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"0|-?[1-9]\d{0,17}",
    "float": r"-?(0|[1-9]\d*)\.\d+([eE][-+]?\d\d?)?",
    "merge": r"<<",
}


class Loader(yaml.CSafeLoader):
    yaml_implicit_resolvers = {None: [(TAG + name, re.compile(rf"(?:{form})\Z")) for name, form in SCALARS.items()]}  # noqa: RUF012


class Document:
    """A parsed YAML file. `roots` are the nodes of its documents."""

    def __init__(self, path: Path, text: str | None = None) -> None:
        self.path, self.sizes = path, dict[int, int]()
        self.loader = Loader(read_text(path, MAX_YAML_BYTES) if text is None else text)
        try:
            self.roots: list[Any] = [self.loader.get_node() for _ in iter(self.loader.check_node, False)]
        except yaml.YAMLError as error:
            raise self._invalid(error) from None

    def place(self, node: Any) -> str:
        return f"{self.path}, line {node.start_mark.line + 1}"

    def value(self, node: Any) -> Any:
        """Build it, once its aliases are known not to expand past the limit of a row."""
        if self._size(node, 0) > MAX_ROW_BYTES:
            raise PitbirdError(self.place(node), f"the row is over {MAX_ROW_BYTES >> 20} MB", "Trim it.")
        try:
            return self.loader.construct_document(node)
        except (yaml.YAMLError, ValueError) as error:
            raise self._invalid(error) from None

    def rows(self, nodes: list[Any]) -> Iterator[tuple[str, Any]]:
        check_count(self.path, len(nodes))
        for node in nodes:
            _keep_spelling(node)
            if (value := self.value(node)) is not None:
                yield self.place(node), value

    def _size(self, node: Any, depth: int) -> int:
        if node.tag.removeprefix(TAG) not in (*SCALARS, "str", "seq", "map"):
            raise PitbirdError(self.place(node), f"the tag {node.tag} is not read", "Remove it, or quote the value.")
        if isinstance(node, yaml.ScalarNode):
            return len(node.value) + 4
        if depth > MAX_DEPTH:
            raise PitbirdError(self.place(node), f"nested more than {MAX_DEPTH} deep", "Flatten it.")
        if id(node) not in self.sizes:
            children = self._keys_and_values(node) if isinstance(node, yaml.MappingNode) else node.value
            self.sizes[id(node)] = 4 + sum(self._size(child, depth + 1) for child in children)
        return self.sizes[id(node)]

    def _keys_and_values(self, node: yaml.MappingNode) -> Iterator[Any]:
        seen = set()
        for key, value in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise PitbirdError(
                    self.place(key), "a key is not text", "Put quotes round a value that starts with {{."
                )
            if key.value in seen:
                raise PitbirdError(self.place(key), f"the key {key.value!r} appears twice", "Merge the two.")
            seen.add(key.value)
            key.tag = key.tag if key.tag == f"{TAG}merge" else f"{TAG}str"
            yield from (key, value)

    def _invalid(self, error: Exception) -> PitbirdError:
        mark = getattr(error, "problem_mark", None)
        problem = f"not valid YAML ({getattr(error, 'problem', None) or str(error).splitlines()[0]})"
        fix = "Indent with spaces, and put quotes round text that holds a colon or starts with a sign."
        return PitbirdError(f"{self.path}, line {mark.line + 1}" if mark else self.path, problem, fix)


def _keep_spelling(row: Any) -> None:
    """`expected: 1.10` is the text 1.10. Deeper down, as in a schema, it is a number."""
    for _, value in row.value if isinstance(row, yaml.MappingNode) else ():
        for cell in value.value if isinstance(value, yaml.SequenceNode) else [value]:
            is_respelt = cell.tag == f"{TAG}float" and repr(float(cell.value)) != cell.value
            if is_respelt or (cell.tag == f"{TAG}bool" and not cell.value.islower()):
                cell.tag = f"{TAG}str"


def items_of(node: Any) -> list[Any]:
    return list(node.value) if isinstance(node, yaml.SequenceNode) else [node]


def sections_of(document: Document) -> Json:
    """The nodes under each key of a file that is one mapping."""
    is_mapping = len(document.roots) == 1 and isinstance(document.roots[0], yaml.MappingNode)
    return {str(key.value): value for key, value in document.roots[0].value} if is_mapping else {}


def yaml_rows(document: Document) -> Iterator[Row]:
    """A list of rows, bare or under the file's one key; or a row in each of its documents."""
    sections = sections_of(document)
    lists = [node for node in sections.values() if isinstance(node, yaml.SequenceNode)]
    roots = lists if len(lists) == len(sections) == 1 and "messages" not in sections else document.roots
    for place, value in document.rows([item for root in roots for item in items_of(root)]):
        is_row = isinstance(value, dict)
        yield place, value if is_row else PitbirdError(place, "the row is no mapping", "Write it as `- prompt: ...`.")
