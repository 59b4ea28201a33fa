"""The body of a chat request, its worst-case cost, and what to change when an endpoint rejects it."""

import re

import msgspec

from pitbird.tasks_lib.arms.arm import Arm, Hold
from pitbird.tasks_lib.arms.prices import worst_cost
from pitbird.tasks_lib.cases.case import Case
from pitbird.tasks_lib.records import Json

TEXT_TOKENS = 4096
DIFF_TOKENS = 8192
SMALLEST_LIMIT = 256
AGENT_OVERSHOOT = 2  # an agent learns that it is over its budget only when a turn has been paid for
TEMPLATE_TOKENS, TOOL_TEMPLATE_TOKENS, IMAGE_TOKENS = 64, 600, 5000

UNSUPPORTED = re.compile(
    r"unsupported|not supported|does not support|not allowed|not permitted|deprecated|only .{0,30}\b1\b|unrecognized",
    re.I,
)
LIMIT_TOO_HIGH = re.compile(
    r"max_(completion_|new_|output_)?tokens.{0,120}(too large|at most|less than|range|exceed|maximum|<=| > )"
    r"|\d+ in the (completion|output)",
    re.I,
)


def output_limit(arm: Arm, case: Case) -> int:
    return arm.max_tokens or case.max_tokens or (DIFF_TOKENS if case.code else TEXT_TOKENS)


def worst_case(arm: Arm, case: Case) -> Hold:
    """No tokenizer makes more than one token of a byte, so bytes bound the prompt for every model."""
    if arm.recorded or not arm.base_url:
        return Hold()
    if arm.is_agent:
        return Hold(AGENT_OVERSHOOT * arm.trial_budget_usd * arm.priced, AGENT_OVERSHOOT * arm.trial_tokens)
    sent = msgspec.json.encode([case.messages, case.tools, case.options])
    tokens = (
        len(sent)
        + TEMPLATE_TOKENS
        + TOOL_TEMPLATE_TOKENS * bool(case.tools)
        + IMAGE_TOKENS * sent.count(b'"image_url":')
    )
    limit = output_limit(arm, case)
    return Hold(worst_cost(tokens, limit, arm.price), tokens + limit)


class Dialect:
    """What one arm's endpoint turned out to accept."""

    def __init__(self, arm: Arm) -> None:
        self.arm = arm
        self.limit_field = "max_tokens"
        self.takes_temperature = True
        self.highest_limit: int | None = None
        self.changes: dict[str, str] = {}

    def limit(self, case: Case) -> int:
        wanted = output_limit(self.arm, case)
        return min(wanted, self.highest_limit or wanted)

    def body(self, case: Case, limit: int) -> Json:
        body: Json = {"messages": case.messages}
        if case.options is not None:
            body |= case.options  # a recorded request keeps its own sampling
        elif self.arm.temperature != "default":
            body["temperature"] = self.arm.temperature
        if case.tools:
            body["tools"] = case.tools
        return self.finish(body, limit)

    def finish(self, body: Json, limit: int | None) -> Json:
        body = body | self.arm.extra_body | {"model": self.arm.model}
        if not self.takes_temperature:
            body.pop("temperature", None)
        return body | {self.limit_field: limit} if limit else body

    def adapt(self, body: Json, said: str) -> Json | None:
        """After a 400: the body to send instead, if the complaint was about something that pitbird can change."""
        field = "max_tokens" if "max_tokens" in body else "max_completion_tokens"
        limit, rest = body.get(field), {key: value for key, value in body.items() if key != field}
        if "temperature" in body and "temperature" in said.lower() and UNSUPPORTED.search(said):
            self.takes_temperature = False
            self.changes["temperature"] = "temperature is left out, because the endpoint rejects it"
        elif (
            "max_tokens" in body
            and "max_tokens" in said
            and UNSUPPORTED.search(said)
            and not LIMIT_TOO_HIGH.search(said)
        ):
            self.limit_field = "max_completion_tokens"
            self.changes["field"] = "max_completion_tokens is sent, because the endpoint rejects max_tokens"
        elif limit and limit > SMALLEST_LIMIT and LIMIT_TOO_HIGH.search(said):
            limit = max(limit // 2, SMALLEST_LIMIT)
            if "context" not in said.lower():  # else only this prompt leaves too little room
                self.highest_limit = min(limit, self.highest_limit or limit)
            self.changes["limit"] = "the output limit is lowered, because the endpoint rejects it as too high"
        else:
            return None
        return self.finish(rest, limit)
