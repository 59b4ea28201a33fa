"""A rollout's budget for background calls: one a day, shared by all of its proxies through a file."""

import asyncio
import json
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime

from filelock import FileLock

from pitbird.tasks_lib.model import Caps, Json
from pitbird.tasks_lib.rollout.stages import Rollout
from pitbird.tasks_lib.runs.budget import Budget, Spending
from pitbird.tasks_lib.system.files import write_atomically

KEPT_DAYS = 3  # a clock may step back over midnight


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
        with suppress(FileNotFoundError, ValueError):
            return dict(json.loads(self.path.read_bytes()))
        return {}


def _spending(stored: Json) -> Spending:
    return Spending(stored.get("usd", 0.0), Counter(stored.get("tokens")))
