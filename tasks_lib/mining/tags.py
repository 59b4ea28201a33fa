"""What kind of work a commit is."""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase

from pitbird.tasks_lib.grading.paths import is_source
from pitbird.tasks_lib.model.case import REBUILD

MECHANICAL, BUG_FIX, TESTED_FEATURE = "mechanical", "bugfix-with-test", "feature-with-test"
UNTESTED_FEATURE, SENSITIVE, LONG_CONTEXT = "feature-without-tests", "sensitive", "long-context"
TAGS = (MECHANICAL, BUG_FIX, TESTED_FEATURE, UNTESTED_FEATURE, SENSITIVE, LONG_CONTEXT, REBUILD)
LONG_BYTES = 64_000

ROUTINE = re.compile(
    r"^(docs?|style|ci)\b|\b(renam\w+|typos?|spelling|bump\w*|reformat\w*|format(ting)? (with|code)|lint\w*"
    r"|docstrings?|readme|changelog|type (hints?|annotations?)|sort imports|unused (imports?|variables?)"
    r"|trailing whitespace)\b",
    re.I,
)
FIX = re.compile(
    r"\b(\w*fix(e[sd]|ing)?|bugs?|crash\w*|regress\w*|broken|incorrect\w*|wrong\w*|prevent\w*|avoid\w*|handl(e[sd]?|ing)|correct\w*)\b",
    re.I,
)
BEHAVIOUR = re.compile(r"\b(bugs?|crash\w*|regress\w*|leak\w*|off.by.one|overflow\w*|behaviou?r)\b", re.I)
PROSE = re.compile(r"\.(md|rst|txt|adoc|lock)$", re.I)
SENSITIVE_WORD = re.compile(
    r"(?<![a-z])(o?auth[nz2]?|authenticat\w+|authori[sz]\w+|login|passwords?|permissions?|security|billing|payments?"
    r"|invoices?|migrat(e|ions?)|alembic|secrets?|credentials?|crypto\w*|(en|de)crypt\w*|csrf|xss|ssrf|cors|jwt|tls|ssl"
    r"|certificates?|sanitiz\w+)(?![a-z])"
)
SENSITIVE_TOPIC = re.compile(
    r"\b(cve-\d+|ghsa-\w+|vulnerab\w+|(in)?secure\w*|exploit\w*|attack\w*|injection|traversal|spoof\w*|smuggl\w+"
    r"|(re)?dos|denial of service|prototype pollution|hmac|key rotation|(api|signing|private) keys?|trusted|untrusted"
    r"|(access|session|refresh) (tokens?|cookies?)|privileges?|races?|deadlocks?|thread[- ]?safe\w*"
    r"|data loss|corrupt\w*)\b"
)


def tags_for(
    message: str, files: Sequence[str], has_tests: bool, shown_bytes: int, sensitive: Sequence[str] | None
) -> tuple[str, ...]:
    """A change that needs new tests changes behaviour, so it is never mechanical, whatever its subject says."""
    is_prose = all(PROSE.search(path) for path in files)
    if has_tests and not is_prose:
        tags = [BUG_FIX if FIX.search(message) else TESTED_FEATURE]
    elif is_prose or (ROUTINE.search(message.partition("\n")[0]) and not BEHAVIOUR.search(message)):
        tags = [MECHANICAL]
    else:
        tags = [UNTESTED_FEATURE]
    if sensitive is None:
        words = re.sub(
            r"(?<=[a-z])(?=[A-Z][a-z])", "_", " ".join([message * any(map(is_source, files)), *files])
        ).lower()
        touchy = bool(SENSITIVE_WORD.search(words) or SENSITIVE_TOPIC.search(words))
    else:
        touchy = matches(files, sensitive)
    tags = [] if touchy and tags == [MECHANICAL] else tags
    return (*tags, *[SENSITIVE] * touchy, *[LONG_CONTEXT] * (shown_bytes > LONG_BYTES))


def matches(files: Sequence[str], globs: Sequence[str]) -> bool:
    """A glob matches a path, or a folder above it. `*` crosses folders, and `**/` may stand for none."""
    patterns = [form.removeprefix("./").rstrip("/") for glob in globs for form in (glob, glob.replace("**/", ""))]
    patterns += [f"{pattern}/*" for pattern in patterns]
    return any(fnmatchcase(path, pattern) for path in files for pattern in patterns)
