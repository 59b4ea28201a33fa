"""What every form is read into."""

import re
from dataclasses import dataclass, field

from pitbird.tasks_lib.grading.patches import FilePatch

PATH = re.compile(r"[\w.@+\[\]/-]*(\.[A-Za-z]\w{0,11}|(Make|Docker|Rake|Gem|Just)file)")
LABEL = re.compile(r"(\w+ )?(file(name)?|path)\b[: ]", re.I)
DECORATION, LONGEST_LINE = " \t#*`\"':<>!=-", 300


@dataclass
class Replacement:
    """Lines that are kept (" "), removed ("-") and added ("+"), and what the model says of where they are."""

    lines: list[tuple[str, str]] = field(default_factory=list)
    line: int | None = None
    under: list[str] = field(default_factory=list)  # such as the first line of its class, and then of its method
    at_the_end: bool = False


@dataclass
class FileEdit:
    at: int  # its line in the reply
    path: str
    replacements: list[Replacement] = field(default_factory=list)
    whole: list[str] | None = None
    creates: bool = False
    deletes: bool = False
    moved_to: str | None = None
    mode: str | None = None
    final_newline: bool | None = None  # as it was, unless the edit says
    is_a_step: bool = False  # one of several that are meant to be applied in turn
    patch: FilePatch | None = None  # for git to apply as it is written


def path_alone(line: str) -> str | None:
    """The path that is all of this heading, but for markup, a label before it and a remark in brackets after it."""
    line = line[:LONGEST_LINE].partition(" (")[0].strip(DECORATION + "\r")
    line = line[label.end() :].strip(DECORATION) if (label := LABEL.match(line)) else line
    return line if PATH.fullmatch(line) else None


def path_in(line: str) -> str | None:
    """The file that a heading or a sentence names, if it names just one."""
    quoted = set(filter(PATH.fullmatch, line[:LONGEST_LINE].split("`")[1::2]))
    return path_alone(line) or (quoted.pop() if len(quoted) == 1 else None)
