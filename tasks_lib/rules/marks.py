"""Cases with no check: a person's marks of paired replies, judged by the compare rule."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from heapq import nsmallest
from typing import NamedTuple

from msgspec.structs import replace

from pitbird.tasks_lib.model import UNGRADED, Case, Plan, PromptCase, Result, Verdict, digest, worst
from pitbird.tasks_lib.model.evidence import CompareEvidence, ReviewEvidence
from pitbird.tasks_lib.model.settings import CompareSettings
from pitbird.tasks_lib.rules import compare_text as text
from pitbird.tasks_lib.rules.compare import compare
from pitbird.tasks_lib.rules.comparison import CompareContext
from pitbird.tasks_lib.rules.looks import Design
from pitbird.tasks_lib.rules.pairing import EPSILON, Row, Side, Slot, Trials
from pitbird.tasks_lib.system.figures import counted, some

BETTER, WORSE, SAME = PAIR_MARKS = ("better", "worse", "same")
CONFIDENCE_ONCE_EXTENDED = 0.999  # each further sample is a further chance of a wrong promotion
NEEDS_NO_CHECK = (
    "baseline",
    "no_replies",
    "cost_per_1000",
    "baseline_cost_per_1000",
    "p50_seconds",
    "baseline_p50_seconds",
)


class Answer(NamedTuple):
    row: Row
    text: str | None  # all that it replied, if it did


class Pair(NamedTuple):
    """The first try of a candidate and of its baseline at one case."""

    case: Case
    ours: Answer
    theirs: Answer

    @property
    def rows(self) -> tuple[Row, Row]:
        return self.ours.row, self.theirs.row

    @property
    def texts(self) -> tuple[str | None, str | None]:
        return self.ours.text, self.theirs.text

    @property
    def shared_prompt(self) -> str:
        """Less a system message that only some arms were sent, which would tell their replies apart."""
        messages, variants = self.case.messages, self.case.variants if isinstance(self.case, PromptCase) else None
        is_shared = messages[0].get("role") == "user" or all(own[0] == messages[0] for own in (variants or {}).values())
        return replace(self.case, messages=messages if is_shared else messages[1:]).prompt

    @property
    def needs_a_mark(self) -> bool:
        return None not in self.texts and self.texts[0] != self.texts[1]


def review_sample(cases: Iterable[Case], settings: CompareSettings) -> list[Case]:
    """The cases to mark, in a random order that more cases leave as it is."""
    unchecked = (case for case in cases if not case.checked)
    return nsmallest(settings.review_pairs, unchecked, key=lambda case: digest(case.id))


def is_review_due(cases: Collection[Case], settings: CompareSettings) -> bool:
    return sum(not case.checked for case in cases) > settings.max_unchecked * len(cases) + EPSILON


def with_marks(
    verdict: Verdict, cases: Collection[Case], pairs: Sequence[Pair], marks: Mapping[str, str], plan: Plan
) -> Verdict:
    """Join the verdict on the checked cases with that on the others. With no baseline there are no pairs."""
    unchecked, evidence = sum(not case.checked for case in cases), verdict.evidence
    if not unchecked or not isinstance(evidence, CompareEvidence):
        return verdict
    evidence, is_due = replace(evidence, unchecked=unchecked), is_review_due(cases, plan.compare)
    share = f"{unchecked:,} of {counted(len(cases), 'case')} {'has' if unchecked == 1 else 'have'} no check"
    if not pairs:
        reasons = [f"{share}, and there is no baseline to review them against."] * bool(evidence.cases)
        return _joined(replace(verdict, evidence=evidence), "hold" if is_due else "promote", reasons)
    marked, review, price = _by_marks(verdict.arm, plan.baseline or "", pairs, marks, plan.compare)
    evidence, reasons = replace(evidence, review=review), [f"{share}. {marked.reasons[0]}", *marked.reasons[1:]]
    if not evidence.cases:
        evidence = replace(evidence, **{name: getattr(marked.evidence, name) for name in NEEDS_NO_CHECK})
        return replace(marked, reasons=(*reasons, *price), evidence=evidence)
    counts = is_due or marked.result == "reject" or (not review.unmarked and review.worse > review.better)
    return _joined(replace(verdict, evidence=evidence), marked.result if counts else "promote", reasons)


def _joined(checked: Verdict, result: Result, reasons: Sequence[str]) -> Verdict:
    """The worse of the two results, with its reasons first."""
    if worst([checked.result, result]) == checked.result:
        return replace(checked, reasons=(*checked.reasons, *reasons))
    return replace(checked, result=result, reasons=(*reasons, *checked.reasons))


def _by_marks(
    arm: str, baseline: str, pairs: Sequence[Pair], marks: Mapping[str, str], settings: CompareSettings
) -> tuple[Verdict, ReviewEvidence, list[str]]:
    """A mark is a win, a loss or a tie. Until the last is given, the rule takes an early look, which is stricter."""
    ours: dict[Slot, Row] = {}
    theirs: dict[Slot, Row] = {}
    given: list[str | None] = []
    for pair in pairs:
        mark = marks.get(pair.case.id) if pair.needs_a_mark else SAME
        given += [mark] * (None not in pair.texts)
        for side, row, losing in zip((ours, theirs), pair.rows, (WORSE, BETTER), strict=True) if mark else ():
            outcome = "soft_fail" if mark == losing else "pass"
            side[pair.case.id, 1] = row if row.outcome in UNGRADED else row._replace(outcome=outcome)
    arms, design = (Trials(arm, ours), Trials(baseline, theirs)), Design([pair.case for pair in pairs], checked=False)
    # Marks say nothing of how often the baseline fails, so the tolerance does not shrink.
    verdict = compare(*arms, CompareContext(design, replace(settings, min_margin_points=settings.margin_points)))
    found = verdict.evidence
    assert isinstance(found, CompareEvidence)
    better, worse, same, unmarked = map(given.count, (*PAIR_MARKS, None))
    review = ReviewEvidence(verdict.result, better, worse, same, unmarked, found.low, found.high)
    every = [Side(Trials("", {(p.case.id, 1): p.rows[side] for p in pairs}), design.all) for side in (0, 1)]
    reasons = _in_words(review, found, len(pairs) - len(given), settings)
    return replace(verdict, reasons=tuple(reasons)), review, list(text.cost_and_latency(*every))


def judge_marks(marks: Sequence[str | None], settings: CompareSettings) -> ReviewEvidence | None:
    """Judge a sample of traffic by its marks alone, in which None is still to be given. A few cannot promote."""
    if len(marks) > settings.review_pairs:
        settings = replace(settings, confidence=CONFIDENCE_ONCE_EXTENDED)
    answers = (Answer(Row("unchecked"), "ours"), Answer(Row("unchecked"), "theirs"))
    pairs = [Pair(Case(str(at), ()), *answers) for at in range(len(marks))]
    if not pairs:
        return None
    review = _by_marks("ours", "theirs", pairs, {str(at): mark for at, mark in enumerate(marks) if mark}, settings)[1]
    return replace(review, result="hold") if len(marks) < settings.min_cases else review


def _in_words(review: ReviewEvidence, found: CompareEvidence, missing: int, settings: CompareSettings) -> list[str]:
    tally = f"In review it is better on {review.better:,}, worse on {review.worse:,} and the same on {review.same:,}"
    reasons = []
    if review.unmarked and review.result == "hold":
        reasons.append(f"Mark {counted(review.unmarked, 'pair')} of replies with `pitbird review`, or add checks.")
    elif review.better + review.worse + review.same:
        span = text.span(found.low or 0, found.high or 0, 1 - (found.confidence or 0))
        reasons.append(f"{tally}." if found.smoke_test else f"{tally}: {span}.")
    if missing:
        reasons.append(
            f"A reply is missing in {counted(missing, 'case')} of the review, which counts against promotion."
        )
    if review.result == "hold" and not review.unmarked:
        if found.worse_tags:
            reasons.append(f"It is surely worse on the tag {some(found.worse_tags)}.")
        elif found.smoke_test and not missing:
            reasons.append(f"Under {settings.min_cases} marks, only a candidate that is never worse is promoted.")
        elif not missing:
            reasons.append("That does not decide it. Add cases or checks, or raise `review_pairs` and regrade.")
    return reasons
