"""The figures of one look at a candidate beside its baseline."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from pitbird.tasks_lib.model import Reason
from pitbird.tasks_lib.model.settings import CompareSettings
from pitbird.tasks_lib.rules.looks import Design, Look, is_tried
from pitbird.tasks_lib.rules.pairing import EPSILON, UNNEEDED, Limits, Pairing, Side, Slot, cases_to_decide, worse_tags


@dataclass(frozen=True)
class CompareContext:
    """What the rule needs to know beyond the trials."""

    design: Design
    settings: CompareSettings = field(default_factory=CompareSettings)
    earlier_sizes: Sequence[int] = ()  # the cases at each verdict that the run gave before it was extended
    marks: Sequence[str] = ()
    to_review: int = 0  # how many marks are needed before a suite with no tests can promote
    format_alone: Collection[str] = ()  # the cases in which each of its failures would pass as a `target`


class Needed(NamedTuple):
    """What would decide a hold."""

    cases: int
    usd: float | None
    chance: float | None = None


class Comparison:
    def __init__(self, look: Look, context: CompareContext) -> None:
        self.look, self.design, self.settings = look, context.design, context.settings
        settings, self.early = context.settings, bool(look.untried)
        self.everything = Pairing(*look.sides)
        same = len(look.sample) == len(look.tried)
        self.sample = self.everything if same else Pairing(*(Side(arm, look.sample) for arm in look.arms))
        self.smoke = self.sample.cautious.count < settings.min_cases
        self.perfect = self.sample.ours.rate == 1
        points = max(100 * self.sample.baseline_failure_rate / 2, settings.min_margin_points)
        self.limits = Limits(min(points, settings.margin_points) / 100, settings.worst_case_points / 100)
        self._earlier_looks = sum(size >= settings.min_cases for size in context.earlier_sizes)
        # A candidate that has passed every trial had no second way to be promoted.
        at_the_end = self._error_rate_after(0 if self.perfect else self._earlier_looks)
        self.error_rate = min(at_the_end, 0.1 / settings.stop_evidence) if self.early else at_the_end

    def _error_rate_after(self, looks: int) -> float:
        """All the extensions of a run share a fifth of its first error rate: 5%, then 0.5%, 0.17% and so on."""
        first = min(1 - self.settings.confidence, 0.5)
        return first / 5 / (looks * (looks + 1)) if looks else first

    @property
    def is_worse(self) -> bool:
        seen, tolerance = self.sample.seen, self.limits.tolerance
        return seen.mean < -tolerance - EPSILON and seen.bounds(self.error_rate)[1] < -tolerance / 2

    @property
    def largest_loss(self) -> float:
        """The loss that the lower bound must rule out."""
        return min(self.limits) if self.early else self.limits.worst_case

    @property
    def is_good_enough(self) -> bool:
        if self.smoke:
            return self.perfect and not self.early
        cautious = self.sample.cautious
        close = cautious.mean >= -self.limits.tolerance / 2 - EPSILON
        return close and cautious.bounds(self.error_rate)[0] > -self.largest_loss

    @cached_property
    def unseen(self) -> list[Slot]:
        """The trials that an early promotion still has to try."""
        untried = set(self.look.untried)
        return [slot for slot in self.design.required if slot in untried] if untried else []

    @cached_property
    def worse_tags(self) -> list[str]:
        return worse_tags(self.everything, self.design.tags, self.settings.tag_p)

    @property
    def ungraded_tags(self) -> list[str]:
        """The tags whose cases mostly lack a grade on one arm or the other, and so cannot be tested."""
        planned, graded = self.everything.ours.planned, self.everything.by_case
        tried = {tag: [case in graded for case in cases if case in planned] for tag, cases in self.design.tags.items()}
        return [tag for tag, cases in tried.items() if 2 * sum(cases) < len(cases)]

    @property
    def is_held_for_good(self) -> bool:
        """Whether an early look shows beyond its own doubt that one tag, and nothing else, stands in its way."""
        error_rate = min(self.error_rate, self.settings.tag_p)
        return self.early and self.is_good_enough and bool(worse_tags(self.everything, self.design.tags, error_rate))

    @cached_property
    def unanswered(self) -> Side:
        """The candidate's trials that a stored baseline has no reply to."""
        return Side(self.look.arms[0], (slot for slot, why in self.look.left_out.items() if why == Reason.NOT_IN_RUN))

    @property
    def is_worse_unanswered(self) -> bool:
        """Whether those could hide a loss, if the baseline would pass them as often as it passes the rest."""
        share = self.unanswered.total / ((self.unanswered.total + self.everything.ours.total) or 1)
        return share * (self.everything.theirs.rate - self.unanswered.rate) > self.limits.tolerance / 2

    @cached_property
    def needed(self) -> Needed:
        """The rest of the plan after an early look, and else the cases to add to it."""
        if untried := self.look.untried:
            waiting = [sum(not is_tried(arm.rows.get(slot, UNNEEDED)) for slot in untried) for arm in self.look.arms]
            return Needed(len({case for case, _ in untried}), self._cost_of(waiting))
        error_rate = self._error_rate_after(self._earlier_looks + (not self.smoke))
        cases, chance = cases_to_decide(self.sample.cautious, self.limits, error_rate, self.settings.min_cases)
        return Needed(cases, self._cost_of([cases * self.design.repeats] * 2), chance)

    def _cost_of(self, trials: Sequence[int]) -> float | None:
        usd = 0.0
        for side, count in zip(self.look.sides, trials, strict=True):
            if count and side.cost is None:
                return None
            usd += count * (side.cost or 0)
        return usd
