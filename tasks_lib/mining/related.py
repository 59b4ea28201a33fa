"""Which test files have most to do with some code."""

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress

from pitbird.tasks_lib.grading.inline_tests import may_hold_tests
from pitbird.tasks_lib.grading.paths import is_test, runnable
from pitbird.tasks_lib.grading.runners import RUNNERS
from pitbird.tasks_lib.system.workspace import GitError, Store

NOT_THE_PRODUCT = re.compile(
    r"(^|/)_?(examples?|samples?|docs?|bench\w*|scripts|vendor|third_party|testdata|fixtures?|node_modules|dist)/"
)
AFFIXES = re.compile(r"^_*(test_|spec_)?|([._-](test|spec)s?)?\.\w+$")
MAX_NAMED_PATHS = 1000


def test_files(store: Store, tree: str) -> dict[str, list[str]]:
    """By language, with the one that has most first."""
    paths = [path for path in store.entries(tree) if not NOT_THE_PRODUCT.search(path)]
    sources = [path for path in paths if may_hold_tests(path) and not is_test(path)]
    by_language = defaultdict(list)
    for path in filter(is_test, paths):
        by_language[language_of(path)].append(path)
    found = {language: runnable(files) for language, files in by_language.items()}
    found[".rs"] = [*found.get(".rs", ()), *mentions(store, tree, sources, ["#[test]"])]
    return dict(sorted(((key, files) for key, files in found.items() if files), key=lambda pair: -len(pair[1])))


def language_of(path: str) -> str:
    suffix = posixpath.splitext(path)[1]
    return next((runner.suffixes[0] for runner in RUNNERS if suffix in runner.suffixes), suffix)


def mentions(store: Store, tree: str, files: Sequence[str], words: Iterable[str]) -> Counter[str]:
    """How many lines of each file have one of the words."""
    patterns, wanted = [part for word in words for part in ("-e", word)], set(files)
    with suppress(GitError):  # git grep fails when it finds nothing
        paths = files if len(files) <= MAX_NAMED_PATHS else ()
        found = store.git("grep", "-czwFI", *patterns, tree, "--", *paths) if patterns and files else b""
        counts = (line.removeprefix(f"{tree}:").split("\0") for line in found.decode(errors="replace").splitlines())
        return Counter({path: int(count) for path, count in counts if path in wanted})
    return Counter()


def stem(path: str) -> str:
    name = AFFIXES.sub("", posixpath.basename(path)).lower()
    return posixpath.basename(posixpath.dirname(path)) if name in ("index", "mod", "init__") else name


def is_named_after(test: str, source: str) -> bool:
    return stem(source).rstrip("s") in (word.rstrip("s") for word in (stem(test), *re.split(r"[_-]", stem(test))))


def by_relation(tests: Sequence[str], sources: Sequence[str], named: Counter[str]) -> list[str]:
    """First those that name the code, then those that are named after its file, and then the nearest."""

    def relation(test: str) -> tuple[bool, bool, int, int]:
        nearness = max((posixpath.commonprefix([test, source]).count("/") for source in sources), default=0)
        return named[test] > 0, any(is_named_after(test, source) for source in sources), nearness, named[test]

    return sorted(tests, key=relation, reverse=True)
