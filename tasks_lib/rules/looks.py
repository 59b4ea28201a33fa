"""The order of a comparison's trials, and the looks that it takes at them before the last is tried."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import chain, count, islice, pairwise, takewhile
from math import ceil
from typing import NamedTuple

from pitbird.tasks_lib.model import Case, Reason
from pitbird.tasks_lib.model.case import REBUILD
from pitbird.tasks_lib.rules.pairing import UNNEEDED, Row, Side, Slot, Trials

FIRST_LOOK, GROWTH = 50, 1.5
FEWEST_IN_A_TAG = 5  # a sign test on fewer cases cannot reach 5%
TRIED_IN_A_TAG = 20  # before an early promotion
LEFT_OUT = (Reason.BROKEN_CASE, Reason.NOT_IN_RUN)  # no evidence either way
PASSED_OVER = (Reason.OVER_BUDGET, Reason.NOT_IN_RUN)  # skipped on its own, while the arm went on


def in_parts(case_ids: Sequence[str], extended_at: Sequence[int]) -> list[Sequence[str]]:
    """A run's first cases, and those of each extension. Each part is shuffled on its own."""
    return [case_ids[start:end] for start, end in pairwise([0, *extended_at, len(case_ids)])]


class Design:
    """The trials that each arm is to try: those of the checked cases or, for a review, those of the others."""

    def __init__(
        self, cases: Iterable[Case], repeats: int = 1, extended_at: Sequence[int] = (), checked: bool = True
    ) -> None:
        outlines = [(case.id, case.tags, case.critical, case.checked) for case in cases]
        self.repeats = repeats
        self._tags_of = {case_id: tags for case_id, tags, _, has_a_check in outlines if has_a_check == checked}
        self.parts = [self._slots(part) for part in in_parts([outline[0] for outline in outlines], extended_at)]
        self.shuffled, self.gained = self.parts[0], list(chain(*self.parts[1:]))
        self.critical = self._slots(case_id for case_id, _, critical, _ in outlines if critical)

    def _slots(self, case_ids: Iterable[str]) -> list[Slot]:
        ours = [case_id for case_id in case_ids if case_id in self._tags_of]
        return [(case_id, repeat) for repeat in range(1, self.repeats + 1) for case_id in ours]

    @cached_property
    def all(self) -> list[Slot]:
        return self.shuffled + self.gained

    @cached_property
    def rebuilt(self) -> set[str]:
        return {case_id for case_id, tags in self._tags_of.items() if REBUILD in tags}

    @cached_property
    def tags(self) -> dict[str, list[str]]:
        """The cases of each tag that has enough of them to test."""
        found = defaultdict(list)
        for case_id, tags in self._tags_of.items():
            for tag in dict.fromkeys(tags):
                found[tag].append(case_id)
            if self.rebuilt and case_id not in self.rebuilt:  # so that many easy functions hide no loss on real work
                found[f"not {REBUILD}"].append(case_id)
        return {tag: cases for tag, cases in found.items() if len(cases) >= FEWEST_IN_A_TAG}

    @cached_property
    def required(self) -> list[Slot]:
        """What an early promotion must have tried, so that a rare kind of work is not promoted unseen."""
        of_each_tag = [(case_id, 1) for cases in self.tags.values() for case_id in islice(cases, TRIED_IN_A_TAG)]
        return list(dict.fromkeys([*self.critical, *self.gained, *of_each_tag]))

    @property
    def look_sizes(self) -> list[int]:
        """How many of the shuffled trials each early look sees."""
        sizes = (ceil(FIRST_LOOK * GROWTH**look) for look in count())
        return list(takewhile(lambda size: size < len(self.shuffled), sizes))


class Look(NamedTuple):
    """The trials that a verdict rests on."""

    arms: list[Trials]  # the candidate, and then any baseline
    sides: list[Side]  # their counts over `tried`
    sample: list[Slot]  # a fair sample of the suite, for the difference
    tried: list[Slot]  # those, and any that went ahead of their turn
    left_out: dict[Slot, str]  # with the reason
    untried: list[Slot]  # empty at the last look, where a trial with no reply is missing instead


def is_tried(row: Row) -> bool:
    return row.outcome != "skipped" or row.reason in PASSED_OVER


def tried_by_all(slots: Iterable[Slot], arms: Iterable[Trials]) -> set[Slot]:
    found = set(slots)
    for arm in arms:
        found &= {slot for slot, row in arm.rows.items() if is_tried(row)}
    return found


def begun(slots: Iterable[Slot], tried: set[Slot]) -> list[Slot]:
    """Those up to the first that was not tried."""
    return list(takewhile(tried.__contains__, slots))


def _fair_sample(design: Design, tried: set[Slot]) -> list[Slot]:
    """The same share of the first cases and of each extension, since they may be different kinds of work."""
    parts = list(filter(None, design.parts))
    share = min(len(begun(part, tried)) / len(part) for part in parts)
    return [slot for part in parts for slot in part[: round(share * len(part))]]


def look_at(design: Design, ours: Trials, theirs: Trials | None) -> Look:
    """An early look if the candidate was stopped or the budget ran out, and else the last.

    An arm that went down is no reason for an early look: its trials are missing, which counts against promotion.
    """
    arms = [ours, theirs] if theirs else [ours]
    tried = tried_by_all(design.all, arms)
    untried = [slot for slot in design.all if slot not in tried]
    stopped = any(ours.rows.get(slot, UNNEEDED).reason == Reason.STOPPED_EARLY for slot in untried)
    skips = (row for arm in arms for slot in untried if not is_tried(row := arm.rows.get(slot, UNNEEDED)))
    early = bool(theirs and untried) and (stopped or all(row.reason == Reason.BUDGET for row in skips))
    seen = [slot for slot in design.all if slot in tried] if early else design.all
    reasons = {slot: row.reason for arm in arms for slot, row in arm.rows.items() if row.reason in LEFT_OUT}
    left_out = {slot: reasons[slot] for slot in seen if slot in reasons}
    counted = [slot for slot in seen if slot not in left_out]
    sample = [slot for slot in _fair_sample(design, tried) if slot not in left_out] if early else counted
    return Look(arms, [Side(arm, counted) for arm in arms], sample, counted, left_out, untried if early else [])
