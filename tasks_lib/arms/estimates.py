"""The most that one call can cost, and a guess at what it will."""

import re
from functools import lru_cache

import msgspec

from pitbird.tasks_lib.arms.output_limit import MOST_TOKENS, OutputLimit
from pitbird.tasks_lib.arms.prices import worst_cost
from pitbird.tasks_lib.model import AgentArm, Arm, Case, CodeCase, Estimate, Json, Price, PromptCase, Reservation, Usage

UNBOUNDED_TOKENS = 131_072  # the most that a model is taken to reason, where the output limit does not stop it
AGENT_OVERSHOOT = 2  # an agent learns that it is over its budget only when a turn has been paid for
TEMPLATE_TOKENS, TOOL_TEMPLATE_TOKENS = 64, 600
IMAGE_TOKENS, LARGEST_IMAGE_TOKENS = 5000, 50_000
USUAL_BYTES_PER_TOKEN = 4
FEWEST_TOKENS, SHORT_REPLY_TOKENS, USUAL_REPLY_TOKENS = 10, 50, 200
USUAL_DIFF_TOKENS, USUAL_REASONING_TOKENS = 1000, 2000
ATTACHMENT_BYTES_PER_TOKEN = 50  # usual for audio and PDFs
ATTACHMENT = re.compile(rb'"(?:url|image_url|data|file_data)":"(?:data:([\w.+-]+)/[^",]{0,100},)?[A-Za-z0-9+/=]{100,}"')
IMAGE = re.compile(rb'"image_url":')


def prompt_tokens(body: Json) -> int:
    return _prompt_tokens(body.get("messages") or body.get("input"), body.get("tools"), body.get("system"))[0]


def _prompt_tokens(messages: object, tools: object, options: object) -> tuple[int, int]:
    """Bound the prompt's tokens, with attachments at their usual size and at their largest.

    No tokenizer makes more than one token of a byte, so bytes bound the text for every model.
    """
    sent = msgspec.json.encode([messages, tools, options])
    text, images, other_bytes = len(sent) + TEMPLATE_TOKENS + TOOL_TEMPLATE_TOKENS * bool(tools), 0, 0
    if b'"content":[' in sent:
        images = len(IMAGE.findall(sent))
        for attachment in ATTACHMENT.finditer(sent):
            size = attachment.end() - attachment.start()
            text, other_bytes = text - size, other_bytes + size * (attachment[1] != b"image")
    usual = images * IMAGE_TOKENS + other_bytes // ATTACHMENT_BYTES_PER_TOKEN
    return text + usual, text + images * LARGEST_IMAGE_TOKENS + other_bytes


def _case_tokens(arm: Arm, case: Case) -> tuple[int, int]:
    return _prompt_tokens(case.asked_by(arm).messages, case.tools, case.response_format or case.request_options)


def estimate_call(arm: Arm, case: Case, limit: int | None = None) -> Estimate:
    if not arm.base_url:
        return Estimate(Reservation(), Reservation(), Reservation())
    if isinstance(arm, AgentArm):
        return _estimate_agent(arm)
    return _estimate(*_case_tokens(arm, case), limit or OutputLimit(arm).for_case(case), arm.price)


@lru_cache(maxsize=4096)
def _estimate(usual: int, largest: int, limit: int, price: Price | None) -> Estimate:
    def costing(prompt: int, output: int) -> Reservation:
        return Reservation(worst_cost(prompt, output, price), prompt + output)

    return Estimate(costing(usual, limit), costing(largest, limit), costing(largest, limit + UNBOUNDED_TOKENS))


def guess_usage(arm: Arm, case: Case) -> Usage:
    """What a call may use, where no run has shown it."""
    prompt = _case_tokens(arm, case)[0] // USUAL_BYTES_PER_TOKEN
    output = (
        USUAL_DIFF_TOKENS if isinstance(case, CodeCase) else SHORT_REPLY_TOKENS if case.tools else USUAL_REPLY_TOKENS
    )
    if isinstance(case, PromptCase) and (whole := (case.checks or {}).get("expected")):
        output = FEWEST_TOKENS + len(whole) // USUAL_BYTES_PER_TOKEN
    output += USUAL_REASONING_TOKENS * (arm.effort not in (None, "none", "minimal"))
    return Usage(prompt, min(output, OutputLimit(arm).for_case(case)))


def _estimate_agent(arm: AgentArm) -> Estimate:
    trial = Reservation(AGENT_OVERSHOOT * arm.trial_budget_usd * arm.priced, AGENT_OVERSHOOT * arm.trial_tokens)
    longest_turn = Reservation(worst_cost(0, MOST_TOKENS, arm.price) or trial.usd, MOST_TOKENS)
    return Estimate(trial, trial + longest_turn, trial + longest_turn)
