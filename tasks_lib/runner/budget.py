"""Money is reserved before it is spent."""

import asyncio
from collections import Counter
from collections.abc import Mapping

from pitbird.tasks_lib.arms.arm import Hold
from pitbird.tasks_lib.plan import Caps

ROUNDING = 1e-12


class Budget:
    def __init__(self, caps: Caps, usd: float = 0.0, tokens: Mapping[str, int] | None = None) -> None:
        self.caps, self.usd, self.tokens = caps, usd, Counter(tokens)
        self._held_usd, self._held_tokens, self._holds = 0.0, Counter[str](), 0
        self._stretch: dict[str, float] = {}
        self._queue, self._settled = asyncio.Lock(), asyncio.Event()

    def _fits(self, arm: str, usd: float, tokens: int) -> bool:
        cap = self.caps.tokens.get(arm)
        return (not usd or self.usd + usd <= self.caps.usd + ROUNDING) and (
            cap is None or self.tokens[arm] + tokens <= cap
        )

    def _stretched(self, arm: str, hold: Hold) -> Hold:
        factor = self._stretch.get(arm)
        return Hold(hold.usd * factor, int(hold.tokens * factor)) if factor else hold

    def try_reserve(self, arm: str, wanted: Hold) -> Hold | None:
        hold = self._stretched(arm, wanted)
        if not self._fits(arm, hold.usd and self._held_usd + hold.usd, self._held_tokens[arm] + hold.tokens):
            return None
        self._held_usd += hold.usd
        self._held_tokens[arm] += hold.tokens
        self._holds += 1
        return hold

    async def reserve(self, arm: str, wanted: Hold) -> Hold | None:
        """First come, first served. Waits while the rest is only reserved; None once it is spent."""
        async with self._queue:
            while not (hold := self.try_reserve(arm, wanted)):
                if not self._holds:
                    return None
                self._settled.clear()
                await self._settled.wait()
            return hold

    def settle(self, arm: str, hold: Hold, charge: Hold) -> None:
        self._holds -= 1
        self._held_usd = self._held_usd - hold.usd if self._holds else 0.0
        self._held_tokens[arm] -= hold.tokens
        self.usd += charge.usd
        self.tokens[arm] += charge.tokens
        # An endpoint that adds a hidden prompt, or ignores the output limit, gets larger holds from now on.
        over = charge.usd / hold.usd if hold.usd else charge.tokens / hold.tokens if hold.tokens else 0
        if over > 1:
            self._stretch[arm] = max(self._stretch.get(arm, 1), over * 1.25)
        self._settled.set()
