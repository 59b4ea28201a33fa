"""Rust's tests, which live in the file that they test."""

from pitbird.tasks_lib.grading.syntax import LEADING, Source, attributes, is_marked_as_test
from pitbird.tasks_lib.system.workspace import Entry, Store


def may_hold_tests(path: str) -> bool:
    return path.endswith(".rs")


def split(path: str, text: str | None) -> tuple[str, str]:
    """A file's code, and its top-level items that are tests or are built for tests alone."""
    root = Source(path, text).root if may_hold_tests(path) else None
    text, code, tests, at = text or "", [], [], 0
    for item in root.named_children() if root else ():
        if item.kind() not in LEADING and is_marked_as_test(item):
            marks = [mark for mark in attributes(item) if not mark.text().startswith(("//!", "/*!"))]
            start, end = [item, *marks][-1].range().start.index, item.range().end.index
            code.append(text[at:start])
            tests.append(text[start:end] + "\n")
            at = end
    return "".join([*code, text[at:]]), "".join(tests)


def with_tests_of(space: Store, tree: str, solution: str) -> str:
    """The tree, with the solution's inline tests in place of its own."""
    grafted: dict[str, Entry | None] = {}
    for path, (ours, theirs) in space.changes(tree, solution).items():
        if ours and may_hold_tests(path):
            texts = (entry and next(space.blobs([entry.sha])).decode(errors="replace") for entry in (ours, theirs))
            (code, own_tests), (_, tests) = (split(path, text) for text in texts)
            if own_tests != tests:
                grafted[path] = ours._replace(sha=space.add_blob(f"{code.rstrip()}\n\n{tests}".encode()))
    return space.replace(tree, grafted)
