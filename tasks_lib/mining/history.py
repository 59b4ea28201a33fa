"""Walking a repository's history, newest first, for commits that could be cases."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date
from itertools import islice
from pathlib import Path

import git

from pitbird.tasks_lib.mining.messages import without_trailers
from pitbird.tasks_lib.model import PitbirdError
from pitbird.tasks_lib.system.workspace import FILE_MODES, GitError, Store

DIFF_OPTIONS = ("-r", "-p", "--no-renames", "--always")


@dataclass(frozen=True)
class Change:
    path: str
    old_blob: str | None
    new_blob: str | None
    ordinary: bool


@dataclass(frozen=True)
class Commit:
    sha: str
    parents: tuple[str, ...]
    message: str
    changes: tuple[Change, ...]  # of a merge: since its first parent
    author: str
    time: int
    is_two: bool = False  # it stands for its parent too, and `parents` are that one's

    @property
    def subject(self) -> str:
        return self.message.partition("\n")[0]

    @property
    def files(self) -> tuple[str, ...]:
        return tuple(change.path for change in self.changes)


def open_repo(path: Path) -> git.Repo:
    try:
        repo = git.Repo(path, search_parent_directories=True)
        repo.git.rev_parse("--verify", "HEAD^{commit}")
    except git.GitError:
        fix = "Give the folder of a clone with history; `git clone URL` makes one."
        raise PitbirdError(path, "this is not a git repository with commits", fix) from None
    return repo


def _since(text: str) -> str:
    """Validate a date, since git reads any nonsense as today and guesses at 01/02/2024."""
    if re.fullmatch(r"\d+[ .](day|week|month|year)s?([ .]ago)?", text):
        return text if text.endswith("ago") else f"{text} ago"
    try:
        return f"{date.fromisoformat(re.sub('[/.]', '-', text))} 00:00:00 +0000"
    except ValueError:
        raise PitbirdError("--since", f"{text!r} is not a clear date", "Write 2026-01-31, or '6 months ago'.") from None


def walk(repo: git.Repo, since: str | None = None) -> Iterator[Commit]:
    return log(repo, *([f"--since={_since(since)}"] if since else []), "--date-order", "HEAD")


def log(repo: git.Repo, *which: str) -> Iterator[Commit]:
    """One `git log` that compares trees and reads no file, streamed so that it can stop early."""
    options = "--raw -z --no-abbrev --no-renames --no-color --no-show-signature --no-relative --encoding=UTF-8"
    form = "--format=%x00%x00%x00%x00%H %P%x00%at %ae%x00%B"
    process = repo.git.log(form, *options.split(), "--diff-merges=first-parent", *which, "--", as_process=True)
    rest = b""
    while chunk := process.stdout.read1(1 << 18):
        *records, rest = re.split(rb"\0{4}(?=[0-9a-f]{40})", rest + chunk)
        yield from map(_commit, filter(None, records))
    process.wait()
    if rest:
        yield _commit(rest)


def _commit(record: bytes) -> Commit:
    heading, byline, message, *fields = record.split(b"\0")
    sha, *parents = heading.decode().split()
    fields = [field for field in fields if field]
    changes = []
    for header, path in zip(fields[::2], fields[1::2], strict=True):
        old_mode, new_mode, old_blob, new_blob, status = header.decode().strip("\n:").split()
        ordinary = {old_mode, new_mode} <= {*FILE_MODES, "000000"}
        blobs = None if status == "A" else old_blob, None if status == "D" else new_blob
        changes.append(Change(os.fsdecode(path), *blobs, ordinary))
    time, _, author = byline.decode(errors="replace").partition(" ")
    said = without_trailers(message.decode(errors="replace"))
    return Commit(sha, tuple(parents), said, tuple(changes), author, int(time or 0))


def with_diffs(store: Store, commits: Iterator[Commit], batch: int) -> Iterator[tuple[Commit, bytes]]:
    while some := list(islice(commits, batch)):
        asked = "".join(f"{commit.sha} {commit.parents[0]}\n" for commit in some).encode()
        try:
            output = store.git("-c", "core.bigFileThreshold=2m", "diff-tree", "--stdin", *DIFF_OPTIONS, stdin=asked)
        except GitError as error:
            fix = "Mine a full clone, made without --filter."
            raise PitbirdError("the repository", f"it lacks some of its files ({error})", fix) from None
        yield from zip(some, re.split(rb"(?m)^[0-9a-f]{40,64}\n", output)[1:], strict=True)
