"""What a commit's message and changelog entry say of its task."""

import re
from collections.abc import Iterable
from textwrap import dedent

from pitbird.tasks_lib.grading.edits import Edit
from pitbird.tasks_lib.grading.paths import CHANGELOG

TRAILER = re.compile(
    r"^[ \t>*-]*(?:[\w-]+[- ](?:by|to):.*|(?:cc|author|from):.*|[\w-]+:.*\S@[\w-]+\.\w.*)$\n?", re.I | re.M
)
REFERENCE = re.compile(r"https?://\S+|(?:#|\bgh-|\b(?:issue|pr|bug|ticket) #?)\d+|\b[A-Z]{2,}-\d+\b|\b[0-9a-f]{7,40}\b")
NO_TASK = re.compile(r"""Revert ["']|(fixup|squash)! |(update|create|edit|modify) \S+\.\w{1,4}$""", re.I)
EMPTY = """a add added address addressed again all an and applied apply as black bug bugfix bugs by cargo change
changes chore ci clean cleanup clippy close closes code comment comments commit error errors eslint failing feat
feedback few fix fixed fixes fixing fixup fmt for format formatter formatting from gofmt improve improvement
improvements in issue issues it lint linter linting merge minor misc more nit nits of on oops per pr prettier progress
refactor refactoring reformat requested resolve resolves review rubocop ruff run rustfmt see small some stuff style
suggestion suggestions temp test tests the things this tidy tmp to tweak tweaks update updated updates warnings wip
with work"""
EMPTY_WORDS = frozenset(EMPTY.split())
THANKS = re.compile(
    r"[ \t]*(?:Thanks\b[^\n]*?(?::user:`[^`]*`|@[\w-]+)[^.]*\.?|\(?(?:by )?\[@[\w-]+\](?:\([^)]*\))?\)?)"
)
ENTRY_START = re.compile(r"\s{0,3}[-*+] ")
MAX_ENTRY_LINES = 20  # more is the notes of a whole release


def without_trailers(message: str) -> str:
    """The message without the lines that name people."""
    subject, _, body = message.replace("\r\n", "\n").strip().partition("\n")
    return f"{subject}\n{TRAILER.sub('', body)}".strip()


def gist_of(text: str) -> str:
    """What a text has in common with a copy of it on another branch."""
    text = re.sub(r"\(cherry picked from commit \w+\)", "", text)
    return " ".join(re.findall(r"\w+", REFERENCE.sub("", text).lower()))


def says_nothing(message: str) -> bool:
    subject, _, body = message.partition("\n")
    words = gist_of(re.sub(r"This reverts commit.*", "", body) if NO_TASK.match(subject) else message).split()
    return EMPTY_WORDS.issuperset(words)


def changelog_entry(edits: Iterable[Edit]) -> str:
    """The items that a commit adds to a changelog, without headings, link targets and thanks."""
    lines: list[str] = []
    for edit in (edit for edit in edits if CHANGELOG.search(edit.path)):
        old = {line.strip() for line in edit.removed}
        added = [line.rstrip() for line in edit.added if line.strip() not in old]
        if edit.before is None and not any(map(ENTRY_START.match, added)):  # a file for each change
            lines += re.sub(r"(?s)\A---\n.*?\n---", "", "\n".join(added)).split("\n")
            continue
        in_item = False
        for line in filter(str.strip, added):
            in_item = bool(ENTRY_START.match(line)) or (in_item and line[0].isspace())
            lines += [line] * in_item
    return THANKS.sub("", dedent("\n".join(lines))).strip() if len(lines) <= MAX_ENTRY_LINES else ""
