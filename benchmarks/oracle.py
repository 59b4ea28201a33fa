"""Whether mined cases tell right from wrong. Each is answered, by script, with its reference, with an idle edit, and
with its reference plus a change that breaks another test.

python -m benchmarks.oracle CASES [time]
"""

import statistics
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from pitbird.tasks_lib.cases.prompts import shown_files
from pitbird.tasks_lib.cases.suite import read_suite
from pitbird.tasks_lib.config.reading import Config
from pitbird.tasks_lib.grading import by_test
from pitbird.tasks_lib.grading.changes import grade_change
from pitbird.tasks_lib.grading.checkouts import Checkouts
from pitbird.tasks_lib.grading.paths import is_source
from pitbird.tasks_lib.grading.suite_runs import SuiteRunner
from pitbird.tasks_lib.grading.syntax import Source
from pitbird.tasks_lib.mining.functions import STUBS, functions_in
from pitbird.tasks_lib.mining.related import NOT_THE_PRODUCT, is_named_after
from pitbird.tasks_lib.model import Reply
from pitbird.tasks_lib.model.settings import SandboxSettings
from pitbird.tasks_lib.system.resources import usable_cpus
from pitbird.tasks_lib.system.workspace import workspace

SANDBOX, FUNCTIONS_TRIED, TIMED_CASES = SandboxSettings(), 4, 20
BREAKS_ANOTHER_TEST = Counter()  # by function: whether it breaks just a few, which is the harder to notice


def text_in(space, tree, path):
    return next(space.blobs([space.entries(tree, [path])[path].sha])).decode(errors="replace")


def graded(space, case, tree):
    return grade_change(case, Reply(edits=space.diff(case.start, tree)), SANDBOX)


def run_tests(space, case, tree):
    with Checkouts(space, case, SANDBOX).of(tree) as checkout:
        return SuiteRunner(case.test, case.repo, SANDBOX).once(checkout, case.expects.suite)


def other_functions(space, case, solution):
    entries = space.entries(solution)
    paths = [path for path in entries if is_source(path) and not NOT_THE_PRODUCT.search(path)]
    paths = [path for path in paths if Source(path, "").language.name in STUBS]
    texts = (text.decode(errors="replace") for text in space.blobs(entries[path].sha for path in paths))
    found = [function for source in map(Source, paths, texts) for _, function in functions_in(source)]
    tests = "".join(text_in(space, solution, test) for test in case.expects.suite or () if test in entries)
    others = [test for test in case.expects.suite or entries if not is_source(test) and test not in case.tests]

    def promise(function):
        has_tests = any(is_named_after(test, function.path) for test in others)
        is_named = f".{function.name.rpartition('.')[2]}(" in tests
        return BREAKS_ANOTHER_TEST[function.path, function.name], is_named, has_tests, -len(function.name) % 7

    return sorted(found, key=promise, reverse=True)[:FUNCTIONS_TRIED]


def breaking_fix(space, case, solution):
    """Make other functions raise, in turn, until one breaks a test and leaves the case's own passing."""
    outcome = "no function broke another test alone"
    for function in other_functions(space, case, solution):
        tree = space.with_text(solution, function.path, function.cut_short(function.stubs.missing))
        grade = graded(space, case, tree)
        is_caught = "must go on passing" in grade.detail
        BREAKS_ANOTHER_TEST[function.path, function.name] += 1 if is_caught and " more\n" not in grade.detail else -3
        if is_caught:
            return "failed"
        if (
            grade.outcome == "pass"
            and run_tests(space, case, solution).passed & run_tests(space, case, tree).failed.keys()
        ):
            return f"PASSED, though {function.name} breaks a test"
        outcome = outcome if grade.outcome == "pass" else "failed, by its own tests"
    return outcome


def answers(case):
    with workspace(case.start, case.objects) as space:
        solution, there = space.apply(case.start, case.reference.encode()), space.entries(case.start)
        shown = [path for path in shown_files(case.files, True) if path in there]
        path = (shown or list(filter(is_source, there)))[-1]
        idle = graded(space, case, space.with_text(case.start, path, text_in(space, case.start, path) + "\n"))
        theirs = graded(space, case, solution)
        found = {"the reference": f"{theirs.outcome} {theirs.detail[:100]}".strip(), "an idle edit": idle.outcome}
        found["a fix that breaks another test"] = breaking_fix(space, case, solution) if case.expects else "no report"
    if found["the reference"] != "pass" or "fail" not in found["an idle edit"] or "PASSED" in str(found):
        print(case.id, found, flush=True)
    return found


def overhead(case):
    """The time to grade the reference as a first trial, over that of the same tests in a workspace that is ready."""
    tests, grading = [], []
    with workspace(case.start, case.objects) as space:
        for _ in range(3):
            tests.append(run_tests(space, case, space.apply(case.start, case.reference.encode())).process.seconds)
            by_test.fails_anyway.clear()
            started = time.perf_counter()
            grade_change(case, case.reference_reply, SANDBOX)
            grading.append(time.perf_counter() - started)
    return statistics.median(grading) / statistics.median(tests)


def main(folder, timed=False):
    cases = list(read_suite(Path(folder), Config(Path.cwd())).values())
    if timed:
        ratios = [overhead(case) for case in cases[:TIMED_CASES] if case.expects]
        print(
            f"Grading takes {statistics.median(ratios):.2f} times the tests' own time, and {max(ratios):.2f} at most."
        )
        return
    with ThreadPoolExecutor(usable_cpus()) as pool:
        counts = Counter(pair for found in pool.map(answers, cases) for pair in found.items())
    for (answer, outcome), count in sorted(counts.items()):
        print(f"{count:>5} {answer}: {outcome}")


if __name__ == "__main__":
    main(*sys.argv[1:])
