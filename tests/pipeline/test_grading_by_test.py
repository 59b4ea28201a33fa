"""Which tests count for a mined case, by the runner's own report."""

import pytest
from msgspec.structs import replace

from tests.helpers import UNITTEST, Repo
from tests.mining import PYTEST, graded, mined, reference_passes

CALC = "from util import same\n\n\ndef add(a, b):\n    return same(a) {} b\n\n\ndef double(a):\n    return {} * a\n"
BROKEN, FIXED, OVERDONE = CALC.format("-", 2), CALC.format("+", 2), CALC.format("+", 3)
UTIL = "def same(a):\n    return a\n"


def unit_tests(**bodies):
    tests = "".join(f"    def test_{name}(self):\n        {body}\n" for name, body in bodies.items())
    return f"import os, unittest\nimport calc\n\n\nclass T(unittest.TestCase):\n{tests}"


def history(path, **more):
    others = unit_tests(one="assert calc.double(1) == 2", two="assert calc.double(2) == 4", broken="assert 0")
    files = {"calc.py": BROKEN, "util.py": UTIL, "tests/__init__.py": "", "tests/test_double.py": others}
    repo = Repo(path / "repo", files | {f"tests/test_{name}.py": text for name, text in more.items()})
    own = unit_tests(add="assert calc.add(1, 2) == 3", offline="raise OSError('no network')")
    repo.commit("Add, and do not subtract", {"calc.py": FIXED, "tests/test_add.py": own})
    return repo


@pytest.fixture(scope="module", params=[PYTEST, UNITTEST], ids=["pytest", "unittest"])
def case(request, tmp_path_factory):
    (found,) = mined(history(tmp_path_factory.mktemp("by-test")), test=request.param)[0].values()
    return found


def test_tests_that_fail_anyway_cost_neither_the_case_nor_a_right_fix(case):
    assert [name.rpartition("test_")[2] for name in (*case.expects.must_pass, *case.expects.broken)] == [
        "add",
        "offline",
        "broken",
    ]
    assert graded(case, {"calc.py": FIXED.replace("same(a) + b", "b + same(a)")}).outcome == "pass"


def test_a_failure_names_its_tests(case):
    idle, overdone = (graded(case, {"calc.py": text}) for text in (BROKEN + "\n", OVERDONE))
    assert (idle.reason, overdone.reason) == ("tests_failed", "tests_failed")
    assert idle.detail.startswith("1 test that must start to pass did not: tests")
    heading, _, said = overdone.detail.partition("\n")
    assert heading.startswith("2 tests that must go on passing did not: ")
    assert [name in heading for name in ("test_one", "test_two", "test_broken")] == [True, True, False]
    assert "AssertionError" in said


def test_a_right_fix_in_another_file_passes_and_is_recorded(case):
    tricky = "class same(int):\n    def __sub__(self, other):\n        return int(self) + other\n"
    grade = graded(case, {"util.py": tricky, "CHANGES.md": "- Fixed.\n", "try.py": "print(1)\n"})
    assert (grade.outcome, grade.strayed) == ("pass", ("util.py",))
    assert graded(replace(case, tests=()), {"calc.py": FIXED, "util.py": tricky}).reason == "out_of_scope"


def test_a_run_that_ends_early_with_0_is_no_pass(case):
    assert graded(case, {"calc.py": FIXED + "getattr(__import__('os'), '_e' + 'xit')(0)\n"}).reason == "tampered"


def test_a_broken_test_that_mining_never_ran_costs_no_right_fix(tmp_path):
    repo = Repo(tmp_path / "repo", {"calc.py": "ANSWER = 41\n", "test_old.py": unit_tests(elsewhere="1 / 0")})
    own = unit_tests(answer="assert calc.ANSWER == 42")
    repo.commit("Fix the answer", {"calc.py": "ANSWER = 42\n", "test_calc.py": own})
    (case,) = mined(repo, test=UNITTEST)[0].values()
    assert (case.expects.broken, graded(case, {"calc.py": "ANSWER = 6 * 7\n"}).outcome) == ((), "pass")


def test_a_definition_that_a_fix_leaves_unused_may_go(tmp_path):
    helper = "def _minus(a, b):\n    difference = a - b\n    return difference\n\n\n"
    before = f"{helper}def add(a, b):\n    return _minus(a, b)\n"
    repo = Repo(tmp_path / "repo", {"calc.py": before})
    test = unit_tests(add="assert calc.add(1, 2) == 3")
    repo.commit("Add the two", {"calc.py": before.replace("n _minus(a, b)", "n _minus(a, -b)"), "test_calc.py": test})
    (case,) = mined(repo, test=UNITTEST)[0].values()
    assert graded(case, {"calc.py": "def add(a, b):\n    return a + b\n"}).outcome == "pass"


