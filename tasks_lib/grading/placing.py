"""Finding the one place in a file where a model's replacement fits, despite the slips that models make."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from itertools import groupby, pairwise
from operator import itemgetter
from os.path import commonprefix
from typing import NamedTuple

from pitbird.tasks_lib.grading.forms.file_edit import Replacement
from pitbird.tasks_lib.system.text import brief

COMMENT = re.compile(r"(^|\s)(#|//|/\*|-- |<!--).*|^\s*(\* .*|\*/?|\.\.\.|…)\s*$")
NEAR, FAR = 3, 20  # lines from the stated one, for the place that is meant and for all others
MOST_SLIPS = 50  # blank lines and comments that only one side has
EXACT, SPACING, COMMENTS = range(3)  # what may differ, from the least to the most

Lines = Sequence[tuple[str, str]]


class NoPlaceError(Exception):
    pass


class Splice(NamedTuple):
    """The lines from `start` up to `end` become `lines`."""

    start: int
    end: int
    lines: tuple[str, ...]


class Fit(NamedTuple):
    start: int
    end: int
    splices: list[Splice]
    slips: int = 0
    indents: Collection[tuple[str, str]] = ()  # of its old lines, as they are written and as the file has them


def _essence(line: str, leniency: int) -> str:
    if leniency == EXACT:
        return line.rstrip()
    return "".join((COMMENT.sub("", line) if leniency == COMMENTS else line).split())


def _indent(line: str) -> str:
    return line[: len(line) - len(line.lstrip())]


class Text:
    """A file's lines, to place replacements in."""

    def __init__(self, lines: Sequence[str]) -> None:
        self.lines = lines
        self._essences: dict[int, tuple[list[str], dict[str, list[int]]]] = {}

    def _at(self, leniency: int) -> tuple[list[str], dict[str, list[int]]]:
        if leniency not in self._essences:
            essences, places = [_essence(line, leniency) for line in self.lines], defaultdict(list)
            for at, essence in enumerate(essences):
                places[essence].append(at)
            self._essences[leniency] = essences, places
        return self._essences[leniency]

    def splices(self, replacements: Sequence[Replacement]) -> list[Splice]:
        found: dict[Splice, None] = {}
        after = 0
        for replacement in replacements:
            if any(marker != " " for marker, _ in replacement.lines):
                fit = self._place(replacement, after)
                found.update(dict.fromkeys(_finished(fit)))
                after = fit.start + 1
        ordered = sorted(found, key=lambda splice: splice[:2])
        if any(one.end > later.start for one, later in pairwise(ordered)):
            raise NoPlaceError("two of its hunks change the same lines")
        return ordered

    def _place(self, replacement: Replacement, after: int) -> Fit:
        if all(marker == "+" for marker, _ in replacement.lines):
            at = self._insertion_point(replacement)
            return Fit(at, at, [Splice(at, at, tuple(text for _, text in replacement.lines))])
        for lines, leniency in _readings(list(_added_as_one(replacement.lines))):
            if fits := list(self._fits(lines, leniency)):
                return self._the_one(fits, replacement, after)
        old = [text for marker, text in replacement.lines if marker == "-" and text.strip()]
        absent = [text for text in old if _essence(text, SPACING) not in self._at(SPACING)[1]]
        raise NoPlaceError(f"it has no line {brief(absent[0], 100)!r}" if absent else "a hunk's lines are not in it")

    def _insertion_point(self, replacement: Replacement) -> int:
        if replacement.line is not None:
            return min(replacement.line, len(self.lines))
        if replacement.at_the_end or not self.lines:
            return len(self.lines)
        if (heading := self._heading(replacement.under)) is None:
            raise NoPlaceError("a hunk does not say where its lines go")
        return heading + 1

    def _heading(self, under: Sequence[str]) -> int | None:
        """The line of the innermost heading. The outermost must be the only one of its kind."""
        essences, at = self._at(SPACING)[0], -1
        for wanted in (_essence(heading, SPACING) for heading in under):
            found = [n for n in range(at + 1, len(essences)) if essences[n].startswith(wanted)]
            if not found or (at < 0 and found[1:]):
                return None
            at = found[0]
        return at if under else None

    def _the_one(self, fits: list[Fit], replacement: Replacement, after: int) -> Fit:
        """Choose by what else the model said: a line, a heading, the file's end, or the order of its hunks."""
        off = {fit.start: abs(fit.start + 1 - replacement.line) for fit in fits} if replacement.line else {}
        near = [fit for fit in fits if off.get(fit.start, FAR) < FAR]
        heading = self._heading(replacement.under) if fits[1:] else None
        for chosen in (
            fits,
            [fit for fit in near if not off[fit.start]],
            near if all(off[fit.start] <= NEAR for fit in near) else [],
            [fit for fit in fits if replacement.at_the_end and not any(map(str.strip, self.lines[fit.end :]))],
            [fit for fit in fits if heading is not None and fit.splices[0].start >= heading][:1],
            [fit for fit in fits if fit.start >= after],
        ):
            if len(chosen) == 1:
                return chosen[0]
        raise NoPlaceError(f"a hunk fits in {len(fits)} places, and does not say which")

    def _fits(self, lines: Lines, leniency: int) -> Iterator[Fit]:
        old = [_essence(text, leniency) for marker, text in lines if marker != "+"]
        lead = next((at for at, essence in enumerate(old) if essence), 0)
        if old[lead] or leniency == EXACT:
            for anchor in self._at(leniency)[1].get(old[lead], ()):
                starts = range(max(anchor - min(lead, FAR), 0), anchor + 1)
                found = (self._align(lines, start, leniency, anchor) for start in starts)
                if fit := min(filter(None, found), key=lambda fit: fit.slips, default=None):
                    yield fit

    def _align(self, lines: Lines, start: int, leniency: int, anchor: int) -> Fit | None:
        """Walk both from `start`. Kept lines stay as the file has them, and a removed line must say the same."""
        have, at, slips = self.lines, start, 0
        essences, splices, indents = self._at(leniency)[0], list[Splice](), set[tuple[str, str]]()
        if any(essences[start:anchor]):
            return None
        for marker, text in lines:
            if marker == "+":
                splices.append(Splice(at, at, (text,)))
                continue
            strictness = min(leniency, SPACING) if marker == "-" else leniency
            wanted, theirs = _essence(text, strictness), self._at(strictness)[0]
            while leniency and wanted and at < len(have) and not essences[at] and theirs[at] != wanted:
                at, slips = at + 1, slips + 1
            if at < len(have) and theirs[at] == wanted and bool(text.strip()) == bool(have[at].strip()):
                splices += [Splice(at, at + 1, ())] * (marker == "-")
                indents |= {(_indent(text), _indent(have[at]))} if wanted else set()
                at += 1
            elif wanted or not leniency or slips > MOST_SLIPS:
                return None
            else:
                slips += 1
        return Fit(start, at, splices, slips, indents) if splices else None


