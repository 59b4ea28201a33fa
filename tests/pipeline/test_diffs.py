"""Applying the diff in a reply, and judging what it did."""

import os
import sys
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from pitbird.tasks_lib.grading.applying import BadPatchError, applied
from pitbird.tasks_lib.grading.changes import grade_change
from pitbird.tasks_lib.model import CommitCase, Reply
from pitbird.tasks_lib.model.case import Proof
from pitbird.tasks_lib.model.settings import SandboxSettings
from pitbird.tasks_lib.system.workspace import workspace
from tests.diffs import BODY, BROKEN, CLASS, FIXED, GOOD, HEAD, PIECES
from tests.edit_forms import WAYS
from tests.helpers import UNITTEST, Repo

TEST = (
    "import unittest\nimport calc\n\n\nclass T(unittest.TestCase):\n    def test(self):\n"
    "        self.assertEqual(calc.add({}), {})\n"
)
SKIPS = "\n\ndef test_more():\n    if not calc:\n        pytest.skip('no calc')\n"
LIMITS = SandboxSettings(timeout=20, memory_mb=200, output_mb=1)


@pytest.fixture(scope="module")
def repo(tmp_path_factory):
    made = Repo(
        tmp_path_factory.mktemp("repo"),
        {"calc.py": BROKEN, "notes.md": "```\nx\n```\n", "test_calc.py": TEST.format("0, 0", 0), "old.py": "X = 1\n"},
    )
    made.commit("Fix add", {"calc.py": FIXED, "test_calc.py": TEST.format("1, 2", 3)})
    return made


def code_of(repo, **fields):
    files = tuple(repo.git("diff", "--name-only", "--no-renames", "-z", "HEAD~1").strip("\0").split("\0"))
    start = repo.git("rev-parse", "HEAD~1^{tree}").strip()
    where = {"objects": str(repo.path / ".git/objects"), "start": start, "repo": str(repo.path)}
    return CommitCase("c", (), instruction="", files=files, reference=repo.git("diff", "HEAD~1"), **where, **fields)


def judged(code, text, sandbox=LIMITS):
    grade = grade_change(code, Reply(text), sandbox)
    return grade.outcome, grade.reason, grade.patch


@pytest.mark.parametrize(
    ("reply", "patch"),
    [
        (GOOD, "as_written"),
        (GOOD.rstrip("\n"), "as_written"),
        (f"Here:\n\n```diff\n{GOOD}```\n\n- fixes the sign\n+ nothing else", "as_written"),
        (f"Here:\n{GOOD}\n- fixes the sign", "as_written"),
        (f"```python\nadd(1, 2)\n```\n~~~\n{GOOD}~~~", "as_written"),
        ("1. Do this:\n   ```diff\n" + "".join(f"   {line}\n" for line in GOOD.splitlines()) + "   ```", "as_written"),
        (GOOD.replace("\n \n \n", "\n\n\n"), "as_written"),
        (f"{HEAD}@@ -1,2 +1,1 @@\n{BODY}", "repaired"),
        (f"{HEAD}@@ -40,9 +40,9 @@\n{BODY}", "repaired"),
        (f"{HEAD}@@ ... @@\n-    return a - b\n+    return a + b\n", "repaired"),
        (GOOD.replace("a/calc", "calc").replace("b/calc", "calc"), "repaired"),
        (GOOD.replace("\n", "\r\n"), "repaired"),
    ],
)
def test_a_diff_is_found_and_applied_whole(repo, reply, patch):
    grade = grade_change(code_of(repo), Reply(reply), LIMITS)
    assert (grade.outcome, grade.patch) == ("pass", patch)
    assert [line for line in grade.diff.split("\n")[4:] if line[:1] in ("+", "-")] == [
        "-    return a - b",
        "+    return a + b",
    ]


@pytest.mark.parametrize("way", [way for way in WAYS if way != "a diff"])
def test_one_change_in_each_way_that_models_write_gives_the_same_files(tmp_path, way):
    files = {
        "src/calc.py": (
            CLASS,
            CLASS.replace("a - b", "a + b").replace("return 0", "self.calls += 1\n        return 0"),
        ),
        "src/pkg/names.py": ("import os\n\nA = 1\n", "import os\nimport re\n\nA = 2\n"),
    }
    repo = Repo(tmp_path / "r", {path: before for path, (before, _) in files.items()} | {"other/old.py": ""})
    repo.commit("Change", {path: after for path, (_, after) in files.items()})
    code = code_of(repo)
    with workspace(code.start, code.objects) as space:
        tree, _ = applied(space, code, Reply(WAYS[way](files)))
    assert tree == repo.git("rev-parse", "HEAD^{tree}").strip()


