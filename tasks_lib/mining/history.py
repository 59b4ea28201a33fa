"""Walking a repository's history, newest first, for commits that could be cases."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date
from itertools import islice
from pathlib import Path

import git

from pitbird.tasks_lib.config.schema import MineSettings
from pitbird.tasks_lib.model import PitbirdError
from pitbird.tasks_lib.system.workspace import FILE_MODES, GitError, Store

DIFF_OPTIONS = ("-r", "-p", "--no-renames", "--always")
TRAILER = re.compile(
    r"^[ \t>*-]*(?:[\w-]+[- ](?:by|to):.*|(?:cc|author|from):.*|[\w-]+:.*\S@[\w-]+\.\w.*)$\n?", re.I | re.M
)


@dataclass(frozen=True)
class Change:
    path: str
    old_blob: str | None
    deleted: bool
    ordinary: bool


@dataclass(frozen=True)
class Commit:
    sha: str
    parents: tuple[str, ...]
    message: str
    changes: tuple[Change, ...]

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


def walk(repo: git.Repo, settings: MineSettings) -> Iterator[Commit]:
    """One `git log` that compares trees and reads no file, streamed so that it can stop early."""
    since = [f"--since={_since(settings.since)}"] if settings.since else []
    options = "--raw -z --no-abbrev --no-renames --no-color --no-show-signature --no-relative --encoding=UTF-8"
    log = repo.git.log("--format=%x00%x00%x00%x00%H %P%x00%B", *options.split(), *since, "HEAD", "--", as_process=True)
    rest = b""
    while chunk := log.stdout.read1(1 << 18):
        *records, rest = re.split(rb"\0{4}(?=[0-9a-f]{40})", rest + chunk)
        yield from map(_commit, filter(None, records))
    log.wait()
    if rest:
        yield _commit(rest)


def _commit(record: bytes) -> Commit:
    heading, message, *fields = record.split(b"\0")
    sha, *parents = heading.decode().split()
    fields = [field for field in fields if field]
    changes = []
    for header, path in zip(fields[::2], fields[1::2], strict=True):
        old_mode, new_mode, old_blob, _, status = header.decode().strip("\n:").split()
        ordinary = {old_mode, new_mode} <= {*FILE_MODES, "000000"}
        changes.append(Change(os.fsdecode(path), None if status == "A" else old_blob, status == "D", ordinary))
    return Commit(sha, tuple(parents), instruction(message.decode(errors="replace")), tuple(changes))


def instruction(message: str) -> str:
    """The message without the trailers that name people."""
    subject, _, body = message.replace("\r\n", "\n").strip().partition("\n")
    return f"{subject}\n{TRAILER.sub('', body)}".strip()


def with_diffs(store: Store, commits: Iterator[Commit], batch: int) -> Iterator[tuple[Commit, bytes]]:
    while some := list(islice(commits, batch)):
        asked = "".join(f"{commit.sha}\n" for commit in some).encode()
        try:
            output = store.git("-c", "core.bigFileThreshold=2m", "diff-tree", "--stdin", *DIFF_OPTIONS, stdin=asked)
        except GitError as error:
            fix = "Mine a full clone, made without --filter."
            raise PitbirdError("the repository", f"it lacks some of its files ({error})", fix) from None
        yield from zip(some, re.split(rb"(?m)^[0-9a-f]{40,64}\n", output)[1:], strict=True)
