"""Money is reserved before it is spent."""

import asyncio
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from math import inf
from typing import NamedTuple, get_args

from pitbird.tasks_lib.model import Attempt, Bound, Caps, Estimate, Reservation

ROUNDING = 1e-12
EVIDENCE = (None, *get_args(Bound))
OVERRUN_ROOM = 4  # an endpoint that has billed past a reservation may do so by this many times as much


@dataclass
class Spending:
    """What has been charged, and what that has shown of how each arm's endpoint bills."""

    usd: float = 0.0
    tokens: Counter[str] = field(default_factory=Counter)
    overruns: dict[str, Reservation] = field(default_factory=dict)  # the largest charge that was over its reservation
    bounds: dict[str, Bound | None] = field(default_factory=dict)  # has an entry once the arm's model has run

    def add(self, arm: str, reserved: Reservation, attempt: Attempt) -> None:
        """Charge an attempt. What is not known is charged at its worst case."""
        usd = (attempt.at_most or reserved.usd) if attempt.cost is None else attempt.cost
        tokens = reserved.tokens if attempt.usage is None else attempt.usage.total
        self.usd += usd
        self.tokens[arm] += tokens
        if usd > reserved.usd + ROUNDING or tokens > reserved.tokens:
            self._overran(arm, Reservation(usd, tokens))
        if attempt.shows_billing or attempt.bound:
            self._ran(arm, attempt.bound)

    def has_run(self, arm: str) -> bool:
        return arm in self.bounds

    def _ran(self, arm: str, bound: Bound | None) -> None:
        self.bounds[arm] = max(self.bounds.get(arm), bound, key=EVIDENCE.index)

    def _overran(self, arm: str, charge: Reservation) -> None:
        worst = self.overruns.get(arm, charge)
        self.overruns[arm] = Reservation(max(worst.usd, charge.usd), max(worst.tokens, charge.tokens))

    @classmethod
    def together(cls, parts: Iterable["Spending"]) -> "Spending":
        total = cls()
        for part in parts:
            total.usd += part.usd
            total.tokens.update(part.tokens)
            for arm, bound in part.bounds.items():
                total._ran(arm, bound)
            for arm, charge in part.overruns.items():
                total._overran(arm, charge)
        return total


class Ticket(NamedTuple):
    """The budget's leave for one call."""

    arm: str
    reserved: Reservation  # charged if the cost never becomes known
    set_aside: Reservation  # kept from other calls meanwhile
    exposed: bool


class Budget:
    """A call goes when its ceiling fits. Failing that, one call at a time may go on its expected worst case alone.

    So the bill stays within the cap plus that one call.
    """

    def __init__(self, caps: Caps, earlier: Iterable[Spending] = ()) -> None:
        self.caps, self.spent = caps, Spending.together(earlier)
        self._set_aside_usd, self._set_aside_tokens, self._calls, self._exposed = 0.0, Counter[str](), 0, False
        self._queue, self._settled = asyncio.Lock(), asyncio.Event()

    def _fits(self, arm: str, more: Reservation) -> bool:
        usd, tokens = self.spent.usd + self._set_aside_usd, self.spent.tokens[arm] + self._set_aside_tokens[arm]
        in_dollars = not more.usd or usd + more.usd <= self.caps.usd + ROUNDING
        return in_dollars and tokens + more.tokens <= self.caps.tokens.get(arm, inf)

    def try_reserve(self, arm: str, estimate: Estimate) -> Ticket | None:
        bound = self.spent.bounds.get(arm)
        expected = estimate.worst_case
        ceiling = estimate.ceiling if bound in ("assumed", "shown") else estimate.unbounded
        if overrun := self.spent.overruns.get(arm):
            expected += overrun
            ceiling += Reservation(OVERRUN_ROOM * overrun.usd, OVERRUN_ROOM * overrun.tokens)
        exposed = not self._fits(arm, ceiling)
        if exposed and (self._exposed or not self._fits(arm, expected)):
            return None
        set_aside = expected if exposed else ceiling
        self._set_aside_usd += set_aside.usd
        self._set_aside_tokens[arm] += set_aside.tokens
        self._calls, self._exposed = self._calls + 1, self._exposed or exposed
        return Ticket(arm, ceiling if bound == "broken" else expected, set_aside, exposed)

    async def reserve(self, arm: str, estimate: Estimate) -> Ticket | None:
        """Reserve, in order of arrival. Waits while the rest is only reserved; None once it is spent."""
        async with self._queue:
            while not (ticket := self.try_reserve(arm, estimate)):
                if not self._calls:
                    return None
                self._settled.clear()
                await self._settled.wait()
            return ticket

    def settle(self, ticket: Ticket, attempt: Attempt | None) -> None:
        """Free what was set aside, and charge the attempt. With none, the call was never sent."""
        arm, reserved, set_aside, exposed = ticket
        self._calls, self._exposed = self._calls - 1, self._exposed and not exposed
        self._set_aside_usd = self._set_aside_usd - set_aside.usd if self._calls else 0.0
        self._set_aside_tokens[arm] -= set_aside.tokens
        if attempt:
            self.spent.add(arm, reserved, attempt)
        self._settled.set()
