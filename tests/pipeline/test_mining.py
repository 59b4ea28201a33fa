"""From a repository to cases."""

import json
import os
from importlib.metadata import entry_points
from pathlib import Path

import pytest

from pitbird.tasks_lib.cases.suite import read_suite
from pitbird.tasks_lib.config.reading import Config
from pitbird.tasks_lib.grading.changes import grade_change
from pitbird.tasks_lib.model import PitbirdError, Reply
from pitbird.tasks_lib.model.settings import SandboxSettings
from tests.commits import SH, fixes
from tests.engine import tried
from tests.helpers import BIN, SECRET, Repo, needs, write
from tests.mining import graded, mined


def reasons(found):
    return {drop["commit"]: drop["reason"] for drop in found["dropped"]}


def test_commits_are_kept_or_dropped_with_a_reason(pitbird):
    repo = Repo("repo", {"a.txt": "a\n"})
    kept = repo.commit(
        "Edit a\n\nWhy: it was wrong.\n\nSigned-off-by: tests <tests@example.invalid>\nCo-authored-by: tests",
        {"a.txt": "b\n"},
    )
    dropped = {
        repo.commit("Wide", {f"w{n}": "x\n" for n in range(5)}): "more than 4 files",
        repo.commit("Picture", {"p.png": b"\0\1"}): "binary",
        repo.commit("Giant", {"g.txt": "x\n" * 999}): "over 400 lines",
        repo.commit("Nothing", {}): "no file",
    }
    repo.git("checkout", "-qb", "side", kept)
    side = repo.commit("Side", {"docs/s.md": "s\n"})
    repo.git("checkout", "-q", "main")
    repo.git("merge", "-q", "--no-ff", "side", "-m", "Merge")
    dropped |= {repo.git("rev-parse", "HEAD").strip(): "merge", repo.git("rev-parse", f"{kept}~").strip(): "root"}
    found = pitbird("mine", "repo", "--out", "cases", "--json").json
    assert {name[:10] for name in found["kept"]} == {kept[:10], side[:10]}
    assert all(words in reasons(found)[commit] for commit, words in dropped.items())
    folder = next(Path("cases").glob(f"{kept[:10]}*"))
    assert sorted(path.name for path in folder.iterdir()) == ["case.json", "prompt.txt", "reference.diff"]
    assert (folder / "prompt.txt").read_text() == "Edit a\n\nWhy: it was wrong.\n"
    assert pitbird("mine", "repo", "--out", "docs", "--path", "docs/**", "--json").json["kept"][0][:10] == side[:10]
    assert "no commit is in range" in pitbird("mine", "repo", "--out", "none", "--since", "2090-01-01", status=2).err
    assert "2026-01-31" in pitbird("mine", "repo", "--out", "none", "--since", "01/02/2024", status=2).err
    assert "git clone" in pitbird("mine", "absent", "--out", "none", status=2).err


def test_mining_again_adds_cases_and_keeps_edits(pitbird):
    fixes(4)
    (first,) = pitbird("mine", "repo", "--out", "cases", "--count", 1, "--json").json["kept"]
    write({f"cases/{first}/prompt.txt": "Edited"})
    assert len(pitbird("mine", "repo", "--out", "cases", "--count", 3, "--json").json["kept"]) == 2
    assert Path("cases", first, "prompt.txt").read_text() == "Edited"


def test_only_commits_whose_tests_are_an_oracle_are_kept(pitbird):
    repo = fixes(1)
    expected = {
        repo.commit("Vacuous", {"v.txt": "x\n", "tests/test_v.sh": "true\n"}): "pass without the change",
        repo.commit("Broken", {"b.txt": "x\n", "tests/test_b.sh": "false\n"}): "fail on the commit",
        repo.commit("Flaky", {"k.txt": "x\n", "tests/test_k.sh": "test -f k.txt && mkdir once\n"}): "flaky",
        repo.commit("Hangs", {"h.txt": "x\n", "tests/test_h.sh": "test -f h.txt || sleep 99\n"}): "hang",
        repo.commit("Untested", {"u.txt": "x\n"}): "brings no test",
    }
    write({"pitbird.toml": "[sandbox]\ntimeout = 3"})
    found = pitbird("mine", "repo", "--out", "cases", "--test", SH, "--json").json
    assert [name[11:] for name in found["kept"]] == ["fix-file-0"]
    assert all(words in reasons(found)[commit] for commit, words in expected.items())
    for cached in Path(".pitbird/mining").rglob(f"{next(iter(expected))}.json"):
        cached.write_text('{"dropped": "from the cache"}')
    again = pitbird("mine", "repo", "--out", "more", "--test", SH, "--untested", "--json").json
    assert "from the cache" in reasons(again).values()
    assert [json.loads(Path("more", name, "case.json").read_text())["kind"] for name in again["kept"]] == [
        "untested",
        "tested",
    ]