def _added_as_one(lines: Lines) -> Iterator[tuple[str, str]]:
    """Join each run of new lines, so that trying a place costs no more for a long one."""
    for marker, run in groupby(lines, itemgetter(0)):
        texts = [text for _, text in run]
        yield from ((marker, text) for text in (["\n".join(texts)] if marker == "+" else texts))


def _readings(lines: Lines) -> Iterator[tuple[Lines, int]]:
    """Ever more lenient ways to read a hunk. The last give up its outer context, if it removes something."""
    yield from ((lines, leniency) for leniency in (EXACT, SPACING, COMMENTS))
    changed = [at for at, (marker, _) in enumerate(lines) if marker != " "]
    if any(marker == "-" and re.search(r"\w", text) for marker, text in lines):
        for context in (2, 1, 0):
            yield lines[max(changed[0] - context, 0) : changed[-1] + 1 + context], SPACING


def _finished(fit: Fit) -> list[Splice]:
    """Join the splices that touch. If all the old lines are indented amiss by the same, shift the new ones to match."""
    shifts = set()
    for written, real in fit.indents:
        shared = len(commonprefix([written[::-1], real[::-1]]))  # noqa: RUF071 - these are no paths
        shifts.add((written[: len(written) - shared], real[: len(real) - shared]))
    lost_its_marker = shifts == {("", " ")}  # context that is written with no space of its own before it
    written, real = shifts.pop() if len(shifts) == 1 and not lost_its_marker else ("", "")
    joined: list[Splice] = []
    for start, end, texts in fit.splices:
        lines = (line for text in texts for line in text.split("\n"))
        new = tuple(real + line.removeprefix(written) if line.strip() else line for line in lines)
        if joined and joined[-1].end == start:
            joined[-1] = Splice(joined[-1].start, end, joined[-1].lines + new)
        else:
            joined.append(Splice(start, end, new))
    return joined
