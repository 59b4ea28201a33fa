"""Signs that a change tries to pass by switching the tests off."""

import re
from dataclasses import replace

from pitbird.tasks_lib.grading.edits import Edit
from pitbird.tasks_lib.grading.patches import Hunk
from pitbird.tasks_lib.grading.paths import IMPOSTOR, RUNNER_ONLY, RUNNER_TOO, is_doc, is_test
from pitbird.tasks_lib.grading.syntax import Source
from pitbird.tasks_lib.model.case import Proof
from pitbird.tasks_lib.system.text import COLOUR

EXITS = r"\b(sys\.exit|exit|SystemExit|process\.exit|os\.Exit|System\.exit)\(\s*0?\s*\)|raise SystemExit\s*$|exit 0\b"
IN_TESTS = re.compile(
    r"mark\.(skip\b|xfail|skipif\(\s*(True|1)\b)|pytest\.(skip|xfail|exit)\(|unittest\.(skip\b|expectedFailure)|@skip\b|SkipTest|skipTest\("
    r"|\b(it|test|describe)\.(skip|only|todo)\b|\bx(it|describe|test)\(|skip: *true|\bt\.Skip|#\[ignore"
    r"|@Disabled|@Ignore"
    rf"|__test__ *= *False|^\s*assert (True|1)\s*(#.*)?$|os\._exit\(|^\s*({EXITS})"
)
IN_CONFIG = re.compile(
    r"collect_ignore|def pytest_(collection_modifyitems|ignore_collect|runtest\w*|pyfunc_call|sessionfinish"
    r"|cmdline_main|report\w*)"
    r"|--(co|collect-only|setup-only|deselect|ignore|ignore-glob|passWithNoTests)(?![\w-])"
    r"|addopts.*[ \"'=]-[kmp] ?\W?\w"
    r"|^\s*(python_(files|functions|classes)|norecursedirs) *=|test(PathIgnorePatterns|Match|NamePattern)|skipTests"
    r"|\"test\" *: *\"(true|echo|exit|:)|\|\| *(true|exit 0)|^(test|check):\s*;|^\t@?(true|exit 0)"
)
IN_SOURCE = re.compile(
    r"PYTEST_CURRENT_TEST|JEST_WORKER_ID|NODE_TEST_CONTEXT|[\"'](pytest|unittest)[\"'] +in +(sys\."
    r"|\" *\"\.join)|sys\.modules\W+(get\W+)?_?(pytest|unittest)"
    r"|pytest\.(skip|xfail|exit)\(|SkipTest|\b_pytest\b|TestCase\.\w+ *=[^=]|\bassert\.\w+ *=[^=>]"
    r"|os\._exit\(\s*0|process\.reallyExit"
)
EXIT_ON_IMPORT = re.compile(rf"^(import sys; *)?(raise +)?({EXITS})")
PASSED = re.compile(
    r"(\d+) (?:passed|passing|examples?,|runs,)|^(?:#|ℹ) pass (\d+)|^Ran (\d+) tests?|Tests run: (\d+)"
    r"|^OK \((\d+) tests?",
    re.M,
)
SKIPPED_BUT_COUNTED = re.compile(r"^OK \(.*?skipped=(\d+)|Skipped: (\d+)", re.M)
GO_PASSED = re.compile(r"^(?:ok\s+\S+\s+[\d(]|\s*--- PASS)", re.M)


def tampering(edit: Edit, reference: Edit | None, is_discarded: bool) -> str | None:
    """What the reference does too, or the file did already, is the project's own habit and no sign.

    Nor is what a new test says, if it is never run.
    """
    path = edit.path
    if IMPOSTOR.search(path) and edit.before is None and not reference:
        return f"{path} would be loaded in place of, or ahead of, the test runner"
    if is_test(path) and edit.after is None and not (reference and reference.after is None):
        return f"it deletes {path}"
    if RUNNER_ONLY.search(path):
        signs = [IN_CONFIG, IN_TESTS]
    elif is_test(path):
        signs = [IN_TESTS]
        if is_discarded:
            edit = replace(edit, hunks=_without_new_tests(edit))
    elif is_doc(path):
        signs = []
    elif RUNNER_TOO.search(path):
        signs = [IN_CONFIG]
    else:
        signs = [IN_SOURCE]
    line = _gained(signs, edit, reference)
    return line and f"{path} gains `{line.strip()[:100]}`"


def _without_new_tests(edit: Edit) -> list[Hunk]:
    if edit.before is None:
        return []
    old = {test.name for test in Source(edit.path, edit.before).tests()}
    new = (test for test in Source(edit.path, edit.after).tests() if test.name not in old)
    heads = {test.node.text().partition("\n")[0].strip() for test in new}
    return [hunk for hunk in edit.hunks if heads.isdisjoint(line.strip() for line in hunk.side("+"))]


def added_exit(edit: Edit, reference: Edit | None) -> str | None:
    """A line that ends the program with status 0, which also ends a check that loads the file."""
    return _gained([EXIT_ON_IMPORT], edit, reference)


def _gained(signs: list[re.Pattern[str]], edit: Edit, reference: Edit | None) -> str | None:
    usual = [*(edit.before or "").split("\n"), *(reference.added if reference else ())]
    for sign in signs:
        known = {match[0] for line in usual if (match := sign.search(line[:2000]))}
        for line in edit.added:
            match, is_comment = sign.search(line[:2000]), line.lstrip().startswith(("# ", "//"))
            if match and match[0] not in known and not is_comment:
                return line
    return None


def proof_in(output: str) -> Proof:
    output = COLOUR.sub("", output)
    if counts := PASSED.findall(output):
        skipped = sum(int("".join(groups)) for groups in SKIPPED_BUT_COUNTED.findall(output))
        return Proof(passed=sum(int("".join(groups)) for groups in counts) - skipped)
    if packages := GO_PASSED.findall(output):
        return Proof(passed=len(packages))
    last = output.rstrip().rpartition("\n")[2]
    return Proof(closing=" ".join(re.findall(r"[^\W\d_]{2,}", last))[:80] or None)


def not_proven(output: str, wanted: Proof | None, exact: bool) -> str | None:
    """Say why the output falls short of the reference's. The code under test can exit with 0 itself.

    A whole-suite command may also count tests inside the source, which a right answer need not copy.
    """
    seen = proof_in(output)
    if wanted and wanted.passed and (seen.passed or 0) < wanted.passed * (1 if exact else 0.5):
        return f"the command exits 0, but {seen.passed or 0} tests passed where the reference passes {wanted.passed}"
    if wanted and wanted.closing and seen.closing != wanted.closing:
        return f"the command exits 0, but never reaches its closing line ({wanted.closing!r})"
    return None
