"""What one arm's endpoint turned out to accept, and what to change when it rejects a request's form."""

import re

from pitbird.tasks_lib.arms.adaptations import UNSUPPORTED, Adaptation, names, of_history, of_streaming
from pitbird.tasks_lib.arms.estimates import prompt_tokens
from pitbird.tasks_lib.arms.failures import CUT, OVER_RATE_ALONE, OVERFLOW
from pitbird.tasks_lib.arms.wire import chat, messages, responses
from pitbird.tasks_lib.arms.wire.apis import Api, merged, own_fields
from pitbird.tasks_lib.arms.wire.chat import LIMIT_FIELDS, limit_in
from pitbird.tasks_lib.arms.wire.errors import ApiError
from pitbird.tasks_lib.arms.wire.parts import without
from pitbird.tasks_lib.model import ApiArm, Json

SMALLEST_LIMIT = 256
MOST_ADAPTATIONS = 100
# Without these, a request still asks the same thing.
OPTIONAL = (
    *("top_p", "top_k", "min_p", "temperature", "stop", "seed", "frequency_penalty", "presence_penalty", "logit_bias"),
    *("repetition_penalty", "top_logprobs", "logprobs", "parallel_tool_calls", "reasoning_effort", "user", "store"),
    "verbosity",
)
NAMES_THE_LIMIT = re.compile(r"max_?(?:completion_?|new_?|output_?)?tokens|\d+ (?:in the )?(?:completion|output)", re.I)
TOO_HIGH = re.compile(r"too large|at most|less than|greater than|range|exceed|maximum|<=| > ", re.I)
CONTEXT = re.compile(r"(?:context length (?:is|of)(?: only)?|context limit of) (\d+)")
PROMPT_AND_CONTEXT = re.compile(r"(\d+) \+ \d+ > (\d+)")
NEEDS_RESPONSES = re.compile(r"(?:use|only)\b[^.]{0,40}(?:v1/responses|responses (?:api|endpoint))", re.I)
TO_RESPONSES = Adaptation(
    "it is called through Responses, because the endpoint requires that", responses.from_chat, "api"
)
ALLOWANCE = re.compile(r"Limit (\d+), Requested (\d+)", re.I)


class Dialect:
    def __init__(self, arm: ApiArm, api: Api, may_move: bool) -> None:
        """With `may_move`, a request that the endpoint takes only as Responses is sent so."""
        self.arm, self.api, self.may_move = arm, api, may_move and api is chat
        self.own_fields = own_fields(arm, api)
        self.learned: dict[str, Adaptation] = {}
        self.notes: dict[str, None] = {}

    def api_of(self, body: Json) -> Api:
        return responses if self.api is chat and "messages" not in body else self.api

    def finish(self, body: Json, limit: int | None) -> tuple[Json, bool]:
        """The body to send, and whether its output limit was lowered by guesswork."""
        body = merged(body, self.own_fields) | ({self.api.LIMIT: limit} if limit else {})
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
        if self.may_move and "messages" in body and error.status in (400, 404) and error.says(NEEDS_RESPONSES):
            return TO_RESPONSES
        if found := of_streaming(body, error):
            return found
        if error.status in (413, 429):
            return _within_allowance(body, error)
        if error.status not in (400, 422):
            return None
        options = (of_history(error), _of_the_limit(body, error, self.api is messages), self._of_a_field(body, error))
        return next((found for found in options if found and found.apply(body) != body), None)

    def rejected_setting(self, error: ApiError) -> str | None:
        """The arm's own setting that the error is about. Leaving it out would measure something else."""
        if self.arm.effort and names(error, "reasoning_effort"):
            return "`effort`"
        return next((f"`extra_body.{field}`" for field in self.arm.extra_body if names(error, field, True)), None)

    def _of_a_field(self, body: Json, error: ApiError) -> Adaptation | None:
        effort_is_set = bool(self.arm.effort) or "reasoning_effort" in self.arm.extra_body
        if "top_p must be 1" in error.message:
            note = "top_p is 1, because the endpoint requires that at temperature 0"
            return Adaptation(note, lambda b: b | {"top_p": 1} if b.get("temperature") == 0 else b, "greedy")
        if "set reasoning_effort to 'none'" in error.message and not effort_is_set:
            note = "reasoning is turned off for requests with tools, because the endpoint rejects the two together"
            return Adaptation(note, lambda b: b | {"reasoning_effort": "none"} if b.get("tools") else b, "tools")
        named = [field for field in OPTIONAL if field in body and names(error, field)]
        field = next((field for field in named if field in error.fields), next(iter(named), None))
        if field is None or (field == "reasoning_effort" and effort_is_set):
            return None
        note, value = f"{field} is left out, because the endpoint rejects it", body[field]
        if UNSUPPORTED.search(error.message):
            return Adaptation(note, lambda body: without(body, field), field)
        return Adaptation(note, lambda b: without(b, field) if b.get(field) == value else b, f"{field}={value}")


def _at_most(body: Json, most: int) -> Json:
    return body | {field: min(body[field], most) for field in LIMIT_FIELDS if field in body}


def _renamed(body: Json) -> Json:
    return {"max_completion_tokens" if name == "max_tokens" else name: value for name, value in body.items()}


def _of_the_limit(body: Json, error: ApiError, is_required: bool) -> Adaptation | None:
    limit, said = limit_in(body), error.message
    if not limit or not (NAMES_THE_LIMIT.search(said) or set(LIMIT_FIELDS) & set(error.fields)):
        return None
    if OVERFLOW.wording.search(said) and is_required:
        room = int(sizes[2]) - int(sizes[1]) if (sizes := PROMPT_AND_CONTEXT.search(said)) else limit // 2
        note = "the output limit is lowered, because with the prompt it is over the context window"
        return Adaptation(note, lambda body: _at_most(body, max(room, 1)), guessed=not sizes)
    if OVERFLOW.wording.search(said):
        # With no limit the server uses what the prompt leaves of its context, which is less than was asked for.
        note = "the output limit is left to the endpoint, because with the prompt it is over the context window"
        context = int(stated[1]) if (stated := CONTEXT.search(said)) else None
        if not context or context > limit:
            return Adaptation(note, lambda body: without(body, *LIMIT_FIELDS))
        return Adaptation(note, lambda b: without(b, *LIMIT_FIELDS) if (limit_in(b) or 0) >= context else b, "context")
    if CUT.wording.search(said):
        return None
    if TOO_HIGH.search(said):
        numbers = (int(number.replace(",", "")) for number in re.findall(r"(?<![\w.-])\d[\d,]{2,12}(?![\w-])", said))
        highest = max((number for number in numbers if SMALLEST_LIMIT <= number < limit), default=None)
        most = highest - ("exclusive" in said) if highest else max(limit // 2, SMALLEST_LIMIT)
        note = "the output limit is lowered, because the endpoint rejects it as too high"
        return Adaptation(note, lambda body: _at_most(body, most), "limit", guessed=not highest)
    if UNSUPPORTED.search(said) and not is_required:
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