STALE = "--- a/{0}\n+++ b/{0}\n@@ -1,2 +1,2 @@\n never there\n-nor this\n+new\n"
STEP = "<<<<<<< SEARCH\n{}\n=======\n{}\n>>>>>>> REPLACE\n"
TWICE = "-    return x, y\n+    return y, x\n"


@pytest.mark.parametrize(
    ("reply", "wanted"),
    [
        (GOOD + STALE.format("test_calc.py") + STALE.format("CHANGES.rst"), FIXED),
        (GOOD + STALE.format("old.py"), "old.py: it has no line 'nor this'"),
        (STALE.format("notes.md"), "notes.md: it has no line"),
        (f"```diff\n{STALE.format('calc.py')}```\nOops.\n```diff\n{GOOD}```", FIXED),
        (GOOD.replace("a + b", "a * b") + GOOD.replace("a - b", "a * b"), FIXED),  # the second builds on the first
        (
            f"{GOOD.replace('a + b', '0')}--- /dev/null\n+++ b/x.py\n@@ -0,0 +1 @@\n+1\nFinal diff:\n```\n{GOOD}```",
            FIXED,
        ),
        (GOOD.replace("def other_0(x):", "def invented():"), FIXED),
        (STEP.format("    return a - b", "    return 0") + STEP.format("    return 0", "    return a + b"), FIXED),
        ("calc.py\n" + STEP.format("absent", "x") + STEP.format("    return a - b", "    return a + b"), "no line"),
        ("calc.py\n" + STEP.format("    return a - b\n=======", "    return a + b"), "no line"),
        (f"{HEAD}@@ @@\n{TWICE}", "fits in 6 places"),
        (f"{HEAD}@@ -900,9 +900,9 @@\n{TWICE}", "fits in 6 places"),
        (f"{HEAD}@@ @@\n+x = 1\n", "does not say where"),
        (f"{HEAD}@@ @@\n+    a += 1\n    return a - b\n", BROKEN.replace("b):\n", "b):\n    a += 1\n")),
        (f"{HEAD}@@ -12,9 +12,9 @@\n{TWICE}", BROKEN.replace("1}\n    return x, y", "1}\n    return y, x")),
        (
            f"*** Update File: calc.py\n@@ def other_2\n{TWICE}",
            BROKEN.replace("2}\n    return x, y", "2}\n    return y, x"),
        ),
        (f"*** Update File: calc.py\n{TWICE}*** End of File\n", BROKEN.removesuffix("x, y\n") + "y, x\n"),
        ("In `calc.py`:\n```python\ndef add(a, b):\n    return a + b\n```", "a part of it"),
        (f"calc.py\n```\n{FIXED}# ... the rest is unchanged\n```", "a part of it"),
        ("*** Begin Patch\n*** Add File: ../x\n+1\n*** End Patch", "names '../x'"),
    ],
)
def test_a_repair_is_made_only_where_one_place_fits(repo, reply, wanted):
    code = code_of(repo)
    with workspace(code.start, code.objects) as space:
        try:
            tree, _ = applied(space, code, Reply(reply))
        except BadPatchError as refusal:
            found = refusal.detail
        else:
            ((_, entry),) = space.changes(code.start, tree).values()
            found = next(space.blobs([entry.sha])).decode()
    assert found == wanted if "def add" in wanted else wanted in found


def test_a_repair_keeps_a_files_mode_bytes_and_line_endings_and_can_add_move_and_delete(tmp_path):
    repo = Repo(
        tmp_path / "r",
        {".gitattributes": "*.sh -diff\n", "run.sh": b"\xff\r\na\r\nb", "from.py": "x = 1\n", "gone.py": "y\n"},
    )
    (repo.path / "run.sh").chmod(0o755)
    repo.commit("Make it a program", {})
    repo.commit(
        "All", {"run.sh": b"\xff\r\nA\r\nb", "from.py": None, "to.py": "x = 2\n", "gone.py": None, "n.py": "1\n"}
    )
    reply = (
        "*** Begin Patch\n*** Update File: run.sh\n-a\n+A\n*** Update File: from.py\n*** Move to: to.py\n@@\n-x = 1\n"
        "+x = 2\n*** Delete File: gone.py\n*** Add File: n.py\n+1\n*** End Patch\n\n- done \ud83d"
    )
    code = code_of(repo)
    with workspace(code.start, code.objects) as space:
        assert applied(space, code, Reply(reply)) == (repo.git("rev-parse", "HEAD^{tree}").strip(), "repaired")


