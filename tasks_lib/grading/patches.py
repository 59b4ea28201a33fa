"""Finding a unified diff in a reply, and repairing the faults that models commonly leave in one."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import PurePosixPath

HUNK = re.compile(r"@@+ *(?:-(\d{1,9})(?:,(\d{1,9}))? +\+(\d{1,9})(?:,(\d{1,9}))?)?")
FENCE = re.compile(r"( *)(`{3,}|~{3,})[\w+-]*\s*$")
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
    return [patch for lines, fenced in _blocks(reply) for patch in _parse(lines, fenced)]


def _blocks(reply: str) -> list[tuple[list[str], bool]]:
    """A fence that is a diff's own context line starts with a space, so it is never at the block's indent."""
    blocks: list[tuple[list[str], bool]] = [([], False)]
    opening, in_hunk = None, False
    for line in reply.removesuffix("\n").split("\n"):
        fence = FENCE.match(line)
        if fence and opening and len(fence[1]) <= len(opening[1]) and len(fence[2]) >= len(opening[2]):
            blocks.append(([], False))
            opening, in_hunk = None, False
        elif fence and not opening and not (in_hunk and fence[1]):
            blocks.append(([], True))
            opening = fence
        else:
            blocks[-1][0].append(line.removeprefix(opening[1]) if opening else line)
            in_hunk = line.startswith("@@") or (in_hunk and line[:1] in " +-\\")
    return blocks


def _parse(lines: list[str], fenced: bool) -> list[FilePatch]:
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


def repaired(patches: list[FilePatch], original: Callable[[str], str | None]) -> bytes:
    """Correct the counts, positions, path prefixes and line endings. What a line says is never changed."""
    lines: list[str] = []
    for patch in patches:
        old, new = patch.name("--- "), patch.name("+++ ")
        if not (old and new):
            lines += [header.rstrip("\r") for header in patch.headers]
            continue
        content = None if old == NO_FILE else original(bare(old))
        source, target = (bare(new if old == NO_FILE else old), bare(old if new == NO_FILE else new))
        lines.append(f"diff --git a/{source} b/{target}")
        if content is None:
            lines += ["new file mode 100644", f"--- {NO_FILE}"]
        else:
            renamed = [f"rename from {source}", f"rename to {target}"] if source != target else []
            lines += [*(["deleted file mode 100644"] if new == NO_FILE else renamed), f"--- a/{source}"]
        lines.append(f"+++ {NO_FILE if new == NO_FILE else f'b/{target}'}")
        lines += _placed(patch.hunks, content or "")
    return "\n".join([*lines, ""]).encode()


def _placed(hunks: list[Hunk], content: str) -> list[str]:
    ending = "\r" if "\r\n" in content else ""
    have = [line.rstrip() for line in content.split("\n")]
    lines, shift, after = [], 0, 0
    for hunk in hunks:
        body = [line if line.startswith("\\") else (line.rstrip("\r") or " ") + ending for line in hunk.lines]
        wanted = [line[1:].rstrip() for line in body if line[0] in " -"]
        near = (hunk.start or after + 1) - 1
        spots = [i for i, line in enumerate(have) if [line] == wanted[:1] and have[i : i + len(wanted)] == wanted]
        start = min(spots, key=lambda i: (i < after, abs(i - near)), default=near) + 1 if wanted else hunk.start or 0
        lines += [f"@@ -{start},{hunk.old} +{max(start + shift + (not wanted), 1)},{hunk.new} @@", *body]
        shift, after = shift + hunk.new - hunk.old, start + hunk.old - 1
    return lines
