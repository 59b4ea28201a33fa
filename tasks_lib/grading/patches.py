"""Finding the fenced blocks of a reply, and the unified diffs in it."""

import re
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import NamedTuple

HUNK = re.compile(r"@@+ *(?:-(\d{1,9})(?:,(\d{1,9}))? +\+(\d{1,9})(?:,(\d{1,9}))?)?")
FENCE = re.compile(r"( *)(`{3,}|~{3,}) ?((?:[\w+./-]+(?:[ :](?:\w+=)?[\w./\"-]+)?)?)\s*$")
GIT_HEADER = re.compile(r"(index|(old|new|deleted file|new file) mode|(dis)?similarity index|(rename|copy) (from|to)) ")
NO_FILE = "/dev/null"


@dataclass
class Hunk:
    header: str
    lines: list[str] = field(default_factory=list)
    old: int = 0
    new: int = 0

    def __post_init__(self) -> None:
        numbers = match.groups() if (match := HUNK.match(self.header)) else (None,) * 4
        self.start = int(numbers[0]) if numbers[0] else None
        self.claimed = (int(numbers[1] or 1), int(numbers[3] or 1)) if numbers[0] else None

    def add(self, line: str) -> None:
        self.lines.append(line)
        self.old += line[:1] not in ("+", "\\")
        self.new += line[:1] not in ("-", "\\")

    @property
    def full(self) -> bool:
        return self.claimed == (self.old, self.new)

    def side(self, marker: str) -> list[str]:
        return [line[1:] for line in self.lines if line.startswith(marker)]


@dataclass
class FilePatch:
    headers: list[str] = field(default_factory=list)
    hunks: list[Hunk] = field(default_factory=list)

    def name(self, marker: str) -> str | None:
        line = next((line for line in self.headers if line.startswith(marker)), None)
        return line[len(marker) :].partition("\t")[0].strip() if line else None

    @property
    def paths(self) -> list[str]:
        markers = ("--- ", "+++ ", "rename from ", "rename to ", "copy from ", "copy to ")
        names = [name for marker in markers if (name := self.name(marker))] or (self.name("diff --git ") or "").split()
        return [bare(name) for name in names if name != NO_FILE]


def bare(name: str) -> str:
    return re.sub(r"^[ab]/", "", name.strip('"'))


def leaves_workspace(path: str) -> bool:
    parts = PurePosixPath(path.replace("\\", "/")).parts
    return path.startswith(("/", "~/")) or ".." in parts or ".git" in (part.lower() for part in parts)


def extract(reply: str) -> list[FilePatch]:
    """Every file's patch in the reply, bare or fenced, whatever prose stands round it."""
    return [patch for block in blocks(reply) for patch in parse(block)]


class Block(NamedTuple):
    """The lines in a fence, or between two."""

    at: int  # its first line in the reply
    lines: list[str]
    fenced: bool = False
    info: str = ""  # what follows the opening fence


def blocks(reply: str) -> list[Block]:
    """A fence that is a diff's own context line starts with a space, so it is never at the block's indent."""
    found = [Block(0, [])]
    opening, in_hunk = None, False
    for at, line in enumerate(reply.removesuffix("\n").split("\n"), 1):
        fence = FENCE.match(line)
        if fence and opening and len(fence[1]) <= len(opening[1]) and len(fence[2]) >= len(opening[2]):
            found.append(Block(at, []))
            opening, in_hunk = None, False
        elif fence and not opening and not (in_hunk and fence[1]):
            found.append(Block(at, [], True, fence[3]))
            opening = fence
        else:
            found[-1].lines.append(line.removeprefix(opening[1]) if opening else line)
            in_hunk = line.startswith("@@") or (in_hunk and line[:1] in " +-\\")
    return found


def parse(block: Block) -> list[FilePatch]:
    lines, fenced = block.lines, block.fenced
    patches: list[FilePatch] = []
    hunk: Hunk | None = None
    blanks = 0  # an empty line is a context line that lost its space, unless the hunk ends there
    for at, line in enumerate(lines):
        following = [*lines[at + 1 : at + 3], "", ""]
        names_file = line.startswith("--- ") and following[0].startswith("+++ ") and following[1].startswith("@@")
        if hunk and not line.strip("\r"):
            blanks += 1
            continue
        if hunk:
            ended = hunk.full and not fenced and (blanks or line == "-- ")
            goes_on = line[0] in " +-\\" and not names_file and not ended
            _fill(hunk, blanks, goes_on)
            blanks = 0
            if goes_on:
                hunk.add(line)
                continue
            hunk = None
        in_header = bool(patches) and not patches[-1].hunks
        if line.startswith("diff --git ") or (names_file and not (in_header and not patches[-1].name("--- "))):
            patches.append(FilePatch([line]))
        elif in_header and (names_file or line.startswith("+++ ") or GIT_HEADER.match(line)):
            patches[-1].headers.append(line)
        elif line.startswith("@@") and patches:
            hunk = Hunk(line)
            patches[-1].hunks.append(hunk)
    if hunk:
        _fill(hunk, blanks, False)
    return [patch for patch in patches if patch.hunks or len(patch.headers) > 1]


def _fill(hunk: Hunk, blanks: int, goes_on: bool) -> None:
    lacking = hunk.claimed[0] - hunk.old if hunk.claimed else 0
    exact = hunk.claimed and hunk.claimed[1] - hunk.new == lacking
    # A reply that was trimmed has lost the blank context lines that ended it.
    for _ in range(blanks if goes_on else lacking if exact and 0 < lacking <= blanks else 0):
        hunk.add("")


def as_written(patches: list[FilePatch]) -> bytes | None:
    """None if a hunk's header miscounts its lines: git would apply a part of it and report success."""
    if not all(hunk.full for patch in patches for hunk in patch.hunks):
        return None
    lines = [
        line for patch in patches for line in (*patch.headers, *(x for h in patch.hunks for x in (h.header, *h.lines)))
    ]
    return "\n".join([*lines, ""]).encode()