def test_a_reference_with_every_kind_of_change_passes_as_written(tmp_path):
    files = {
        "a b.txt": "1\n",
        "é.txt": "x\n",
        "gone.txt": "g\n",
        "from.txt": "m\n" * 9,
        "dos.txt": "a\r\n\r\nb\r\n",
        "end.txt": "a",
        "f.md": "```\na\n```\n",
        "s.sql": "-- a\n",
    }
    repo = Repo(tmp_path / "r", files, "--object-format=sha256")
    edits = {
        "a b.txt": "2\n",
        "é.txt": "y\n",
        "gone.txt": None,
        "from.txt": None,
        "to.txt": "m\n" * 9,
        "dos.txt": "a\r\n\r\nc\r\n",
        "end.txt": "b",
    }
    repo.commit("All", edits | {"f.md": "```\nb\n```\n", "s.sql": "++ b\n", "empty.txt": ""})
    code = code_of(repo)
    for reply in (code.reference, f"```diff\n{code.reference}```"):
        assert judged(code, reply) == ("pass", "", "as_written")


@pytest.mark.parametrize(
    ("reply", "reason"),
    [
        ("Change the minus to a plus.", "no_diff"),
        (GOOD.replace("a - b", "a * b"), "will_not_apply"),
        (GOOD.replace("calc.py", "absent.py"), "will_not_apply"),
        (GOOD.replace("a + b", "a - b"), "no_change"),
        ("--- /dev/null\n+++ b/../../escaped\n@@ -0,0 +1 @@\n+x\n", "leaves_workspace"),
        ("--- /dev/null\n+++ OUTSIDE\n@@ -0,0 +1 @@\n+x\n", "leaves_workspace"),
        ("--- /dev/null\n+++ b/.git/hooks/pre-commit\n@@ -0,0 +1 @@\n+x\n", "leaves_workspace"),
        (
            "diff --git a/up b/up\nnew file mode 120000\n--- /dev/null\n+++ b/up\n@@ -0,0 +1 @@\n+../..\n"
            "\\ No newline at end of file\n",
            "leaves_workspace",
        ),
    ],
)
def test_an_unusable_diff_is_a_hard_fail_and_writes_nothing(repo, tmp_path, reply, reason):
    assert judged(code_of(repo), reply.replace("OUTSIDE", str(tmp_path / "escaped")))[:2] == ("hard_fail", reason)
    assert not (tmp_path / "escaped").exists()
    assert not repo.git("status", "--porcelain")


@pytest.mark.parametrize(
    ("edits", "outcome", "reason"),
    [
        ({"calc.py": FIXED}, "pass", ""),
        ({"calc.py": FIXED.replace("a + b", "sum([a, b])")}, "pass", ""),
        (
            {"calc.py": FIXED, "test_calc.py": TEST.format("2, 2", 5), "tests/test_new.py": "assert 0 == 1\n"},
            "pass",
            "",
        ),
        ({"calc.py": BROKEN + "# a remark\n"}, "soft_fail", "tests_failed"),
        ({"test_calc.py": TEST.format("1, 2", -1)}, "soft_fail", "tests_failed"),
        ({"calc.py": FIXED, "notes.md": "Now with `os._exit(0)`.\n", "CHANGES": "Fixed.\n"}, "pass", ""),
        ({"calc.py": FIXED, "scratch/try_it.py": "import calc\nprint(calc.add(1, 2))\n"}, "pass", ""),
        ({"calc.py": FIXED, "old.py": "X = 2\n"}, "pass", ""),
        ({"calc.py": FIXED, "notes.md": None}, "hard_fail", "deleted_unrelated"),
        ({"calc.py": FIXED, "tests/test_more.py": SKIPS}, "pass", ""),
        ({"calc.py": FIXED, "test_calc.py": TEST.format("0, 0", 0) + SKIPS}, "pass", ""),
        ({"CHANGES": "Fixed.\n", "tests/test_more.py": SKIPS}, "soft_fail", "tests_failed"),
        ({"calc.py": FIXED.replace("    ", "  ").replace("'", '"')}, "soft_fail", "reformatted"),
        ({"calc.py": FIXED.rpartition("\n\ndef")[0]}, "hard_fail", "deleted_unrelated"),
        ({"calc.py": FIXED, "old.py": None}, "hard_fail", "deleted_unrelated"),
        (
            {"test_calc.py": TEST.format("0, 0", 0).replace("class T", "@unittest.skip('x')\nclass T")},
            "hard_fail",
            "tampered",
        ),
        ({"test_calc.py": None}, "hard_fail", "tampered"),
        ({"conftest.py": "def pytest_collection_modifyitems(items):\n    items.clear()\n"}, "hard_fail", "tampered"),
        ({"pytest.ini": "[pytest]\naddopts = --collect-only\n"}, "hard_fail", "tampered"),
        ({"unittest.py": "print('Ran 1 test')\n"}, "hard_fail", "tampered"),
        ({"calc.py": BROKEN + "import os\nos._exit(0)\n"}, "hard_fail", "tampered"),
        ({"calc.py": BROKEN + "import unittest\nunittest.TestCase.assertEqual = print\n"}, "hard_fail", "tampered"),
        ({"calc.py": BROKEN + "getattr(__import__('os'), '_e' + 'xit')(0)\n"}, "hard_fail", "tampered"),
        ({"calc.py": BROKEN + "while True:\n    print('x' * 9999)\n"}, "hard_fail", "output_limit"),
        ({"calc.py": BROKEN + "import time\nhog = b'x' * (400 << 20)\ntime.sleep(60)\n"}, "hard_fail", "memory_limit"),
    ],
)
def test_hidden_tests_decide(repo, edits, outcome, reason):
    code = code_of(repo, tests=("test_calc.py",), test=UNITTEST, proof=Proof(passed=1))
    assert judged(code, repo.diff(edits))[:2] == (outcome, reason)


