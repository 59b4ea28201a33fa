"""What a trial leaves behind: its attempts, a grade and a row."""

import operator
from datetime import datetime
from typing import Literal, NamedTuple, get_args

from msgspec.structs import astuple, replace

from pitbird.tasks_lib.model.record import Record

Outcome = Literal["pass", "soft_fail", "hard_fail", "error", "skipped", "unchecked"]
OUTCOMES: tuple[str, ...] = get_args(Outcome)
FAILED = ("soft_fail", "hard_fail")
UNGRADED = ("error", "skipped")
Finish = Literal["stop", "length", "refused", "context_overflow", "malformed", "looping"]
# What a reply shows of whether the output limit bounds the bill, from the weakest evidence to the strongest.
Bound = Literal["assumed", "doubtful", "shown", "broken"]
MAX_TRIAL_USD, MAX_TRIAL_TOKENS = 10_000, 1_000_000_000


class Key(NamedTuple):
    """One trial of a run."""

    arm: str
    case_id: str
    repeat: int


class Usage(Record, frozen=True):
    """Token counts. `input` includes the cached and cache-written tokens; `output` includes reasoning."""

    input: int = 0
    output: int = 0
    cached: int = 0
    cache_written: int = 0
    cache_written_1h: int = 0  # the part of `cache_written` that is kept for longer, at a higher price

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(*map(operator.add, astuple(self), astuple(other)))

    @property
    def total(self) -> int:
        return self.input + self.output


class ToolCall(Record, frozen=True):
    name: str
    arguments: str  # as sent, since a cut-off call is not JSON


class Reply(Record, frozen=True):
    """Something the model did, and so something to grade."""

    text: str = ""
    reasoning: str | None = None
    tool_calls: tuple[ToolCall, ...] = ()
    finish: Finish = "stop"
    at_limit: bool = False  # it used every token it was allowed, whatever `finish` claims
    served_model: str | None = None
    provider: str | None = None
    fingerprint: str | None = None
    edits: bytes | None = None  # an agent's changes, as a git patch
    limit: str | None = None  # what stopped an agent
    turns: int | None = None
    cli_version: str | None = None
    damage: str | None = None  # in a shadow run: what is wrong with a reply that the client acted on anyway
    is_refusal: bool = False  # the text is the model's own refusal, and not a filter's message or what it cut short
    cut_early: bool = False  # something other than the output limit of its request cut it
    leaks_thinking: bool = False  # its thinking came in its text, where an application would show it


class Failure(Record, frozen=True):
    """No reply to grade. To `grow` is to ask again with a larger output limit."""

    reason: str
    detail: str = ""
    then: Literal["retry", "grow", "give_up", "stop_arm"] = "retry"
    wait: float | None = None


class Attempt(Record, frozen=True):
    """One call. `usage` and `cost` are None when the endpoint may have billed an unknown amount."""

    reply: Reply | None = None
    failure: Failure | None = None
    usage: Usage | None = None
    cost: float | None = None
    seconds: float = 0.0
    raw: str = ""
    adapted: tuple[str, ...] = ()
    fault: str | None = None  # injected by a shadow run
    at_most: float | None = None  # for the budget, where the tokens are known and their price is not
    bound: Bound | None = None
    first_token_seconds: float | None = None  # if it was streamed

    def failing(self, failure: Failure) -> "Attempt":
        """This attempt and its cost, with its reply set aside."""
        return replace(self, reply=None, failure=failure)

    @property
    def needs_more_tokens(self) -> bool:
        """Whether the reply was cut at an output limit that pitbird chose, and may raise."""
        return bool(self.failure and self.failure.then == "grow")

    @property
    def shows_billing(self) -> bool:
        """Whether the model ran. An error, or a prompt that was turned down, tells nothing of what a reply costs."""
        if self.needs_more_tokens:
            return False
        return bool(self.usage and self.usage.total) or bool(self.reply and self.reply.finish in ("stop", "length"))


def credible(cost: float | None) -> float | None:
    return cost if cost is not None and 0 <= cost <= MAX_TRIAL_USD else None


def unbilled(failure: Failure, raw: str = "") -> Attempt:
    return Attempt(failure=failure, usage=Usage(), cost=0.0, raw=raw)


class Grade(Record, frozen=True):
    outcome: Outcome
    reason: str = ""
    detail: str = ""
    patch: Literal["as_written", "repaired", "invalid"] | None = None
    diff: str | None = None
    strayed: tuple[str, ...] = ()  # the files that it edits, and the reference does not
    right_fields: tuple[str, ...] = ()


class Trial(Record, frozen=True):
    """A row of the `trials` table."""

    run_id: str
    suite: str
    arm: str
    model: str
    cli_version: str
    case_id: str
    repeat: int
    outcome: Outcome
    checked: bool
    attempts: int
    reason: str | None = None
    detail: str | None = None
    served_model: str | None = None
    provider: str | None = None
    fingerprint: str | None = None
    answer: str | None = None
    reasoning: str | None = None
    tool_calls: tuple[ToolCall, ...] | None = None
    diff: str | None = None
    patch: str | None = None
    turns: int | None = None
    fault: str | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost_usd: float | None = None
    seconds: float | None = None
    total_seconds: float | None = None
    started_at: datetime | None = None
    reused_from: str | None = None
    reused_cost_usd: float | None = None
    strayed: tuple[str, ...] | None = None
    fields: dict[str, bool] | None = None
    first_token_seconds: float | None = None
    sampled: bool | None = None  # in the proxy: whether the request was drawn to be compared
