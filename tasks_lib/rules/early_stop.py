"""Stopping a candidate as soon as it is clearly worse on this suite."""

from collections.abc import Callable, Mapping
from math import exp, log

from pitbird.tasks_lib.model import Case, Key, Outcome, Plan
from pitbird.tasks_lib.model.settings import CompareSettings

WEIGHTS = (0.25, 0.5, 0.75, 0.95)


class SequentialTest:
    """An e-value for "the candidate is worse by more than the margin". It is valid however often it is read."""

    def __init__(self, settings: CompareSettings) -> None:
        self.margin, self.enough = settings.margin_points / 100, settings.stop_evidence
        self.logs = [0.0] * len(WEIGHTS)
        self.significant = False

    def add(self, difference: int) -> None:
        shortfall = (difference + self.margin) / (1 + self.margin)
        self.logs = [so_far + log(1 - w * shortfall) for so_far, w in zip(self.logs, WEIGHTS, strict=True)]
        self.significant = sum(map(exp, self.logs)) / len(WEIGHTS) >= self.enough


class EarlyStop:
    """Tests each candidate on pairs in planned order, since the order of finishing depends on the answers."""

    def __init__(self, plan: Plan, cases: Mapping[str, Case]) -> None:
        self.baseline = plan.baseline or ""
        self.pairs = [(c.id, n) for n in range(1, plan.repeats + 1) for c in cases.values() if c.checked]
        self.tests = {name: SequentialTest(plan.compare) for name in plan.candidates}
        self.position = dict.fromkeys(plan.candidates, 0)

    def advance(self, outcome_of: Callable[[Key], Outcome | None]) -> list[str]:
        """The candidates to stop."""
        for name, test in self.tests.items():
            while not test.significant and self.position[name] < len(self.pairs):
                pair = self.pairs[self.position[name]]
                ours, theirs = (outcome_of(Key(arm, *pair)) for arm in (name, self.baseline))
                if {ours, theirs} & {None, "skipped"}:
                    break
                if "error" not in (ours, theirs):
                    test.add((ours == "pass") - (theirs == "pass"))
                self.position[name] += 1
        return [name for name, test in self.tests.items() if test.significant]