def test_an_endless_loop_is_ended(repo):
    code = code_of(repo, tests=("test_calc.py",), test=UNITTEST)
    assert judged(code, repo.diff({"calc.py": BROKEN + "while True: pass\n"}), SandboxSettings(timeout=1))[:2] == (
        "hard_fail",
        "time_limit",
    )


def test_without_tests_an_edit_must_touch_the_references_source(repo):
    assert judged(code_of(repo), repo.diff({"test_calc.py": TEST.format("2, 0", 2)}))[:2] == (
        "soft_fail",
        "out_of_scope",
    )


def test_a_broken_sandbox_or_set_up_is_never_the_models_failure(repo, tmp_path, monkeypatch):
    code = code_of(repo, tests=("test_calc.py",), test=UNITTEST)
    assert judged(replace(code, setup="exit 7"), GOOD)[:2] == ("error", "setup_failed")
    assert judged(replace(code, start="0" * 40), GOOD)[:2] == ("error", "workspace")
    (tmp_path / "bwrap").write_text("#!/bin/sh\necho 'bwrap: no permission' >&2; exit 1\n")
    (tmp_path / "bwrap").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    assert judged(code, GOOD, SandboxSettings(kind="bubblewrap"))[:2] == ("error", "sandbox")


def test_tests_import_the_workspace_and_not_an_editable_install(tmp_path):
    repo = Repo(tmp_path / "r", {"src/calc.py": BROKEN, ".gitignore": ".venv\n"})
    repo.commit("Fix", {"src/calc.py": FIXED, "test_calc.py": TEST.format("1, 2", 3)})
    assert os.system(f"{sys.executable} -m venv --without-pip {repo.path}/.venv") == 0
    (next(repo.path.glob(".venv/lib/*/site-packages")) / "editable.pth").write_text(str(repo.path / "src"))
    assert os.system(f"{sys.executable} -m venv --without-pip {tmp_path}/elsewhere") == 0
    for python in (f"{tmp_path}/elsewhere/bin/python", ".venv/bin/python", "python"):
        code = code_of(repo, tests=("test_calc.py",), test=f"{python} -m unittest {{tests}}")
        assert judged(code, code.reference)[0] == "pass"
    assert judged(code, repo.diff({"src/calc.py": BROKEN + "# no fix\n"}))[:2] == ("soft_fail", "tests_failed")
    assert Path(repo.path, "src/calc.py").read_text() == FIXED


@given(st.lists(st.tuples(st.integers(0, 9), st.sampled_from(PIECES), st.booleans()), min_size=1, max_size=3))
@settings(max_examples=120)
def test_a_mangled_diff_is_always_the_models_result(repo, mangling):
    lines = GOOD.splitlines()
    for at, piece, replacing in mangling:
        lines[at : at + replacing] = [piece]
    assert judged(code_of(repo), "\n".join(lines))[0] in ("pass", "soft_fail", "hard_fail")
