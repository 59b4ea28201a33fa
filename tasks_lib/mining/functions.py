"""The functions of today's code that could be written again, the recently changed first."""

import heapq
import re
from collections.abc import Iterator
from itertools import count, islice
from typing import NamedTuple

import git

from pitbird.tasks_lib.cases.prompts import MAX_PROMPT_BYTES
from pitbird.tasks_lib.grading.paths import is_source
from pitbird.tasks_lib.grading.syntax import (
    BY_SUFFIX,
    Definition,
    Source,
    docs_of,
    docstring,
    is_marked_as_test,
    with_wrappers,
)
from pitbird.tasks_lib.mining.history import walk
from pitbird.tasks_lib.mining.interface import qualified
from pitbird.tasks_lib.mining.related import NOT_THE_PRODUCT
from pitbird.tasks_lib.mining.tags import matches
from pitbird.tasks_lib.mining.workshop import Workshop, is_text
from pitbird.tasks_lib.system.workspace import FILE_MODES

FEWEST_LINES, MOST_LINES = 3, 80  # of a body, less its docstring
RECENT_COMMITS = 2000
GENERATED = re.compile(r"(?i)generated\b.*\bdo not edit|@generated")
OPENING_COMMENTS = re.compile(r"^[ \t]*((?:#.*\n\s*)+)\Z", re.M)  # in Python and Ruby they stand outside the body


class Stubs(NamedTuple):
    """A language's statements. `guard` makes one conditional, so that the code after it still compiles."""

    missing: str
    empty: str
    guard: str = "{}"


JAVASCRIPT = Stubs('throw new Error("not implemented");', "return;", "if (Date.now()) {{ {} }}")
STUBS = {
    "python": Stubs("raise NotImplementedError", "return"),
    "ruby": Stubs("raise NotImplementedError", "return"),
    "go": Stubs('panic("not implemented")', "return", "if true {{ {} }}"),
    "rust": Stubs("unimplemented!()", "return Default::default();", "if true {{ {} }}"),
    **dict.fromkeys(("javascript", "typescript", "tsx"), JAVASCRIPT),
}


class Function(NamedTuple):
    """`start` and `end` bound the statements of its body, in the characters of `text`."""

    path: str
    text: str
    name: str  # with its type's
    start: int
    end: int
    heading: str  # its docs and signature
    is_documented: bool
    stubs: Stubs

    def removed(self) -> str:
        return self.text[: self.start] + self.stubs.missing + self.text[self.end :]

    def cut_short(self, statement: str) -> str:
        """The file with a statement before the body, which stays so that its imports are still in use."""
        indent = self.text[self.text.rfind("\n", 0, self.start) + 1 : self.start]
        return f"{self.text[: self.start]}{self.stubs.guard.format(statement)}\n{indent}{self.text[self.start :]}"


def recent_functions(shop: Workshop) -> Iterator[Function]:
    """A file is read only once it could hold the next: none of its lines is newer than its last commit."""
    changed: dict[str, int] = {}
    for commit in islice(walk(shop.repo), RECENT_COMMITS):
        changed = dict.fromkeys(commit.files if len(commit.parents) < 2 else (), commit.time) | changed
    order, entries = count(), shop.store.entries(shop.today)
    paths = (path for path, entry in entries.items() if entry.mode in FILE_MODES and _is_wanted(path, shop))
    queue: list[tuple[int, int, str | Function]] = [(-changed.get(path, 0), next(order), path) for path in paths]
    heapq.heapify(queue)
    while queue:
        if isinstance(item := heapq.heappop(queue)[2], Function):
            yield item
            continue
        content = next(shop.store.blobs([entries[item].sha]))
        usable = is_text(content) and len(content) <= MAX_PROMPT_BYTES and not GENERATED.search(content.decode()[:500])
        found = list(functions_in(Source(item, content.decode()))) if usable else []
        times = _line_times(shop.repo, shop.today, item) if found and item in changed else {}
        for lines, function in found:
            heapq.heappush(queue, (-max(times.get(line, 0) for line in lines), next(order), function))


def _is_wanted(path: str, shop: Workshop) -> bool:
    language = BY_SUFFIX.get(f".{path.rpartition('.')[2]}")
    is_code = language and language.name in STUBS and is_source(path) and not NOT_THE_PRODUCT.search(path)
    return bool(is_code and path.isprintable() and (not shop.settings.paths or matches([path], shop.settings.paths)))


def _line_times(repo: git.Repo, commit: str, path: str) -> dict[int, int]:
    blame = repo.git.blame("--line-porcelain", "--no-ignore-revs-file", commit, "--", path, stdout_as_string=False)
    return dict(enumerate(map(int, re.findall(rb"(?m)^author-time (\d+)$", blame)), 1))


def functions_in(source: Source) -> Iterator[tuple[range, Function]]:
    for name, found in qualified(source.definitions()):
        if found.is_function and not any(map(is_marked_as_test, (found.node, *found.node.ancestors()))):
            yield from ((found.lines, function) for function in _with_a_body(source, name, found))


def _with_a_body(source: Source, name: str, found: Definition) -> Iterator[Function]:
    if not found.body or not re.search("block|body_statement", found.body.kind()):
        return
    if not (statements := found.body.named_children()[bool(docstring(source, found)) :]):
        return
    start = statements[0].range().start.index
    closing = found.node.children()[-1]  # Ruby's last comment stands between the body and `end`
    last = closing.range().start.index if closing.kind() == "end" else statements[-1].range().end.index
    end = start + len(source.text[start:last].rstrip())
    if opening := OPENING_COMMENTS.search(source.text, found.node.range().start.index, start):
        start = opening.start(1)
    lines = [
        line
        for line in source.text[start:end].split("\n")
        if line.strip() and not line.lstrip().startswith(("# ", "//"))
    ]
    if FEWEST_LINES <= len(lines) <= MOST_LINES and not source.text[source.text.rfind("\n", 0, start) : start].strip():
        whole = with_wrappers(source, found.node)
        heading = whole[: len(whole) - (found.node.range().end.index - start)].rstrip()
        is_documented = bool(docs_of(source, found))
        yield Function(source.path, source.text, name, start, end, heading, is_documented, STUBS[source.language.name])
