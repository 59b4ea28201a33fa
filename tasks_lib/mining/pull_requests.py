"""Joining the commits of one change whose code and tests were committed apart."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import chain, pairwise

import git

from pitbird.tasks_lib.grading.paths import is_source, is_test
from pitbird.tasks_lib.mining.history import Commit, log
from pitbird.tasks_lib.mining.messages import says_nothing

MAX_COMMITS = 10
SAME_SITTING_SECONDS = 3600
JOINED = "it is joined with the other commits of its pull request"


def joined(repo: git.Repo, commits: Iterator[Commit], drop: Callable[[Commit, str], None]) -> Iterator[Commit]:
    """Replace such commits by one. They are a merged branch or, after a rebase, neighbours by one author."""
    taken: set[str] = set()
    for commit, following in pairwise(chain(commits, [None])):
        assert commit
        if commit.sha in taken:
            drop(commit, JOINED)
        elif (parts := _branch(repo, commit)) and taken.isdisjoint(part.sha for part in parts):
            taken.update(part.sha for part in parts)
            yield replace(commit, parents=commit.parents[:1], message=_message(_title(commit), parts))
        elif following and following.sha not in taken and _are_halves(commit, following):
            taken.add(following.sha)
            changes = tuple(sorted((*commit.changes, *following.changes), key=lambda change: change.path))
            halves = sorted((commit, following), key=_has_code)
            yield replace(commit, parents=following.parents, changes=changes, message=_message("", halves), is_two=True)
        else:
            yield commit


def _has_code(commit: Commit) -> bool:
    return any(map(is_source, commit.files))


def _has_tests(commit: Commit) -> bool:
    return any(map(is_test, commit.files))


def _branch(repo: git.Repo, merge: Commit) -> list[Commit]:
    if len(merge.parents) != 2 or not (_has_code(merge) and _has_tests(merge)):
        return []
    parts = list(log(repo, "--no-merges", f"--max-count={MAX_COMMITS + 1}", "..".join(merge.parents)))
    is_apart = not any(_has_code(part) and _has_tests(part) for part in parts)
    return parts if is_apart and len(parts) <= MAX_COMMITS else []


def _are_halves(newer: Commit, older: Commit) -> bool:
    kinds = {(_has_code(commit), _has_tests(commit)) for commit in (newer, older)}
    return (
        kinds == {(True, False), (False, True)}
        and newer.parents == (older.sha,)
        and len(older.parents) == 1
        and newer.author == older.author
        and abs(newer.time - older.time) <= SAME_SITTING_SECONDS
        and set(newer.files).isdisjoint(older.files)
    )


def _title(merge: Commit) -> str:
    return re.sub(
        r"\AMerge (pull request|(remote-tracking )?branch) .*|See merge request .*", "", merge.message
    ).strip()


def _message(title: str, newest_first: list[Commit]) -> str:
    messages = (part.message for part in reversed(newest_first) if not says_nothing(part.message))
    return "\n\n".join([*filter(None, [title]), *(said for said in dict.fromkeys(messages) if said not in title)])
