"""A rollout's budget for background calls: one a day, shared by all of its proxies through a file."""

import asyncio
import json
from collections import Counter
from collections.abc import Callable
from datetime import UTC, datetime
from typing import TypedDict

import msgspec
from filelock import FileLock

from pitbird.tasks_lib.model import Caps, Json
from pitbird.tasks_lib.rollout.stages import Rollout
from pitbird.tasks_lib.runs.budget import Budget, Spending
from pitbird.tasks_lib.system.files import write_atomically

KEPT_DAYS = 3  # a clock may step back over midnight
FREE_BURST = 1.25  # every request is compared until a tenth of the budget is spent ahead of the clock


class Spent(TypedDict):
    usd: float
    tokens: dict[str, int]


class DailyBudget:
    def __init__(self, rollout: Rollout, clock: Callable[[], datetime]) -> None:
        self.path, self.clock, settings = rollout.folder / "spent.json", clock, rollout.settings
        unpriced = [arm.name for arm in (rollout.primary, rollout.candidate) if not arm.priced]
        self.caps = Caps(settings.daily_budget_usd, dict.fromkeys(unpriced, settings.daily_budget_tokens))
        self._days: dict[str, tuple[Budget, Spending]] = {}  # each with the part of its spending that the file has

    def today(self) -> Budget:
        """Today's budget. Raises OSError, and does not start from nothing, if its file cannot be read."""
        if (day := self.clock().date().isoformat()) not in self._days:
            stored = _spending(self._read().get(day, {}))
            self._days = dict(sorted(self._days.items())[1 - KEPT_DAYS :])
            self._days[day] = Budget(self.caps, [stored]), stored
        return self._days[day][0]

    def share_to_compare(self) -> float:
        """The share of requests to compare now, so that the budget lasts the day whatever the traffic.

        Half of it comes with the clock. The rest is for bursts, and is spent ever more slowly.
        """
        spent, now = self.today().spent, self.clock()
        pairs = [(spent.usd, self.caps.usd), *((spent.tokens[arm], cap) for arm, cap in self.caps.tokens.items())]
        used = max(amount / cap if cap else float(bool(amount)) for amount, cap in pairs)
        elapsed = (now.hour * 60 + now.minute) / 1440
        return min(max(FREE_BURST * (1 + elapsed - 2 * used), 0), 1) ** 3

    async def sync(self) -> None:
        """Add this process's new spending to the file, and take in that of the others."""
        for day, (budget, shared) in list(self._days.items()):
            spent = budget.spent
            ours = Spending(spent.usd - shared.usd, spent.tokens - shared.tokens)
            total = await asyncio.to_thread(self._add, day, ours)
            spent.usd += total.usd - shared.usd - ours.usd
            spent.tokens.update(total.tokens - shared.tokens - ours.tokens)
            shared.usd, shared.tokens = total.usd, total.tokens

    def _add(self, day: str, ours: Spending) -> Spending:
        with FileLock(self.path.with_suffix(".lock")):
            days = self._read()
            total = Spending.together([_spending(days.get(day, {})), ours])
            if ours.usd > 1e-12 or ours.tokens:
                days[day] = {"usd": total.usd, "tokens": total.tokens}
                write_atomically(self.path, json.dumps(dict(sorted(days.items())[-KEPT_DAYS:])).encode())
        return total

    def _read(self) -> Json:
        try:
            return msgspec.json.decode(self.path.read_bytes(), type=dict[str, Spent])
        except FileNotFoundError:
            return {}
        except ValueError:  # what was spent that day is lost, so it is taken to be all
            day = datetime.fromtimestamp(self.path.stat().st_mtime, UTC).date().isoformat()
            return {day: Spent(usd=self.caps.usd, tokens=dict(self.caps.tokens))}


def _spending(stored: Json) -> Spending:
    return Spending(stored.get("usd", 0.0), Counter(stored.get("tokens")))
