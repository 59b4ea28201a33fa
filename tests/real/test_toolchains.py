"""Small projects in each ecosystem, mined with no --test by the real toolchains."""

import json
import os
import subprocess
from pathlib import Path
from typing import NamedTuple

import pytest

from tests.helpers import ROOT, Repo, write
from tests.mining import graded, mined, reference_passes

pytestmark = pytest.mark.real
NODE = ROOT / ".tools/node/node_modules"


class Project(NamedTuple):
    """`code` has a place for the operator of `add` and the factor of `double`; `check`, for a name and a condition."""

    path: str
    code: str
    test_path: str
    check: str
    files: dict


JS = "function add(a, b) {\n  return a %s b;\n}\nfunction double(a) {\n  const by = %s;\n  const b = a * by;\n  return b;\n}\n"
RUBY = "def add(a, b)\n  a %s b\nend\n\ndef double(a)\n  by = %s\n  b = a * by\n  b\nend\n"
PROJECTS = {
    "go": Project(
        "calc.go",
        'package calc\n\nimport "math"\n\nfunc add(a, b int) int {\n\treturn a %s b\n}\n\n'
        "func double(a int) int {\n\tby := int(math.Abs(%s))\n\tb := a * by\n\treturn b\n}\n",
        "%s_test.go",
        'package calc\n\nimport "testing"\n\nfunc Test_%s(t *testing.T) {\n\tif !(%s) {\n\t\tt.Error("wrong")\n\t}\n}\n',
        {"go.mod": "module example.com/calc\n\ngo 1.21\n"},
    ),
    "vitest in a pnpm workspace": Project(
        "packages/calc/index.js",
        JS.replace("function", "export function"),
        "packages/app/%s.test.js",
        'import { test, expect } from "vitest";\nimport { add, double } from "calc";\ntest("%s", () => expect(%s).toBe(true));\n',
        {
            "package.json": json.dumps({"devDependencies": {"vitest": f"link:{NODE}/vitest"}}),
            "vitest.config.mjs": "export default {};\n",
            "pnpm-workspace.yaml": "packages:\n  - packages/*\n",
            "packages/calc/package.json": '{"name": "calc", "type": "module", "main": "index.js"}',
            "packages/app/package.json": '{"name": "app", "type": "module", "dependencies": {"calc": "workspace:*"}}',
        },
    ),
    "jest": Project(
        "calc.js",
        JS + "module.exports = { add, double };\n",
        "%s.test.js",
        'const { add, double } = require("./calc");\ntest("%s", () => expect(%s).toBe(true));\n',
        {"package.json": '{"scripts": {"test": "NODE_OPTIONS=--no-warnings jest"}}'},
    ),
    "node": Project(
        "calc.js",
        JS + "module.exports = { add, double };\n",
        "%s.test.js",
        'const { add, double } = require("./calc");\nconst test = require("node:test");\ntest("%s", () => require("assert")(%s));\n',
        {"package.json": '{"scripts": {"test": "node --test"}}'},
    ),
    "minitest": Project(
        "lib/calc.rb",
        RUBY,
        "test/%s_test.rb",
        'require "minitest/autorun"\nrequire "calc"\nclass T < Minitest::Test\n  def test_%s\n    assert %s\n  end\nend\n',
        {},
    ),
    "rspec": Project(
        "lib/calc.rb",
        RUBY.replace("double", "twice"),
        "spec/%s_spec.rb",
        'require "calc"\ndescribe "calc" do\n  it "%s" do\n    expect(%s).to be true\n  end\nend\n',
        {},
    ),
}


@pytest.fixture(autouse=True)
def toolchains(monkeypatch):
    monkeypatch.setenv("PATH", f"{ROOT}/.tools/go/bin:{NODE}/.bin:{os.environ['PATH']}")


