"""Prices, and the amounts that a budget deals in."""

from typing import Literal, NamedTuple

from pitbird.tasks_lib.model.record import Record
from pitbird.tasks_lib.model.settings import Amount, Settings


class Price(Settings, frozen=True):
    """Dollars per million tokens. `tiers` holds the prices for prompts over a given length."""

    input: Amount
    output: Amount
    cached: Amount | None = None
    cache_written: Amount | None = None
    tiers: "tuple[tuple[int, Price], ...]" = ()
    cache_written_1h: Amount | None = None


class Reservation(Record, frozen=True):
    """The most that one call can cost."""

    usd: float = 0.0
    tokens: int = 0

    def __add__(self, other: "Reservation") -> "Reservation":
        return Reservation(self.usd + other.usd, self.tokens + other.tokens)


class Estimate(NamedTuple):
    """What one call can cost, under ever worse assumptions."""

    worst_case: Reservation  # it uses its whole output limit
    ceiling: Reservation  # and its images are as large as any, or an agent's last turn is as long as any
    unbounded: Reservation  # and the output limit does not stop its reasoning


class Expected(Record, frozen=True):
    """What one trial will probably cost, and what that is judged from."""

    usd: float
    tokens: float
    basis: Literal["replies", "history", "prompts"]


class Caps(Record, frozen=True):
    """Dollars over all priced arms; tokens for each arm that is listed."""

    usd: float
    tokens: dict[str, int]
