"""Which files are tests, and which decide how tests run, and which are only docs."""

import re
from collections.abc import Iterable

TEST_NAME = re.compile(
    r"(^|/)(test_[^/]*|spec_(?!helper)[^/]*\.rb|tests?\.\w+|[^/]*([._-](test|spec)|_tests|[a-z0-9]Tests?)\.[a-z]+)$"
)
TEST_FOLDER = re.compile(r"(^|/)(tests?|spec|__tests__|__snapshots__|__mocks__|testdata)/")
CODE = re.compile(r"\.(py|[cm]?[jt]sx?|go|rs|rb|php|java|kt|scala|cs|c|cc|cpp|swift|exs?|lua|pl|t|sh|bats|R|jl|dart)$")
HELPER = re.compile(
    r"(^|/)(conftest|__init__|helpers?|utils?|common|setup)\.\w+$|(^|/)(fixtures?|support|data|testdata)/"
)
DOC = re.compile(
    r"\.(md|mdx|rst|adoc|rdoc)$|(^|/)(?i:changes|changelog|history|news|readme|authors|contributors)(\.txt)?$"
    r"|(^|/)(docs?|changelog\.d|newsfragments)/.*\.txt$"
)
CHANGELOG = re.compile(
    r"(^|/)(change(s|log)|history|news|release[-_]?notes)([-_.][\w.-]*\.(md|rst|txt)|\.(md|mdx|rst|txt|adoc|rdoc))?$"
    r"|(^|/)(changelog\.d|newsfragments|\.changeset|changes|changelog|news)/[^/]*\.(md|rst|txt)$",
    re.I,
)
RUNNER_ONLY = re.compile(
    r"(^|/)(conftest\.py|\.?pytest\.(ini|toml)|tox\.ini|noxfile\.py|(jest|vitest|karma|playwright|ava)\.(config|setup|conf)\.\w+"
    r"|\.mocharc(\.\w+)?|\.rspec|phpunit\.xml(\.dist)?)$"
)
RUNNER_TOO = re.compile(
    r"(^|/)(pyproject\.toml|setup\.cfg|package\.json|(GNU)?[Mm]akefile|[Jj]ustfile|Rakefile|Cargo\.toml|pom\.xml"
    r"|build\.gradle(\.kts)?|\.npmrc|\.cargo/config(\.toml)?)$"
)
BOOKKEEPING = re.compile(
    r"\.lock$|-lock\.(json|yaml)$|(^|/)(go\.sum|\.gitignore|\.pre-commit-config\.yaml)$"
    r"|^\.github/|(^|/)requirements[^/]*(/[^/]*)?\.(txt|in)$"
)
IMPOSTOR = re.compile(
    r"^(src/|lib/)?(_?pytest|pluggy|unittest|doctest)(\.py$|/)|(^|/)((site|user)customize\.py|[^/]*\.pth)$"
    r"|(^|/)(node_modules|\.venv|[^/]*\.(dist|egg)-info)/"
)


def is_test(path: str) -> bool:
    return bool(TEST_FOLDER.search(path) or (TEST_NAME.search(path) and CODE.search(path)))


def is_doc(path: str) -> bool:
    return bool(DOC.search(path) or CHANGELOG.search(path))


def is_source(path: str) -> bool:
    """Whether a file is part of the work: no test, doc, lock file or setting of the project's CI."""
    return not (is_test(path) or is_doc(path) or RUNNER_ONLY.search(path) or BOOKKEEPING.search(path))


def runnable(tests: Iterable[str]) -> list[str]:
    """The test files to name on a command line, without their data and helpers."""
    code = [path for path in tests if CODE.search(path)]
    return [path for path in code if TEST_NAME.search(path)] or [path for path in code if not HELPER.search(path)]
