"""The one way to spend money: reserve, send, settle. The engine and the proxy both use it."""

import random
from collections.abc import Awaitable, Callable

from pitbird.tasks_lib.arms.estimates import estimate_call
from pitbird.tasks_lib.arms.output_limit import OutputLimit
from pitbird.tasks_lib.model import Attempt, Case, Failure, Reservation
from pitbird.tasks_lib.runs.budget import Budget

LOST = Attempt()  # sent, with no response seen

Send = Callable[[int, Reservation], Awaitable[Attempt | None]]  # given the output limit; None if it sends nothing


class BudgetedCall:
    """The attempts of one arm at one case. The output limit grows after a reply that pitbird's own limit cut."""

    def __init__(self, budget: Budget, limits: OutputLimit, case: Case) -> None:
        self.budget, self.limits, self.case = budget, limits, case
        self._cut_at = 0

    @property
    def limit(self) -> int:
        return self.limits.for_case(self.case, self._cut_at)

    async def attempt(self, send: Send) -> Attempt | None:
        """None if the budget cannot cover it, or nothing was sent."""
        arm, limit = self.limits.arm, self.limit
        if not (ticket := await self.budget.reserve(arm.name, estimate_call(arm, self.case, limit))):
            return None
        attempt: Attempt | None = LOST
        try:
            attempt = await send(limit, ticket.reserved)
        finally:
            self.budget.settle(ticket, attempt)
        if attempt and attempt.needs_more_tokens:
            self._cut_at = limit
        elif attempt and attempt.reply and self._cut_at:
            self.limits.sufficed(limit)
        return attempt


def backoff(failure: Failure, tries: int) -> float:
    if failure.wait is not None:
        return failure.wait * random.uniform(1, 1.1)
    return min(0.5 * 2.0 ** (tries - 1), 30) * random.uniform(0.5, 1)
