"""Which commits and functions become cases, and what their prompts say."""

import shutil

import pytest

from pitbird.tasks_lib.cases.relocating import relocated
from pitbird.tasks_lib.config.reading import Config
from pitbird.tasks_lib.grading.changes import grade_change
from pitbird.tasks_lib.model import Reply
from pitbird.tasks_lib.model.settings import SandboxSettings
from tests.commits import SH
from tests.helpers import UNITTEST, Repo
from tests.mining import graded, mined, reference_passes


def fix(name):
    return {f"{name}.txt": "good\n", f"tests/test_{name}.sh": f"grep -q good {name}.txt\n"}


def halves(name):
    return [dict([file]) for file in fix(name).items()]


def test_the_changelog_gives_the_task_and_stays_out_of_the_prompt(tmp_path):
    log = "Version 1\n---------\n\n" + "-   An old entry.\n" * 5000
    repo = Repo(tmp_path / "repo", {"a.txt": "bad\n", "CHANGES.rst": log, "docs/a.rst": "a\n"})
    docs = {f"docs/{name}.rst": "more\n" for name in "abcde"}
    entry = "Version 2\n---------\n\n-   The file says good,\n    at last. Thanks :user:`someone`.\n\n"
    repo.commit("fix #12", fix("a") | docs | {"CHANGES.rst": entry + log})
    (case,) = mined(repo, test=SH, max_files=1)[0].values()
    assert case.instruction == "fix #12\n\nThe changelog says:\n-   The file says good,\n    at last."
    assert len(case.messages[0]["content"]) < 500
    assert case.tags == ("bugfix-with-test",)


def test_duplicates_and_empty_messages_are_dropped(tmp_path):
    repo = Repo(tmp_path / "repo", {"a.txt": "bad\n"})
    for name in "bcde":
        repo.commit(f"Improve the parser (#{ord(name)})", fix(name))
    repo.commit("Run the formatter", fix("f"))
    repo.commit("Make a good", fix("a"))
    repo.commit('Revert "Make a good"', {"a.txt": "bad\n", "tests/test_a.sh": None})
    repo.commit("Land it once more", fix("a"))
    cases, dropped = mined(repo, test=SH)
    assert sorted(cases) == ["Improve the parser (#101)", "Land it once more"]
    assert "says nothing" in dropped["Run the formatter"]
    assert all("repeats" in dropped[subject] for subject in ("Make a good", "Improve the parser (#98)"))
    assert len(mined(repo, test=SH)[0]) == 2


def test_code_and_tests_in_separate_commits_are_one_case(tmp_path):
    repo = Repo(tmp_path / "repo", {"a.txt": "bad\n", "b.txt": "bad\n"})
    repo.git("checkout", "-qb", "side")
    repo.commit("Make a good", halves("a")[0])
    repo.commit("Describe it", {"README.md": "a\n"})
    repo.commit("add tests", halves("a")[1])
    repo.git("checkout", "-q", "main")
    repo.commit("Something else", {"other.md": "x\n"})
    repo.git("merge", "-q", "--no-ff", "side", "-m", "Merge pull request #7 from team/side\n\nA is good")
    repo.commit("Show that b is bad", halves("b")[1])
    repo.commit("Make b good", halves("b")[0])
    cases, _ = mined(repo, test=SH, untested=False)
    assert {case.instruction for case in cases.values()} == {
        "A is good\n\nMake a good\n\nDescribe it",
        "Make b good\n\nShow that b is bad",
    }
    assert all(map(reference_passes, cases.values()))
    assert graded(cases["Make b good"], {"b.txt": "worse\n"}).reason == "tests_failed"


SHOP = '''def total(prices, tax=0):
    """The sum, with tax."""
    # the answer, in a comment
    net = sum(prices)
    extra = net * tax
    return net + extra


def label(price):
    if price < 0:
        raise ValueError(f"no price is below zero: {price}")
    return f"${price}"


def log(price):
    line = str(price)
    line += "!"
    print(line)


def unused(price):
    half = price / 2
    more = half + 1
    return more
'''
SHOP_TESTS = """import unittest
import shop


class T(unittest.TestCase):
    def test_total(self):
        self.assertEqual(shop.total([1, 2], 1), 6)

    def test_label(self):
        shop.log(1)
        self.assertRaisesRegex(ValueError, "is below zero", shop.label, -1)
"""


@pytest.fixture
def shop(tmp_path):
    repo = Repo(tmp_path / "project/repo", {"shop.py": SHOP.replace('"$', '"'), "test_shop.py": SHOP_TESTS})
    repo.git("commit", "-q", "--amend", "--no-edit", "--date=2020-01-01T00:00:00")
    repo.commit("Show the currency", {"shop.py": SHOP})
    return repo


def test_fill_takes_tested_functions_with_the_recently_changed_first(shop):
    (first,) = mined(shop, test=UNITTEST, fill=True, count=1)[0].values()
    assert 'the string `f"no price is below zero: {price}"`' in first.instruction
    cases, dropped = mined(shop, test=UNITTEST, fill=True)
    (case,) = (case for case in cases.values() if case != first)
    assert "fails without it" in dropped["unused in shop.py"]
    assert "empty body" in dropped["log in shop.py"]
    assert case.tags == ("rebuild",)
    assert all(text in case.instruction for text in ("def total(prices, tax=0)", "with tax", "shop.total([1, 2], 1)"))
    assert not any(text in case.messages[0]["content"] for text in ("sum(prices)", "the answer", "test_label"))
    start = SHOP.replace(SHOP[SHOP.index("# the answer") : SHOP.index("\n\n\ndef label")], "{}", 1)
    right, wrong = (start.replace("{}", f"return sum(prices) * {rate}") for rate in ("(1 + tax)", "tax"))
    assert [graded(case, {"shop.py": text}).outcome for text in (right, wrong)] == ["pass", "soft_fail"]
    alone = "In `shop.py`:\n```python\n{}def total(prices, tax=0):\n    return sum(prices) * (1 + tax)\n```"
    grades = [grade_change(case, Reply(alone.format(above)), SandboxSettings()) for above in ("", "import math\n")]
    assert [(grade.outcome, grade.patch) for grade in grades] == [("pass", "repaired"), ("hard_fail", "invalid")]
    assert not shop.git("status", "--porcelain")


def test_a_rebuild_case_is_found_again_after_the_project_moves(shop, tmp_path):
    (case,) = mined(shop, test=UNITTEST, fill=True, count=1)[0].values()
    moved = shutil.move(tmp_path / "project", tmp_path / "moved")
    shutil.rmtree(moved / ".pitbird/rebuild")
    assert reference_passes(relocated(case, moved / "cases" / case.id, Config(moved)))
