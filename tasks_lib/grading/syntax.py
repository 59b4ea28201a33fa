"""The definitions, tests and literals of a source file, from its syntax tree."""

import re
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import NamedTuple

from ast_grep_py import SgNode, SgRoot

MAX_SOURCE_CHARS = 2_000_000


class Language(NamedTuple):
    """ast-grep's name for it, and its kinds of node."""

    name: str
    suffixes: str
    functions: str
    types: str = ""


JS_FUNCTIONS = "function_declaration generator_function_declaration method_definition variable_declarator"
TS_TYPES = "class_declaration abstract_class_declaration interface_declaration type_alias_declaration enum_declaration"
CLASSES = "class_declaration interface_declaration enum_declaration"
LANGUAGES = (
    Language("python", ".py .pyi", "function_definition", "class_definition"),
    Language("javascript", ".js .jsx .mjs .cjs", JS_FUNCTIONS, "class_declaration"),
    Language("typescript", ".ts .mts .cts", JS_FUNCTIONS, TS_TYPES),
    Language("tsx", ".tsx", JS_FUNCTIONS, TS_TYPES),
    Language("go", ".go", "function_declaration method_declaration", "type_spec"),
    Language("rust", ".rs", "function_item", "struct_item enum_item trait_item impl_item mod_item"),
    Language("ruby", ".rb", "method singleton_method", "class module"),
    Language("java", ".java", "method_declaration constructor_declaration", CLASSES),
    Language("csharp", ".cs", "method_declaration constructor_declaration", CLASSES),
    Language("php", ".php", "function_definition method_declaration", CLASSES),
    Language("kotlin", ".kt", "function_declaration", "class_declaration object_declaration"),
    Language("swift", ".swift", "function_declaration", "class_declaration protocol_declaration"),
    Language("scala", ".scala", "function_definition", "class_definition object_definition trait_definition"),
    Language("cpp", ".c .h .cc .cpp .hpp", "function_definition"),
    Language("lua", ".lua", "function_declaration"),
    Language("bash", ".sh .bash", "function_definition"),
)
BY_SUFFIX = {suffix: language for language in LANGUAGES for suffix in language.suffixes.split()}
STRINGS = {
    "python": "string",
    "go": "interpreted_string_literal raw_string_literal",
    "rust": "string_literal raw_string_literal",
    "ruby": "string heredoc_body regex simple_symbol hash_key_symbol",
    **dict.fromkeys(("javascript", "typescript", "tsx"), "string template_string regex"),
    **dict.fromkeys(("java", "csharp", "kotlin", "cpp"), "string_literal"),
}
CALLS = {"ruby": "call"} | dict.fromkeys(("javascript", "typescript", "tsx"), "call_expression")
LEADING = ("attribute_item", "decorator", "comment", "line_comment", "block_comment")
WRAPPERS = ("decorated_definition", "export_statement", "lexical_declaration", "expression_statement")
NO_VALUE = re.compile(r"expression_statement|import_|export_statement|literal_type")
NAME = re.compile(r"[\w$]+[?!=]?|[-+*/<=>\[\]]+")
TEST_CALL = re.compile(r"(it|test|specify)\b[\w.]*[\s(]+(['\"`])(.+?)\2")
TEST_FUNCTION = re.compile(r"test|Test|Example|Fuzz")
TEST_MARK = re.compile(r"#\[(cfg\((all\()?test\b|(\w+::)*\w*test\b)|@Test\b")


class Definition(NamedTuple):
    """A function, a type or a test. `body` is None for one that has no block of its own."""

    name: str
    node: SgNode
    body: SgNode | None = None
    is_function: bool = True

    @property
    def lines(self) -> range:
        """Its line numbers, from 1."""
        span = self.node.range()
        return range(span.start.line + 1, span.end.line + 2)

    @property
    def signature(self) -> str:
        length = self.body.range().start.index - self.node.range().start.index if self.body else None
        head = self.node.text()[:length] if length else self.node.text().partition("\n")[0]
        line = " ".join(re.sub(r"(?m)(^|\s)(#|//) .*$", "", head).split()).rstrip(":{ ")
        return re.sub(r"(?<=\() |,? (?=\))", "", line)


class Source:
    """A file in a language that is not known has no definitions."""

    def __init__(self, path: str, text: str | None) -> None:
        self.path, self.text = path, text or ""
        known = BY_SUFFIX.get(PurePosixPath(path).suffix) if len(self.text) <= MAX_SOURCE_CHARS else None
        self.language = known or Language("", "", "")
        self.root = SgRoot(self.text, known.name).root() if known else None

    def nodes(self, kinds: str) -> list[SgNode]:
        return self.root.find_all(any=[{"kind": kind} for kind in kinds.split()]) if self.root and kinds.strip() else []

    def definitions(self) -> Iterator[Definition]:
        functions = self.language.functions.split()
        for node in self.nodes(f"{self.language.functions} {self.language.types}"):
            holder = node.field("value") if node.kind() == "variable_declarator" else node
            if holder is node or (holder and holder.kind() in ("arrow_function", "function_expression")):
                named = node.field("name") or node.field("type" if node.kind() == "impl_item" else "declarator")
                words = NAME.findall(named.text() if named else node.text().partition("(")[0])
                name = words[0 if named else -1] if words else ""
                yield Definition(name, node, holder and holder.field("body"), node.kind() in functions)

    def tests(self) -> Iterator[Definition]:
        """Each by the name that a runner reports: the function's, or the title that `it` or `test` is given."""
        for found in self.definitions():
            if found.is_function and (TEST_FUNCTION.match(found.name) or is_marked_as_test(found.node)):
                yield found
        for node in self.nodes(CALLS.get(self.language.name, "")):
            if call := TEST_CALL.match(node.text()[:500]):
                yield Definition(call[3], node)

    def strings(self) -> list[SgNode]:
        """The string literals, less those of imports, types and Python's docstrings."""
        found = self.nodes(STRINGS.get(self.language.name, ""))
        return [node for node in found if not ((parent := node.parent()) and NO_VALUE.match(parent.kind()))]


def attributes(node: SgNode) -> list[SgNode]:
    """The attributes and comments that stand before an item, the nearest first."""
    found, parent = [], node.parent()
    node = parent if parent and parent.kind() == "body_statement" and not node.prev() else node
    while (before := node.prev()) and before.kind() in LEADING:
        found.append(node := before)
    return found


def with_wrappers(source: Source, node: SgNode) -> str:
    """A definition's text from the start of its line, with its decorators, `export` and the comments above it."""
    outer = node
    while (parent := outer.parent()) and parent.kind() in WRAPPERS:
        outer = parent
    top = [outer, *attributes(outer)][-1].range().start.index
    return source.text[source.text.rfind("\n", 0, top) + 1 : node.range().end.index]


def docstring(source: Source, found: Definition) -> SgNode | None:
    first = found.body.named_children()[:1] if found.body and source.language.name == "python" else []
    is_text = first and first[0].kind() == "expression_statement" and first[0].named_children()[0].kind() == "string"
    return first[0] if is_text else None


def docs_of(source: Source, found: Definition) -> str:
    """Its docstring, or the comments above it."""
    if inside := docstring(source, found):
        return inside.text().strip("\"'")
    above = with_wrappers(source, found.node).removesuffix(found.node.text())
    return "\n".join(re.findall(r"(?m)^\s*(?://[/!]?|/\*+|\*(?!/)|#(?!\[))(.*?)(?:\*/)?\s*$", above)).strip()


def is_marked_as_test(node: SgNode) -> bool:
    return any(TEST_MARK.match(marked.text()) for marked in (node, *attributes(node)))
