"""What tokens cost."""

import re
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import Any

from pitbird.tasks_lib.model import Json, PitbirdError, Price, Usage

RATES = {
    "input": "input_mtok",
    "output": "output_mtok",
    "cached": "cache_read_mtok",
    "cache_written": "cache_write_mtok",
    "cache_written_1h": "cache_write_1h_mtok",
}
STANDARD = ("auto", "default", "standard", "standard_only", "on_demand")
UNKNOWN_PREMIUM = 3  # the most that a tier or a surcharge is taken to multiply the standard price by

Service = dict[str, str]  # the tier and the speed, where they are not the standard ones


def parse_price(text: str) -> Price:
    match = re.fullmatch(r"\s*\$?(\d*\.?\d+)\s*/\s*\$?(\d*\.?\d+)\s*", text)
    if not match:
        raise PitbirdError("--price", f"{text!r} is not IN/OUT", "Give dollars per million tokens, as in 0.15/0.60.")
    return Price(float(match[1]), float(match[2]))


def service_in(*sources: Json) -> Service:
    """Read the tier and speed from a request, and then from its response, which has the last word."""
    fields = ("service_tier", "speed")
    stated = {field: source[field] for source in sources for field in fields if isinstance(source.get(field), str)}
    return {field: value for field, value in stated.items() if value not in STANDARD}


def _listed(model: str, host: str | None, usage: Json, service: Service, at: datetime | None = None) -> Any:
    """The price list's calculation, or None. With no `host`, it is for the model's maker."""
    if not model or (host is not None and not host.startswith("https://")):
        return None
    import genai_prices

    name = re.sub("^(models|google)/", "", model) if "googleapis.com" in (host or "") else model
    try:
        found = genai_prices.calc_price(
            genai_prices.Usage(**usage), name, provider_api_url=host, genai_request_timestamp=at, price_context=service
        )
    except (LookupError, ValueError):
        return None
    priced = [variant.when for variant in found.model.price_variants or ()]
    return found if all({field: value} in priced for field, value in service.items()) else None


@lru_cache(maxsize=256)
def listed_id(model: str, host: str | None) -> str | None:
    found = _listed(model, host, {"input_tokens": 1}, {})
    return str(found.model.id) if found else None


def listed_cost(
    usage: Usage, model: str, host: str | None, service: Service, at: datetime | None, searches: int
) -> float | None:
    counts = {"input_tokens": usage.input, "output_tokens": usage.output, "cache_read_tokens": usage.cached}
    counts |= {"cache_write_tokens": usage.cache_written, "cache_write_1h_tokens": usage.cache_written_1h}
    found = _listed(model, host, counts | {"web_searches": searches}, service, at)
    if not found or found.model_price.input_mtok is None:
        return None
    return None if usage.cache_written_1h and not found.model_price.cache_write_1h_mtok else float(found.total_price)


def list_price(model: str, base_url: str, service: Service | None = None) -> Price | None:
    """The published price of this model on this host, at its most expensive hour. It sizes reservations.

    The same name on another host may cost anything.
    """
    now = datetime.now(UTC)
    hours = (_listed(model, base_url, {"input_tokens": 1}, service or {}, now + timedelta(hours=n)) for n in range(24))
    highest = max(filter(None, hours), key=lambda found: found.total_price, default=None)
    rates = {name: getattr(highest.model_price, listed) for name, listed in RATES.items()} if highest else {}
    if rates.get("input") is None or rates.get("output") is None:
        return None

    def above(start: int) -> dict[str, Any]:
        def rate_of(rate: Any) -> float:
            reached = [tier.price for tier in getattr(rate, "tiers", ()) if tier.start <= start]
            return float(reached[-1] if reached else getattr(rate, "base", rate))

        return {name: rate_of(rate) for name, rate in rates.items() if rate is not None}

    starts = sorted({tier.start for rate in rates.values() for tier in getattr(rate, "tiers", ())})
    return Price(**above(0), tiers=tuple((start, Price(**above(start))) for start in starts))


def _tier(price: Price, input_tokens: int) -> Price:
    return next((tier for start, tier in reversed(price.tiers) if input_tokens > start), price)


def cost_of(usage: Usage | None, price: Price | None) -> float | None:
    """Price each token once, at its own rate."""
    if usage is None or price is None:
        return None
    price = _tier(price, usage.input)
    if usage.cache_written_1h and price.cache_written_1h is None:
        return None
    cached, written = (price.input if rate is None else rate for rate in (price.cached, price.cache_written))
    fresh, briefly = usage.input - usage.cached - usage.cache_written, usage.cache_written - usage.cache_written_1h
    prompt = fresh * price.input + usage.cached * cached + briefly * written
    return (prompt + usage.cache_written_1h * (price.cache_written_1h or 0) + usage.output * price.output) / 1e6


def worst_cost(input_tokens: int, output_tokens: int, price: Price | None) -> float:
    if price is None:
        return 0.0
    price = _tier(price, input_tokens)
    highest = max(price.input, price.cached or 0, price.cache_written or 0, price.cache_written_1h or 0)
    return (input_tokens * highest + output_tokens * price.output) / 1e6
