"""What is read from a commit for its prompt and its tags."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pitbird.tasks_lib.grading import inline_tests
from pitbird.tasks_lib.grading.edits import Edit
from pitbird.tasks_lib.grading.patches import Hunk
from pitbird.tasks_lib.grading.syntax import BY_SUFFIX, Source
from pitbird.tasks_lib.mining.functions import functions_in
from pitbird.tasks_lib.mining.interface import needed
from pitbird.tasks_lib.mining.messages import changelog_entry, says_nothing
from pitbird.tasks_lib.mining.tags import tags_for

GO = "package p\nfunc F(n int) {{\n{}\n}}\n"


@pytest.mark.parametrize(
    ("path", "before", "after", "test", "wanted"),
    [
        (
            "a.py",
            "def load(p): ...",
            "def load(p, deep=True): ...",
            "load('x', deep=False)",
            "`def load(p, deep=True)`",
        ),
        (
            "a.py",
            "class A:\n x = 1",
            "class A:\n def __init__(self, n): ...",
            "A(1)",
            "`def __init__(self, n)`, in `A`",
        ),
        ("a.py", "def f(s): ...", "def f(s):\n    s.seen = local = 1", "assert x.seen; local = 2", "the name `seen`"),
        ("a.py", "A = 1", "A = 1\nLIMIT = 500_000", "assert limit() == 500000", "the value `LIMIT = 500_000`"),
        ("a.py", "", "X = 'No such user: %s'", "raises(match=r'such user\\: bob')", "`'No such user: %s'`"),
        ("a.py", "A = 1", "X = f'no user is named {n}!'", "raises(match='^no user')", "`f'no user is named {n}!'`"),
        ("a.go", GO.format(""), GO.format("panic(\"bad '%s' here\")"), "x := \"bad 'a' here\"", "`\"bad '%s' here\"`"),
        ("a.go", "package p", "package p\ntype O struct {\n Deep bool\n}", "O{Deep: true}", "the name `Deep`"),
        ("a.ts", "", "export const cut = (s: string) => { }", "cut('a')", "(a new file): `cut = (s: string) =>`"),
        ("a.js", "function f(o) {}", "function f(o) { o.strict }", "f({strict: 1})", "the name `strict`"),
        ("a.rb", "", r'F = "\\x%02x"', r'f "a\\x0d"', "%02x"),
        ("a.js", "f(`Hello ${n}`)", "f(`Hello ${n.trim()}`)", "is('Hello Al')", ""),
        ("a.py", "x = 1", "x = f'about {abs(n):.0f} days'", "f('about 3 days')", "`f'about {…:.0f} days'`"),
        ("a.js", "f(/^at (.+)/)", "f(/^at new (.+)/)", "f('at new X')", ""),
        (
            "a.go",
            "package p",
            "package p\ntype N struct{}\nfunc (n N) ToJSON() {}",
            "enc(N{})",
            "`func (n N) ToJSON()`",
        ),
        ("a.rb", "def f; end", "def f; get(:depth); end", "f(depth: 1)", "the string `:depth`"),
        (
            "a.rs",
            "fn a() {}",
            "/// 1 if equal.\nfn j(a: &str) -> f64 { 1.0 }",
            "j(x)",
            "`fn j(a: &str) -> f64`: 1 if equal.",
        ),
        ("a.py", "def f(): ...", "def f():\n    return _g('unseen text')\ndef _g(s): ...", "f()", ""),
        ("a.go", GO.format(""), GO.format("reflect.ValueOf(n)"), "reflect.ValueOf(1)", ""),
    ],
)
def test_what_the_tests_need_is_given_and_nothing_else(path, before, after, test, wanted):
    found = needed([(Source(path, before), Source(path, after))], [(Source(path, ""), Source(path, test))])
    assert wanted in found if wanted else not found


@pytest.mark.parametrize(
    ("message", "is_empty"),
    [
        *(
            (text, True)
            for text in ("", "wip", "Run the formatter", "cargo fmt", "Fixes #12", "fix: ABC-12", "Update a.py")
        ),
        *((text, True) for text in ("address review comments", 'Revert "Add x"\n\nThis reverts commit 1234abcd.')),
        *((text, False) for text in ("Fix rounding", "修复舍入", "fix\n\nRound half to even.", "Fix 404")),
    ],
)
def test_a_message_that_says_nothing(message, is_empty):
    assert says_nothing(message) == is_empty


@pytest.mark.parametrize(
    ("path", "before", "added", "entry"),
    [
        ("CHANGELOG.md", "x", "## 2.0\n### Fixed\n- It rounds.\n[2.0]: https://example.com", "- It rounds."),
        ("docs/release-notes.md", "x", "* It rounds. by [@a](https://example.com)", "* It rounds."),
        (".changeset/a.md", None, '---\n"p": patch\n---\n\nIt rounds.', "It rounds."),
        ("changelog.d/12.bugfix.rst", None, "It rounds.", "It rounds."),
        ("HISTORY.rst", "x", "- One of a whole release.\n" * 30, ""),
        ("src/history.py", "x", "- 1", ""),
    ],
)
def test_a_changelogs_entry(path, before, added, entry):
    hunk = Hunk("@@", [f"+{line}" for line in added.split("\n")])
    assert changelog_entry([Edit(path, before, "y", None, [hunk])]) == entry


@pytest.mark.parametrize(
    ("message", "has_tests", "tags"),
    [
        ("refactor stream_with_context for async views", True, ("feature-with-test",)),
        ("refactor the cache", False, ("feature-without-tests",)),
        ("chore: fix whitespace handling", True, ("bugfix-with-test",)),
        ("Rename x, which crashed", False, ("feature-without-tests",)),
        ("secret key rotation: fix key list ordering", True, ("bugfix-with-test", "sensitive")),
        ("Track access\n\nThe changelog says:\n- GHSA-68rp", True, ("feature-with-test", "sensitive")),
        ("Fix a race in the pool", True, ("bugfix-with-test", "sensitive")),
        ("Rename the password field", False, ("sensitive",)),
        ("Fix a typo", False, ("mechanical",)),
        ("Credit the author of trace", True, ("feature-with-test",)),
    ],
)
def test_subtle_and_security_work_is_not_mechanical(message, has_tests, tags):
    assert tags_for(message, ["src/a.py"], has_tests, 0, None) == tags


def test_rusts_inline_tests_are_told_from_its_code():
    code, tests = "//! é\nfn a() {}\n", '// Tests.\n#[cfg(test)]\nmod t {\n    const B: &str = "}";\n}'
    assert inline_tests.split("a.rs", f"{code}{tests}\n#[cfg(not(test))]\nfn b() {{}}") == (
        f"{code}\n#[cfg(not(test))]\nfn b() {{}}",
        f"{tests}\n",
    )


@pytest.mark.parametrize(
    ("path", "head", "tail", "name"),
    [
        ("a.py", "class É:\n  @x\n  async def f(self):\n    'Doc.'\n", "", "É.f"),
        ("a.rb", "class A\n  # Doc.\n  def f?(x)\n", "  end\nend\n", "A.f?"),
        ("a.go", "package p\n// Doc.\nfunc (a *A) F() {\n", "}\n", "A.F"),
        ("a.rs", "impl<T> A<T> {\n  /// Doc.\n  pub fn f() {\n", "  }\n}\n", "A.f"),
        ("a.ts", "/** Doc. */\nexport const f = (a: number) => {\n", "};\n", "f"),
        ("a.js", "class A {\n  // Doc.\n  f() {\n", "  }\n}\n", "A.f"),
    ],
)
@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_a_body_is_removed_with_its_comments_and_its_docs_stay(path, head, tail, name, ending):
    comment = "#" if path.endswith(("py", "rb")) else "//"
    body = f"    {comment} secret\n    secret(1);\n    secret(2);\n    secret(3);\n    {comment} secret\n"
    ((_, function),) = functions_in(Source(path, (head + body + tail).replace("\n", ending)))
    assert (function.name, function.is_documented) == (name, True)
    assert function.removed() == f"{head}    {function.stubs.missing}\n{tail}".replace("\n", ending)
    assert "Doc." in function.heading


PIECES = [
    "def f(a):",
    "class A",
    "fn g() {",
    "func (a *A) H() {",
    "}",
    "end",
    "    x = 1",
    "'é%s'",
    "#[test]",
    "it('a', () => {",
    "(",
    "# c",
]


@given(st.sampled_from(sorted(BY_SUFFIX)), *[st.lists(st.sampled_from(PIECES), max_size=12).map("\n".join)] * 2)
@settings(max_examples=400)
def test_code_that_does_not_parse_is_still_read(suffix, before, after):
    change = Source(f"a{suffix}", before), Source(f"a{suffix}", after)
    assert isinstance(needed([change], [change[::-1]]), str)
    assert all(found.node.text() in after for found in (*change[1].definitions(), *change[1].tests()))
    code, tests = inline_tests.split("a.rs", after)
    assert sorted((code + tests).replace("\n", "")) == sorted(after.replace("\n", ""))
