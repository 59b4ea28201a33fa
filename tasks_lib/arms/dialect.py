"""What one arm's endpoint turned out to accept, and what to change when it rejects a request's form."""

import re
from collections.abc import Callable
from typing import NamedTuple

from pitbird.tasks_lib.arms.estimates import prompt_tokens
from pitbird.tasks_lib.arms.failures import CUT, OVER_RATE_ALONE, OVERFLOW
from pitbird.tasks_lib.arms.wire.chat import LIMIT_FIELDS, limit_in
from pitbird.tasks_lib.arms.wire.errors import ApiError
from pitbird.tasks_lib.model import ApiArm, Json

SMALLEST_LIMIT = 256
MOST_ADAPTATIONS = 100
# Without these, a request still asks the same thing.
OPTIONAL = (
    *("top_p", "top_k", "min_p", "temperature", "stop", "seed", "frequency_penalty", "presence_penalty", "logit_bias"),
    *("repetition_penalty", "top_logprobs", "logprobs", "parallel_tool_calls", "reasoning_effort", "user", "store"),
)
UNSUPPORTED = re.compile(
    r"unsupported|not supported|does not support|not allowed|not permitted|deprecated|unrecognized|unknown"
    r"|cannot both",
    re.I,
)
NAMES_THE_LIMIT = re.compile(r"max_?(?:completion_?|new_?|output_?)?tokens|\d+ (?:in the )?(?:completion|output)", re.I)
TOO_HIGH = re.compile(r"too large|at most|less than|greater than|range|exceed|maximum|<=| > ", re.I)
NAMES_THE_EFFORT = re.compile(r"reasoning[_ ]?effort|thinking level|support thinking|reasoning is mandatory", re.I)
CONTEXT = re.compile(r"(?:context length (?:is|of)(?: only)?|context limit of) (\d+)")
ALLOWANCE = re.compile(r"Limit (\d+), Requested (\d+)", re.I)


class Adaptation(NamedTuple):
    """A change to a request. `key` names it among the arm's; with none, it is for one request only."""

    note: str
    apply: Callable[[Json], Json]
    key: str | None = None
    guessed: bool = False  # it lowers the output limit to a figure that the endpoint did not state


class Dialect:
    def __init__(self, arm: ApiArm) -> None:
        self.arm = arm
        self.learned: dict[str, Adaptation] = {}
        self.notes: dict[str, None] = {}

    def finish(self, body: Json, limit: int | None) -> tuple[Json, bool]:
        """The body to send, and whether its output limit was lowered by guesswork."""
        body = body | self.arm.own_fields | {"model": self.arm.model} | ({"max_tokens": limit} if limit else {})
        guessed = False
        for adaptation in self.learned.values():
            body, before = adaptation.apply(body), limit_in(body)
            guessed |= adaptation.guessed and limit_in(body) != before
        return body, guessed

    def learn(self, adaptation: Adaptation) -> None:
        """Keep an adaptation that was seen to help."""
        self.notes[adaptation.note] = None
        if adaptation.key and (adaptation.key in self.learned or len(self.learned) < MOST_ADAPTATIONS):
            self.learned[adaptation.key] = adaptation

    def adaptation_for(self, body: Json, error: ApiError) -> Adaptation | None:
        if error.status in (413, 429):
            return _within_allowance(body, error)
        if error.status not in (400, 422):
            return None
        found = _of_the_limit(body, error) or self._of_a_field(body, error)
        return found if found and found.apply(body) != body else None

    def rejected_setting(self, error: ApiError) -> str | None:
        """The arm's own setting that the error is about. Leaving it out would measure something else."""
        if self.arm.effort and _names(error, "reasoning_effort"):
            return "`effort`"
        return next((f"`extra_body.{field}`" for field in self.arm.extra_body if _names(error, field, True)), None)

    def _of_a_field(self, body: Json, error: ApiError) -> Adaptation | None:
        effort_is_set = bool(self.arm.effort) or "reasoning_effort" in self.arm.extra_body
        if "top_p must be 1" in error.message:
            note = "top_p is 1, because the endpoint requires that at temperature 0"
            return Adaptation(note, lambda b: b | {"top_p": 1} if b.get("temperature") == 0 else b, "greedy")
        if "set reasoning_effort to 'none'" in error.message and not effort_is_set:
            note = "reasoning is turned off for requests with tools, because the endpoint rejects the two together"
            return Adaptation(note, lambda b: b | {"reasoning_effort": "none"} if b.get("tools") else b, "tools")
        named = [field for field in OPTIONAL if field in body and _names(error, field)]
        field = next((field for field in named if field in error.fields), next(iter(named), None))
        if field is None or (field == "reasoning_effort" and effort_is_set):
            return None
        note, value = f"{field} is left out, because the endpoint rejects it", body[field]
        if UNSUPPORTED.search(error.message):
            return Adaptation(note, lambda body: _without(body, field), field)
        return Adaptation(note, lambda b: _without(b, field) if b.get(field) == value else b, f"{field}={value}")