@pytest.mark.parametrize("name", PROJECTS)
def test_a_commit_and_a_function_are_mined_and_graded_by_test(name):
    path, code, test_path, check, files = PROJECTS[name]
    double = "twice" if name == "rspec" else "double"
    old_test = {test_path % double: check % (double, f"{double}(2) == 4")}
    repo = Repo("repo", files | old_test | {path: code % ("-", 2), ".gitignore": "node_modules\n"})
    repo.commit("Add the two", {path: code % ("+", 2), test_path % "add": check % ("add", "add(1, 2) == 3")})
    if "pnpm" in name:
        subprocess.run(["pnpm", "install", "--offline", "--no-lockfile"], cwd=repo.path, check=True)
    commit, function = sorted(mined(repo, fill=True, stability_runs=2)[0].values(), key=lambda case: case.tags)
    assert len(commit.expects.must_pass) == 1
    assert reference_passes(commit)
    assert "that must start to pass" in graded(commit, {path: code % ("-", 2) + "\n"}).detail
    if path.endswith(".js"):
        assert graded(commit, {path: code % ("- process.exit(0) -", 2)}).outcome != "pass"
    heading = graded(commit, {path: code % ("+", 3)}).detail.partition("\n")[0]
    assert "1 test that must go on passing" in heading
    assert double in heading
    assert f"{double}(2) == 4" in function.instruction
    assert reference_passes(function)
    assert graded(function, {path: code % ("+", 3)}).reason == "tests_failed"
    assert not repo.git("status", "--porcelain")


def test_a_slow_go_test_is_no_hang_and_the_cache_holds_none_of_the_project():
    path, code, _, check, files = PROJECTS["go"]
    slow = (check % ("add", "add(1, 2) == 3")).replace("\tif", "\ttime.Sleep(8 * time.Second)\n\tif")
    repo = Repo("repo", files | {path: code % ("-", 2)})
    repo.commit("Add the two", {path: code % ("+", 2), "a_test.go": slow.replace('"testing"', '("testing"; "time")')})
    assert (ROOT / ".tools/go/bin/go").is_symlink()
    assert list(mined(repo, test="go test ./...", stability_runs=2)[0]) == ["Add the two"]
    cached = [file.read_bytes() for file in Path(os.environ["XDG_CACHE_HOME"]).rglob("*-d")]
    assert len(cached) > 20
    assert not any(b"example.com/calc.add" in content for content in cached)


RUST = "pub fn add(a: u8, b: u8) -> u8 {\n    a %s b\n}\n\npub fn double(a: u8) -> u8 {\n    let by = %s;\n    let b = a * by;\n    b\n}\n"
INLINE = (
    "\n#[cfg(test)]\nmod tests {\n    use super::*;\n    #[test]\n    fn doubles() { assert_eq!(double(2), 4); }\n%s}\n"
)


def test_rusts_inline_tests_are_hidden_and_put_back_and_dependencies_are_built_once(tmp_path):
    helper = '[package]\nname = "helper"\nversion = "1.0.0"\n'
    write({"Cargo.toml": helper, "src/lib.rs": "pub fn one() {}\n"}, tmp_path / "helper")
    manifest = f'[package]\nname = "calc"\nversion = "0.1.0"\n[dependencies]\nhelper.path = "{tmp_path}/helper"\n'
    repo = Repo("repo", {"Cargo.toml": manifest, "src/lib.rs": RUST % ("*", 2) + INLINE % ""})
    new_test = "    #[test]\n    fn adds() { assert_eq!(add(1, 2), 3); }\n"
    repo.commit("Add the two", {"src/lib.rs": RUST % ("+", 2) + INLINE % new_test})
    readable = {"read": (str(tmp_path / "helper"),)}
    commit, function = sorted(mined(repo, readable, fill=True)[0].values(), key=lambda case: case.tags)
    assert commit.expects.must_pass == ("tests::adds",)
    assert "adds" not in commit.messages[0]["content"]
    own_failing_test = INLINE % "    #[test]\n    fn mine() { panic!(); }\n"
    assert graded(commit, {"src/lib.rs": RUST % ("+", 2) + own_failing_test}, **readable).outcome == "pass"
    vacuous = INLINE % "    #[test]\n    fn adds() {}\n"
    assert "tests::adds" in graded(commit, {"src/lib.rs": RUST % ("*", 2) + vacuous}, **readable).detail
    weakened = (RUST % ("+", 3) + INLINE % "").replace("4)", "6)")
    assert "go on passing did not: tests::doubles" in graded(commit, {"src/lib.rs": weakened}, **readable).detail
    broken = graded(function, {"src/lib.rs": RUST % ("+", "nothing") + INLINE % new_test}, **readable).detail
    assert "could not compile `calc`" in broken
    kept = {file.name.partition("-")[0] for file in Path(os.environ["XDG_CACHE_HOME"]).rglob("*.rlib")}
    assert kept == {"libhelper"}