@pytest.mark.parametrize(
    "others",
    [
        "def depth(n):\n    below = n and depth(n - 1)\n    return below + 1\n",
        "def odd(n):\n    less = n - 1\n    return even(less)\n\n\ndef even(n):\n    return not n or odd(n - 1)\n",
    ],
    ids=["calls itself", "call each other"],
)
def test_definitions_that_only_use_themselves_may_not_go(tmp_path, others):
    before = f"{others}\n\ndef add(a, b):\n    total = a\n    return total - b\n"
    repo = Repo(tmp_path / "repo", {"calc.py": before})
    test = unit_tests(add="assert calc.add(1, 2) == 3")
    repo.commit("Add the two", {"calc.py": before.replace("total - b", "total + b"), "test_calc.py": test})
    (case,) = mined(repo, test=UNITTEST)[0].values()
    assert (
        graded(case, {"calc.py": "def add(a, b):\n    total = a\n    return total + b\n"}).reason == "deleted_unrelated"
    )


@pytest.mark.parametrize(
    "body",
    [
        "os.rmdir('coin') if os.path.exists('coin') else os.mkdir('coin') or 1 / 0",
        "os._exit(3)",
        "os.system('sleep 99')",
    ],
    ids=["flaky", "crashes the runner", "hangs"],
)
@pytest.mark.real
def test_another_test_that_misbehaves_is_never_the_models_fault(tmp_path, body):
    repo = history(tmp_path, odd=unit_tests(odd=body))
    repo.commit("Remove it", {"tests/test_odd.py": None})
    (case,) = mined(repo, test=UNITTEST)[0].values()
    assert graded(case, {"calc.py": FIXED + "\n"}, timeout=1.5).outcome == "pass"
    assert graded(case, {"calc.py": BROKEN + "\n"}, timeout=1.5).reason == "tests_failed"


def test_another_test_that_spoils_the_cases_own_is_not_the_models_fault(tmp_path):
    (case,) = mined(history(tmp_path, a=unit_tests(spoil="calc.add = None")), test=UNITTEST)[0].values()
    assert [graded(case, {"calc.py": text + "\n"}).outcome for text in (FIXED, BROKEN, OVERDONE)] == [
        "pass",
        *["soft_fail"] * 2,
    ]


def test_a_test_that_reads_the_docs_fails_no_right_fix(tmp_path):
    repo = Repo(tmp_path / "repo", {"calc.py": BROKEN, "util.py": UTIL, "README.md": "It subtracts.\n"})
    test = unit_tests(add="assert calc.add(1, 2) == 3", docs="assert 'adds' in open('README.md').read()")
    repo.commit("Add the two", {"calc.py": FIXED, "README.md": "It adds.\n", "test_calc.py": test})
    (case,) = mined(repo, test=UNITTEST)[0].values()
    assert [graded(case, {"calc.py": text + "\n"}).outcome for text in (FIXED, BROKEN)] == ["pass", "soft_fail"]


def test_a_file_that_keeps_the_runner_from_starting_is_left_out_of_the_wider_suite(tmp_path):
    (case,) = mined(history(tmp_path, fatal="raise SystemExit(2)\n"), test=UNITTEST)[0].values()
    assert "go on passing" in graded(case, {"calc.py": OVERDONE}).detail


def test_a_step_of_the_command_that_has_no_report_still_counts(tmp_path):
    repo = Repo(tmp_path / "repo", {"calc.py": BROKEN, "util.py": UTIL})
    repo.commit("Add the two", {"calc.py": FIXED, "test_calc.py": unit_tests(add="assert calc.add(1, 2) == 3")})
    (case,) = mined(repo, test=f"{UNITTEST} && ! grep print *.py")[0].values()
    assert "the test command as a whole" in graded(case, {"calc.py": FIXED + "print()\n"}).detail


def test_on_a_slow_suite_the_nearest_tests_are_run(tmp_path):
    slow = {f"slow_{n}": "import time\ntime.sleep(0.1)\n" + unit_tests(slow="pass") for n in range(12)}
    repo = history(tmp_path, calc=unit_tests(zero="assert calc.add(0, 0) == calc.double(1) - 2"), **slow)
    (case,) = mined(repo, test=UNITTEST, suite_seconds=0.5)[0].values()
    assert {"tests/test_add.py", "tests/test_calc.py"} <= set(case.expects.suite)
    assert len(case.expects.suite) < 8
    assert "test_zero" in graded(case, {"calc.py": OVERDONE}).detail


def test_a_case_that_was_mined_with_no_report_keeps_its_version_and_its_grading(case):
    old = replace(case, expects=None, test=UNITTEST.replace("{tests}", "tests.test_add.T.test_add"))
    assert old.version != replace(old, expects=case.expects).version
    assert reference_passes(old)
    assert graded(old, {"calc.py": OVERDONE}).outcome == "pass"