def _names(error: ApiError, field: str, exactly: bool = False) -> bool:
    """Whether the error names a field, as top_p, topP or top-p. With `exactly`, an ordinary word must be quoted."""
    if field in error.fields or (field == "reasoning_effort" and NAMES_THE_EFFORT.search(error.message)):
        return True
    name = re.escape(field).replace("_", "[_-]?")
    return bool(re.search(rf"[`'\"]{name}\b" if exactly and "_" not in field else rf"\b{name}\b", error.message, re.I))


def _without(body: Json, *fields: str) -> Json:
    return {name: value for name, value in body.items() if name not in fields}


def _at_most(body: Json, most: int) -> Json:
    return body | {field: min(body[field], most) for field in LIMIT_FIELDS if field in body}


def _renamed(body: Json) -> Json:
    return {"max_completion_tokens" if name == "max_tokens" else name: value for name, value in body.items()}


def _of_the_limit(body: Json, error: ApiError) -> Adaptation | None:
    limit, said = limit_in(body), error.message
    if not limit or not (NAMES_THE_LIMIT.search(said) or set(LIMIT_FIELDS) & set(error.fields)):
        return None
    if OVERFLOW.wording.search(said):
        # With no limit the server uses what the prompt leaves of its context, which is less than was asked for.
        note = "the output limit is left to the endpoint, because with the prompt it is over the context window"
        context = int(stated[1]) if (stated := CONTEXT.search(said)) else None
        if not context or context > limit:
            return Adaptation(note, lambda body: _without(body, *LIMIT_FIELDS))
        return Adaptation(note, lambda b: _without(b, *LIMIT_FIELDS) if (limit_in(b) or 0) >= context else b, "context")
    if CUT.wording.search(said):
        return None
    if TOO_HIGH.search(said):
        numbers = (int(number.replace(",", "")) for number in re.findall(r"(?<![\w.-])\d[\d,]{2,12}(?![\w-])", said))
        highest = max((number for number in numbers if SMALLEST_LIMIT <= number < limit), default=None)
        most = highest - ("exclusive" in said) if highest else max(limit // 2, SMALLEST_LIMIT)
        note = "the output limit is lowered, because the endpoint rejects it as too high"
        return Adaptation(note, lambda body: _at_most(body, most), "limit", guessed=not highest)
    if UNSUPPORTED.search(said):
        return Adaptation("max_completion_tokens is sent, because the endpoint rejects max_tokens", _renamed, "name")
    return None


def _within_allowance(body: Json, error: ApiError) -> Adaptation | None:
    """Lower the output limit, where it and the prompt together are over a plan's tokens per minute."""
    limit, figures = limit_in(body), ALLOWANCE.search(error.message)
    if not (limit and figures and error.says(OVER_RATE_ALONE.wording)):
        return None
    allowed, counted = int(figures[1]), 0 if "output tokens per" in error.message else int(figures[2]) - limit
    share = 1.1 * max(counted, 0) / prompt_tokens(body)  # the endpoint's count, for each token that pitbird allows for

    def fitted(body: Json) -> Json:
        return _at_most(body, max(allowed - int(share * prompt_tokens(body)) - 64, SMALLEST_LIMIT))

    note = "the output limit is lowered, because the endpoint counts it against a rate limit"
    fits = counted + SMALLEST_LIMIT <= allowed and fitted(body) != body
    return Adaptation(note, fitted, "allowance", guessed=True) if fits else None