@pytest.mark.parametrize(
    "runner",
    ["true && pytest {tests}", "python -m pytest", "python -m pytest --disable-plugin-autoload {tests}"],
    ids=["forked", "forked, with no files named", "plain"],
)
def test_pytest_gives_the_same_findings_whether_it_is_forked_or_not(pitbird, monkeypatch, runner):
    monkeypatch.setenv("PATH", f"{BIN}:{os.environ['PATH']}")
    monkeypatch.setattr("pitbird.tasks_lib.mining.validation.SLOWER", 2)
    repo = Repo("repo", {"src/lib.py": "N = 0\n"})
    tests = {
        "kept": "assert lib.N == 1",
        "pass without": "assert lib.N",
        "fail on the commit": "assert not lib.N",
        "flaky": "assert lib.N == 4; open('once', 'x').close()",
        "hang": "import time; time.sleep(999 * (lib.N < 5))",
    }
    commits = {
        words: repo.commit(
            words, {"src/lib.py": f"N = {n}\n", f"tests/test_{n}.py": f"import lib\ndef test():\n    {body}\n"}
        )
        for n, (words, body) in enumerate(tests.items(), 1)
    }
    others = (entry.name for entry in entry_points(group="pytest11"))
    command = " ".join([runner, *(f"-p no:{name}" for name in others)])
    found = pitbird("mine", "repo", "--out", "cases", "--test", command, "--stability-runs", 2, "--json").json
    assert all(words in reasons(found).get(commit, "kept") for words, commit in commits.items())
    (case,) = read_suite(Path("cases"), Config(Path.cwd())).values()
    assert case.expects.must_pass == ("tests/test_1.py::test",)
    assert grade_change(case, Reply(case.reference), SandboxSettings()).outcome == "pass"


def test_when_nothing_validates_the_cause_is_named(pitbird):
    fixes(2)
    assert (
        "nosuchrunner is not visible"
        in pitbird("mine", "repo", "--out", "cases", "--test", "nosuchrunner {tests}", status=2).err
    )
    assert "Try {tests}" in pitbird("mine", "repo", "--out", "cases", "--test", "true", status=2).err
    assert (
        len(
            pitbird(
                "mine",
                "repo",
                "--out",
                "cases",
                "--test",
                "sh ready {tests}",
                "--setup",
                "echo 'sh $1' > ready",
                "--json",
            ).json["kept"]
        )
        == 2
    )


def test_the_test_command_is_found_and_a_broken_set_up_is_explained_with_subjects(pitbird):
    repo = Repo("repo", {"lib.py": "N = 0\n"})
    repo.commit("Count from one", {"lib.py": "N = 1\n", "tests/test_n.py": "import absent_module\n"})
    ran = pitbird("mine", "repo", "--out", "cases", "--explain", "--stability-runs", 1, status=2)
    assert "Testing with `python -m pytest -q {tests}`" in ran.err
    assert "absent_module is not visible" in ran.err
    assert "Count from one" in ran.out
    assert len(pitbird("mine", "repo", "--out", "cases", "--test", "", "--json").json["kept"]) == 1


@pytest.mark.parametrize("sandbox", ["bubblewrap", "landlock"])
def test_dependencies_can_be_written_and_a_workspaces_own_packages_are_its_own(sandbox):
    needs(sandbox)
    repo = Repo("repo", {"packages/a/f.txt": "bad\n", "packages/b/package.json": "{}", ".gitignore": "node_modules\n"})
    test = "cd packages/b && mkdir node_modules/.vite && grep -q good node_modules/@x/a/f.txt && cat node_modules/dep/f"
    repo.commit("Make a good", {"packages/a/f.txt": "good\n", "tests/test_a.sh": test})
    installed = repo.path / "packages/b/node_modules"
    write({"dep/f": "", ".vite/users": "", "@x/keep": ""}, installed)
    (installed / "@x/a").symlink_to("../../../a")
    (case,) = mined(repo, test=SH)[0].values()
    assert [graded(case, {"packages/a/f.txt": text}, kind=sandbox).outcome for text in ("good", "good!", "no")] == [
        "pass",
        "pass",
        "soft_fail",
    ]
    assert os.listdir(installed / ".vite") == ["users"]  # noqa: PTH208


def test_a_secret_in_history_never_reaches_the_endpoint(pitbird, endpoint):
    repo = Repo("repo", {"conf.py": f'TOKEN = "{SECRET}"\nA = 1\n', "a.txt": "a\n"})
    repo.commit("Edit beside it", {"conf.py": f'TOKEN = "{SECRET}"\nA = 2\n'})
    repo.commit("Add one", {"b.txt": 'password = "tr0ub4dor-x9q"\n'})
    repo.commit(f"Use {SECRET}", {"a.txt": "b\n"})
    repo.commit("Harmless", {"a.txt": "c\n"})
    found = pitbird("mine", "repo", "--out", "cases")
    assert "3 dropped: it would expose a secret" in found.out
    assert "conf.py, line 1" in found.out
    server = endpoint(lambda body: "no")
    assert tried("cases", server.url).outcomes == {("hard_fail", "no_diff")}
    assert len(server.bodies) == 1
    assert SECRET not in found.out + str(server.bodies)
    write({"pitbird.toml": '[secrets]\nallow = ["conf.py"]'})
    assert len(pitbird("mine", "repo", "--out", "allowed", "--json").json["kept"]) == 2


def test_a_case_whose_reference_fails_here_stops_the_run_before_it_spends(pitbird, endpoint):
    fixes(1)
    pitbird("mine", "repo", "--out", "cases", "--test", SH)
    about = next(Path("cases").rglob("case.json"))
    about.write_text(about.read_text().replace("sh {tests}", "gone {tests}"))
    server = endpoint()
    with pytest.raises(PitbirdError, match="its own reference fails here"):
        tried("cases", server.url)
    assert not server.bodies


def test_a_clone_without_its_files_is_refused_with_the_fix(pitbird):
    repo = fixes(2)
    repo.git("config", "uploadpack.allowFilter", "true")
    repo.git("clone", "-q", "--filter=blob:none", f"file://{repo.path}", "../partial")
    assert "full clone" in pitbird("mine", "partial", "--out", "cases", status=2).err
