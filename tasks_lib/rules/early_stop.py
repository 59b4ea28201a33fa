"""Stopping a comparison as soon as it is decided, in either direction."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from pitbird.tasks_lib.model import Reason, Result
from pitbird.tasks_lib.model.evidence import CompareEvidence
from pitbird.tasks_lib.rules.compare import compare
from pitbird.tasks_lib.rules.comparison import CompareContext, Comparison
from pitbird.tasks_lib.rules.looks import Design, begun, look_at, tried_by_all
from pitbird.tasks_lib.rules.pairing import Slot, Trials


def stages(
    context: CompareContext, so_far: Callable[[], tuple[Trials, Trials]], sizes: Iterable[int]
) -> Iterator[list[Slot]]:
    """Yield what each early look needs. The caller tries that on both arms, so that `so_far` has it, before it goes on.

    It ends when a look decides, or when only the last one is left.
    """
    design = context.design
    for size in sizes:
        yield [*design.critical, *design.gained, *design.shuffled[:size]]
        found = Comparison(look_at(design, *so_far()), context)
        if found.is_good_enough and found.unseen:
            yield found.unseen
        if early_result(*so_far(), context):
            return


def looks_left(design: Design, ours: Trials, theirs: Trials) -> list[int]:
    """The sizes of the looks that are yet to be taken. A candidate that was stopped is first looked at as it is."""
    size = len(begun(design.shuffled, tried_by_all(design.shuffled, (ours, theirs))))
    if any(row.reason == Reason.STOPPED_EARLY for row in ours.rows.values()):
        return [size, *(later for later in design.look_sizes if later > size)]
    return [later for later in design.look_sizes if later >= size]


def early_result(ours: Trials, theirs: Trials, context: CompareContext) -> Result | None:
    """The result, if the untried trials are not needed. A review can only come afterwards, so it has no say."""
    verdict = compare(ours, theirs, replace(context, marks=(), to_review=0))
    evidence = verdict.evidence
    is_decided = isinstance(evidence, CompareEvidence) and evidence.early and evidence.cases_needed is None
    return verdict.result if is_decided else None
