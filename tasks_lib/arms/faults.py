"""Seeded faults on the candidate's copy of a request."""

import random
from collections.abc import Awaitable, Callable
from typing import TypeVar

from msgspec.structs import replace

from pitbird.tasks_lib.model import Attempt, Failure, Reason, Reply, ToolCall, unbilled
from pitbird.tasks_lib.model.settings import FaultSettings

Made = TypeVar("Made", Attempt, Attempt | None)


async def with_faults(
    call: Callable[[], Awaitable[Made]], request: str, number: int, faults: FaultSettings, timeout: float
) -> Attempt | Made:
    """Make the call under faults, seeded by request and attempt so a resume meets the same. Delays are not real."""
    in_burst = random.Random(f"{faults.seed}/{request}").random() < faults.burst
    dice = random.Random(f"{faults.seed}/{request}/{number}")
    if dice.random() < faults.rate_limit_in_burst and in_burst:
        return replace(unbilled(Failure(Reason.RATE_LIMITED, "an injected 429", wait=0)), fault="rate_limit")
    attempt = await call()
    if not attempt or not attempt.reply:
        return attempt
    if dice.random() < faults.truncation:
        reply = _cut(attempt.reply, dice)
        return replace(attempt, reply=reply, fault="truncation" if reply.finish == "length" else "hidden_truncation")
    if dice.random() < faults.spike:
        attempt = replace(attempt, seconds=attempt.seconds + faults.spike_seconds, fault="latency_spike")
        if attempt.seconds > timeout:
            return replace(attempt.failing(Failure(Reason.TIMEOUT, "an injected delay", wait=0)), seconds=timeout)
    return attempt


def _cut(reply: Reply, dice: random.Random) -> Reply:
    """Cut the reply short. Half of the cut tool calls still claim to be complete."""
    if not reply.tool_calls or len((last := reply.tool_calls[-1]).arguments.strip()) < 2:
        return replace(reply, text=reply.text[: len(reply.text) // 2], finish="length", cut_early=True)
    whole = last.arguments.strip()
    cut = ToolCall(last.name, whole[: dice.randrange(1, len(whole))])
    return replace(reply, tool_calls=(*reply.tool_calls[:-1], cut), finish=dice.choice(("length", "stop")))
