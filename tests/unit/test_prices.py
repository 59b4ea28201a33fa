"""The tokens that a call used, and what it is said to have cost."""

import json
from datetime import UTC, datetime

import pytest
from msgspec.structs import replace

from pitbird.tasks_lib.arms.agents.meter import read_events
from pitbird.tasks_lib.arms.billing import cost_of_call
from pitbird.tasks_lib.arms.prices import cost_of, list_price
from pitbird.tasks_lib.arms.wire.usage import read_usage
from pitbird.tasks_lib.model import Price, Usage
from tests.helpers import make_arm

OPENAI, ANTHROPIC, DEEPSEEK = "https://api.openai.com/v1", "https://api.anthropic.com", "https://api.deepseek.com"
TOKENS = {"prompt_tokens": 100_000, "completion_tokens": 100_000}
NOON = datetime(2026, 12, 30, 12, tzinfo=UTC)


def listed(model, url, **fields):
    return make_arm(name="a", model=model, base_url=url, price=list_price(model, url), list_priced=True, **fields)


def own(url="http://gateway.invalid/v1", model="m", **fields):
    return make_arm(name="a", model=model, base_url=url, **{"price": Price(10, 20)} | fields)


def cost(arm, usage=TOKENS, asked=None, at=NOON, **response):
    request = {"model": asked or arm.model} | getattr(arm, "extra_body", {})
    return cost_of_call(arm, request, {"usage": usage} | response, read_usage(usage), at)


def test_a_charge_that_the_endpoint_states_is_the_cost():
    upstream = {"cost_details": {"upstream_inference_cost": 2.0}}
    assert cost(own(), TOKENS | upstream | {"cost": 0.1, "is_byok": True}) == pytest.approx(2.1)
    assert cost(own(), TOKENS | upstream | {"cost": 2.0, "is_byok": False}) == 2
    assert cost(own(), TOKENS | {"cost": 0.1, "is_byok": True}) is None
    assert cost(own("https://openrouter.ai/api/v1"), TOKENS | {"cost": 0}) == 0
    assert cost(own(), TOKENS | {"cost_in_usd_ticks": 5e9}) == 0.5


def test_a_call_is_priced_by_its_tier_or_not_at_all():
    arm = listed("gpt-6-luna", OPENAI)
    standard = cost(arm, service_tier="default")
    assert [cost(arm, service_tier=tier) / standard for tier in ("flex", "priority")] == pytest.approx([0.5, 2])
    assert cost(arm, service_tier="unheard-of") is None
    assert list_price("gpt-6-luna", OPENAI, {"service_tier": "priority"}).output == 2 * arm.price.output
    assert (cost(own(), service_tier="on_demand"), cost(own(), service_tier="priority")) == (3, None)
    flex = own(extra_body={"service_tier": "flex"})
    assert (cost(flex, service_tier="flex"), cost(flex, service_tier="default")) == (3, None)
    opus = listed("claude-opus-5-6", ANTHROPIC)
    assert cost(opus, TOKENS | {"speed": "fast", "inference_geo": "us"}) / cost(opus) == pytest.approx(2.2)


def test_cache_writes_are_priced_by_how_long_they_are_kept():
    def written(kept):
        counts = {"input_tokens": 0, "output_tokens": 0, "cache_creation_input_tokens": 100_000}
        return counts | {"cache_creation": {f"ephemeral_{kept}_input_tokens": 100_000}}

    opus = listed("claude-opus-5-6", ANTHROPIC)
    assert [cost(opus, written(kept)) for kept in ("5m", "1h")] == pytest.approx([0.5, 0.8])
    assert (cost(own(), written("1h")), cost(own(price=Price(10, 20, cache_written_1h=30)), written("1h"))) == (None, 3)


def test_a_call_is_priced_by_its_hour_and_reserved_at_the_dearest():
    arm = listed("deepseek-flash", DEEPSEEK)
    peak = cost(arm, at=NOON.replace(hour=2))
    assert peak == pytest.approx(2 * cost(arm))
    assert (arm.price.input + arm.price.output) / 10 == pytest.approx(peak)


def test_a_call_is_priced_by_the_model_that_served_it():
    big, small = "claude-opus-5-6", "claude-haiku-4-5"
    theirs = cost(listed(small, ANTHROPIC))
    assert cost(listed(big, ANTHROPIC), model=f"{small}-20251001") == theirs < cost(listed(big, ANTHROPIC))
    assert cost(own(ANTHROPIC, big), model=small) == theirs
    assert cost(own(), model="a-dated-name") == 3
    agent = own(model=big, agent="claude")
    assert [cost(agent, asked=model, model=model) for model in (big, small, "unlisted")] == [3, theirs, None]
    assert cost(replace(agent, price=Price(0, 0)), asked=small, model=small) == 0


def test_a_streams_tier_usage_and_error_are_read():
    events = [
        {"type": "message_start", "message": {"model": "m", "usage": {"input_tokens": 9, "speed": "fast"}}},
        {"type": "message_delta", "usage": {"input_tokens": 0, "output_tokens": 4}},
        {"type": "error", "error": {"type": "overloaded_error"}},
    ]
    response, failed = read_events("".join(f"data: {json.dumps(event)}\n\n" for event in events).encode())
    assert response == {"model": "m", "usage": {"input_tokens": 9, "speed": "fast", "output_tokens": 4}}
    assert json.loads(failed) == events[2]


@pytest.mark.parametrize(
    ("reported", "usage"),
    [
        (
            {"prompt_tokens": 100, "completion_tokens": 30, "prompt_tokens_details": {"cached_tokens": 60}},
            Usage(100, 30, 60),
        ),
        ({"prompt_tokens": 100, "completion_tokens": 30, "prompt_cache_hit_tokens": 60}, Usage(100, 30, 60)),
        (
            {"input_tokens": 70, "output_tokens": 30, "cache_read_input_tokens": 20, "cache_creation_input_tokens": 10},
            Usage(100, 30, 20, 10),
        ),
        ({"input_tokens": 90, "output_tokens": 30, "cache_creation_input_tokens": 10}, Usage(100, 30, 0, 10)),
        (
            {
                "prompt_tokens": 100,
                "completion_tokens": 30,
                "total_tokens": 130,
                "completion_tokens_details": {"reasoning_tokens": 20},
            },
            Usage(100, 30),
        ),
        (
            {
                "prompt_tokens": 100,
                "completion_tokens": 30,
                "total_tokens": 150,
                "completion_tokens_details": {"reasoning_tokens": 20},
            },
            Usage(100, 50),
        ),
        ({"prompt_tokens": 100, "completion_tokens": 5, "reasoning_tokens": 20}, Usage(100, 25)),
        ({"prompt_tokens": 0, "completion_tokens": 0}, None),
        ({"prompt_tokens": -1, "completion_tokens": 3}, None),
    ],
)
def test_each_token_is_counted_once(reported, usage):
    assert read_usage(reported) == usage


def test_prices():
    assert cost_of(Usage(100, 30, 60), Price(10, 100, cached=1)) == pytest.approx((400 + 60 + 3000) / 1e6)
    assert cost_of(Usage(300, 0), Price(1, 1, tiers=((200, Price(2, 2)),))) == pytest.approx(600 / 1e6)
    assert list_price("gpt-4o", "https://api.openai.com/v1").input == 2.5
    assert list_price("gpt-4o", "https://llm.example.invalid/v1") is None
