"""What tokens cost."""

import re
from typing import Any

from pitbird.tasks_lib.errors import PitbirdError
from pitbird.tasks_lib.records import Usage
from pitbird.tasks_lib.settings import Price

RATES = ("input_mtok", "output_mtok", "cache_read_mtok", "cache_write_mtok")


def parse_price(text: str) -> Price:
    match = re.fullmatch(r"\s*\$?(\d*\.?\d+)\s*/\s*\$?(\d*\.?\d+)\s*", text)
    if not match:
        raise PitbirdError("--price", f"{text!r} is not IN/OUT", "Give dollars per million tokens, as in 0.15/0.60.")
    return Price(float(match[1]), float(match[2]))


def list_price(model: str, base_url: str) -> Price | None:
    """The published price of this model on this host. The same name on another host may cost anything."""
    if not base_url.startswith("https://"):
        return None
    import genai_prices

    try:
        listed = genai_prices.calc_price(genai_prices.Usage(input_tokens=1), model, provider_api_url=base_url)
    except LookupError:
        return None
    rates: list[Any] = [getattr(listed.model_price, name) for name in RATES]
    if rates[0] is None or rates[1] is None:
        return None

    def above(start: int) -> list[Any]:
        def rate_of(rate: Any) -> float:
            reached = [tier.price for tier in getattr(rate, "tiers", ()) if tier.start <= start]
            return float(reached[-1] if reached else getattr(rate, "base", rate))

        return [None if rate is None else rate_of(rate) for rate in rates]

    starts = sorted({tier.start for rate in rates for tier in getattr(rate, "tiers", ())})
    low = above(0)
    return Price(low[0], low[1], low[2], low[3], tuple((start, Price(*above(start))) for start in starts))


def _tier(price: Price, input_tokens: int) -> Price:
    return next((tier for start, tier in reversed(price.tiers) if input_tokens > start), price)


def cost_of(usage: Usage | None, price: Price | None) -> float | None:
    """Each token once, at its own rate."""
    if usage is None or price is None:
        return None
    price = _tier(price, usage.input)
    return (
        (usage.input - usage.cached - usage.cache_written) * price.input
        + usage.cached * (price.input if price.cached is None else price.cached)
        + usage.cache_written * (price.input if price.cache_written is None else price.cache_written)
        + usage.output * price.output
    ) / 1e6


def worst_cost(input_tokens: int, output_tokens: int, price: Price | None) -> float:
    if price is None:
        return 0.0
    price = _tier(price, input_tokens)
    dearest = max(price.input, price.cached or 0, price.cache_written or 0)
    return (input_tokens * dearest + output_tokens * price.output) / 1e6
