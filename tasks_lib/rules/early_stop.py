"""Stopping a candidate as soon as it is clearly worse on this suite."""

from collections.abc import Mapping
from math import exp, log

from pitbird.tasks_lib.cases.case import Case
from pitbird.tasks_lib.plan import Plan
from pitbird.tasks_lib.records import Key
from pitbird.tasks_lib.runner.ledger import Ledger
from pitbird.tasks_lib.settings import CompareSettings

STAKES = (0.25, 0.5, 0.75, 0.95)


class Bet:
    """Wealth from betting that the candidate is worse by more than the margin. Valid however often it is read."""

    def __init__(self, settings: CompareSettings) -> None:
        self.margin, self.enough = settings.margin_points / 100, settings.stop_evidence
        self.logs = [0.0] * len(STAKES)
        self.won = False

    def add(self, difference: int) -> None:
        shortfall = (difference + self.margin) / (1 + self.margin)
        self.logs = [wealth + log(1 - stake * shortfall) for wealth, stake in zip(self.logs, STAKES, strict=True)]
        self.won = sum(map(exp, self.logs)) / len(STAKES) >= self.enough


class EarlyStop:
    """Takes pairs in planned order, since the order in which they finish depends on the answers."""

    def __init__(self, plan: Plan, cases: Mapping[str, Case]) -> None:
        self.baseline = plan.baseline or ""
        self.pairs = [(c.id, n) for n in range(1, plan.repeats + 1) for c in cases.values() if c.checked]
        self.bets = {name: Bet(plan.compare) for name in plan.candidates}
        self.position = dict.fromkeys(plan.candidates, 0)

    def advance(self, ledger: Ledger) -> list[str]:
        """The candidates to stop."""
        for name, bet in self.bets.items():
            while not bet.won and self.position[name] < len(self.pairs):
                pair = self.pairs[self.position[name]]
                ours, theirs = (ledger.trials[Key(arm, *pair)].outcome for arm in (name, self.baseline))
                if {ours, theirs} & {None, "skipped"}:
                    break
                if "error" not in (ours, theirs):
                    bet.add((ours == "pass") - (theirs == "pass"))
                self.position[name] += 1
        return [name for name, bet in self.bets.items() if bet.won]
