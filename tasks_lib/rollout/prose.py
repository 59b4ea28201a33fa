"""A sample of a rollout's live prose, from the bodies that it keeps, and a person's marks of it."""

from collections.abc import Iterator
from heapq import nsmallest
from math import ceil
from pathlib import Path

import msgspec

from pitbird.tasks_lib.arms.wire.chat import request_case
from pitbird.tasks_lib.model import PitbirdError, digest
from pitbird.tasks_lib.model.settings import CompareSettings
from pitbird.tasks_lib.rollout.records import PROSE, KeptProse
from pitbird.tasks_lib.rollout.stages import Rollout
from pitbird.tasks_lib.rules.marks import SAME, Answer, Pair, judge_marks
from pitbird.tasks_lib.rules.pairing import Row
from pitbird.tasks_lib.system.files import write_atomically
from pitbird.tasks_lib.system.lenient_json import as_object

Marks = dict[str, str | None]  # by request, in the sample's order


def _path(rollout: Rollout) -> Path:
    return rollout.folder / f"review-{digest(rollout.pair, rollout.began())}.json"


def read_marks(rollout: Rollout) -> Marks:
    try:
        marks: Marks = msgspec.json.decode(_path(rollout).read_bytes(), type=Marks)
    except FileNotFoundError:
        return {}
    except ValueError as error:
        raise PitbirdError(
            _path(rollout), f"it is damaged ({error})", "Restore it, or delete it and review again."
        ) from None
    return marks


def save_marks(rollout: Rollout, marks: Marks) -> None:
    write_atomically(_path(rollout), msgspec.json.encode(marks))


def _kept_pairs(rollout: Rollout) -> Iterator[Pair]:
    began, seen = rollout.began(), set()
    for path in sorted((rollout.folder / "bodies").glob("*.jsonl")):
        with path.open("rb") as lines:
            for body in (as_object(line) for line in lines if PROSE.encode() in line):
                if not (kept := msgspec.convert(body.get(PROSE), KeptProse | None)) or kept.pair != rollout.pair:
                    continue
                if kept.at >= began and (case := request_case(body)).id not in seen:
                    seen.add(case.id)
                    yield Pair(case, *(Answer(Row("unchecked"), text) for text in (kept.candidate, kept.primary)))


def draw_sample(rollout: Rollout) -> tuple[Marks, dict[str, Pair]]:
    """The sample, topped up or, if it is marked and undecided, extended; and those of its pairs that are still kept.

    One whose unmarked pairs have expired is drawn again, as what is left of it would lean towards identical replies.
    """
    marks, step = read_marks(rollout), CompareSettings().review_pairs
    review = judge_marks(list(marks.values()), CompareSettings())
    is_undecided = bool(review and review.result == "hold" and not review.unmarked)
    size = step * max(ceil((len(marks) + is_undecided) / step), 1)
    drawn = nsmallest(size, _kept_pairs(rollout), lambda pair: (pair.case.id not in marks, pair.case.id))
    pairs = {pair.case.id: pair for pair in drawn}
    if any(mark is None and case_id not in pairs for case_id, mark in marks.items()):
        marks = {case_id: mark for case_id, mark in marks.items() if case_id in pairs}
    for case_id, pair in pairs.items():
        if len(marks) < size and case_id not in marks:
            marks[case_id] = None if pair.needs_a_mark else SAME
    return marks, pairs
