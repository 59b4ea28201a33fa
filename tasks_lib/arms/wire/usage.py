"""The token counts that an endpoint reports."""

from pitbird.tasks_lib.model import Json, Usage
from pitbird.tasks_lib.system.lenient_json import as_dict, as_list

MAX_INPUT_TOKENS, MAX_OUTPUT_TOKENS = 4_000_000, 1_000_000  # for one call; a count beyond these is a counter's fault
BESIDE_THE_INPUT = {"cache_read_input_tokens", "cache_creation_input_tokens"}
CACHED = ("cached_tokens", "cached_input_tokens", "num_cached_tokens", "prompt_cache_hit_tokens")


def read_usage(reported: object) -> Usage | None:
    """None if it is missing or nonsense. Endpoints differ on what is inside the totals and what is beside them."""
    usage = as_dict(reported)
    if steps := [_one_step(as_dict(step)) for step in as_list(usage.get("iterations"))]:  # the totals leave some out
        return sum(filter(None, steps), Usage()) if all(steps) else None
    return _one_step(usage)


def _one_step(usage: Json) -> Usage | None:
    prompt, output = _count(usage, "prompt_tokens", "input_tokens"), stated_output(usage)
    total = _count(usage, "total_tokens")
    if prompt is None or (output is None and (total is None or usage.get("completion_tokens") is not None)):
        return None
    details = as_dict(usage.get("prompt_tokens_details") or usage.get("input_tokens_details")) | usage
    cached = _count(details, *CACHED, "cache_read_input_tokens") or 0
    written = _count(details, "cache_write_tokens", "cache_creation_input_tokens") or 0
    lifetimes = as_dict(details.get("cache_creation") or details.get("cache_write_tokens_details"))
    lasting = min(_count(lifetimes, "ephemeral_1h_input_tokens", "ttl_12h_tokens") or 0, written)
    if cached + written > prompt or ("prompt_tokens" not in usage and usage.keys() & BESIDE_THE_INPUT):
        prompt += cached + written
    output, reasoning = output or 0, reasoning_tokens(usage)
    output = max(output + reasoning if reasoning > output else output, (total or 0) - prompt)
    if prompt > MAX_INPUT_TOKENS or output > MAX_OUTPUT_TOKENS or not (prompt or output):
        return None
    return Usage(prompt, output, cached, written, lasting)


def stated_output(usage: Json) -> int | None:
    """The output tokens as stated. Some endpoints leave reasoning out of them."""
    return _count(usage, "completion_tokens", "output_tokens")


def reasoning_tokens(usage: Json) -> int:
    details = as_dict(usage.get("completion_tokens_details") or usage.get("output_tokens_details"))
    return _count(details | usage, "reasoning_tokens", "thinking_tokens") or 0


def _count(usage: Json, *names: str) -> int | None:
    found = (usage.get(name) for name in names)
    return next((int(n) for n in found if isinstance(n, int | float) and 0 <= n < float("inf")), None)
