"""What kind of work a commit is."""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase

MECHANICAL, BUG_FIX, TESTED_FEATURE = "mechanical", "bugfix-with-test", "feature-with-test"
UNTESTED_FEATURE, SENSITIVE, LONG_CONTEXT = "feature-without-tests", "sensitive", "long-context"
TAGS = (MECHANICAL, BUG_FIX, TESTED_FEATURE, UNTESTED_FEATURE, SENSITIVE, LONG_CONTEXT)
LONG_BYTES = 64_000

ROUTINE = re.compile(
    r"^(chore|docs?|style|refactor|build|ci)\b|\b(renam\w+|typos?|spelling|bump\w*|reformat\w*"
    r"|format(ting)? (with|code)|lint\w*|whitespace"
    r"|unused|clean ?up|docstrings?|readme|changelog|type (hints?|annotations?)|sort imports)\b",
    re.I,
)
FIX = re.compile(
    r"\b(\w*fix(e[sd]|ing)?|bugs?|crash\w*|regress\w*|broken|incorrect\w*|wrong\w*|prevent\w*|avoid\w*|handl(e[sd]?|ing)|correct\w*)\b",
    re.I,
)
PROSE = re.compile(r"\.(md|rst|txt|adoc|lock)$", re.I)
SENSITIVE_WORD = re.compile(
    r"(?<![a-z])(o?auth[nz2]?|authenticat\w+|authori[sz]\w+|login|passwords?|permissions?|security|billing|payments?|invoices?|migrat(e|ions?)|alembic)(?![a-z])"
)


def tags_for(
    message: str, files: Sequence[str], has_tests: bool, shown_bytes: int, sensitive: Sequence[str] | None
) -> tuple[str, ...]:
    if ROUTINE.search(message.partition("\n")[0]) or all(PROSE.search(path) for path in files):
        tags = [MECHANICAL]
    elif has_tests:
        tags = [BUG_FIX if FIX.search(message) else TESTED_FEATURE]
    else:
        tags = [UNTESTED_FEATURE]
    if sensitive is None:
        touchy = any(SENSITIVE_WORD.search(re.sub(r"(?<=[a-z])(?=[A-Z])", "_", path).lower()) for path in files)
    else:
        touchy = matches(files, sensitive)
    return (*tags, *[SENSITIVE] * touchy, *[LONG_CONTEXT] * (shown_bytes > LONG_BYTES))


def matches(files: Sequence[str], globs: Sequence[str]) -> bool:
    """A glob matches a path, or a folder above it. `*` crosses folders, and `**/` may stand for none."""
    patterns = [form.removeprefix("./").rstrip("/") for glob in globs for form in (glob, glob.replace("**/", ""))]
    patterns += [f"{pattern}/*" for pattern in patterns]
    return any(fnmatchcase(path, pattern) for path in files for pattern in patterns)
