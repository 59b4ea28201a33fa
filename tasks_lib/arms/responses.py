"""Reading a response as an attempt: its reply or failure, its tokens and its cost."""

import re
from collections.abc import Mapping
from datetime import datetime
from typing import NamedTuple

from msgspec.structs import replace

from pitbird.tasks_lib.arms.billing import cost_of_call
from pitbird.tasks_lib.arms.failures import classify
from pitbird.tasks_lib.arms.prices import UNKNOWN_PREMIUM, worst_cost
from pitbird.tasks_lib.arms.wire.apis import Api
from pitbird.tasks_lib.arms.wire.chat import limit_in, read_reply
from pitbird.tasks_lib.arms.wire.errors import ApiError, read_error
from pitbird.tasks_lib.arms.wire.usage import read_usage, reasoning_tokens, stated_output
from pitbird.tasks_lib.model import Arm, Attempt, Bound, Failure, Json, Reason, Reply, Usage
from pitbird.tasks_lib.system.lenient_json import as_dict, as_object

GATEWAY_TIMEOUTS = (504, 524)  # the model may have finished, and billed, behind the gateway
LIMIT_SLACK = 2  # servers differ on whether the last token counts
# These vendors document that reasoning counts towards the output limit.
BOUNDS_REASONING = re.compile(
    r"https://([\w.-]+\.)?(openai\.com|openai\.azure\.com|anthropic\.com|googleapis\.com|deepseek\.com)(/|$)"
)


class SentRequest(NamedTuple):
    """The request that a response answers."""

    body: Json
    encoded: bytes = b""
    at: datetime | None = None


def read_response(
    arm: Arm, api: Api, sent: SentRequest, status: int, headers: Mapping[str, str], body: bytes
) -> tuple[Attempt, ApiError | None]:
    raw = body.decode(errors="replace")
    data = as_object(raw)
    usage, reported, limit = read_usage(data.get("usage")), as_dict(data.get("usage")), limit_in(sent.body)
    cost = cost_of_call(arm, sent.body, data, usage, sent.at)
    counts = (usage.output, stated_output(reported) or 0) if usage else (-1, -1)
    at_limit = bool(limit) and any(0 <= count - (limit or 0) <= LIMIT_SLACK for count in counts)
    if status == 200 and (reply := read_reply(api.as_chat_completion(data), at_limit, sent.encoded)):
        if limit and reply.finish == "length" and usage and 0 < usage.output < 0.9 * limit:  # 0 leaves reasoning out
            reply = replace(reply, cut_early=True)
        at_most = UNKNOWN_PREMIUM * worst_cost(usage.input, usage.output, arm.price) if usage and cost is None else 0
        bound = _bound(arm, reply, usage, reported, limit) if usage else None
        return Attempt(reply=reply, usage=usage, cost=cost, raw=raw, at_most=at_most or None, bound=bound), None
    error = read_error(status, headers, raw, sent.encoded)
    found = classify(error)
    if usage is None and not _may_be_billed(status, error, found):
        usage, cost = Usage(), 0.0
    if isinstance(found, Failure):
        return Attempt(failure=found, usage=usage, cost=cost, raw=raw[:20_000]), error
    return Attempt(reply=found, usage=usage, cost=cost, raw=raw[:20_000]), error


def _bound(arm: Arm, reply: Reply, usage: Usage, reported: Json, limit: int | None) -> Bound:
    counted_apart = reasoning_tokens(reported) and usage.output > (stated_output(reported) or 0)
    if counted_apart or (limit and usage.output > limit + LIMIT_SLACK):
        return "broken"
    if reply.at_limit and not reply.text and not reply.tool_calls:
        return "shown"
    reasons = reply.reasoning or reasoning_tokens(reported)
    return "doubtful" if reasons and not BOUNDS_REASONING.match(arm.base_url or "") else "assumed"


def _may_be_billed(status: int, error: ApiError, found: Failure | Reply) -> bool:
    """Whether the model may have written something first."""
    if isinstance(found, Reply):
        return found.finish in ("malformed", "length") or status in (200, 403)
    turned_away = error.status in (401, 402, 429) or found.reason == Reason.OVERLOADED
    may_have_run = status in (200, *GATEWAY_TIMEOUTS) and not turned_away
    return may_have_run or found.reason == Reason.UNPARSED_OUTPUT
