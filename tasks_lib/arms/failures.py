"""Whose fault an endpoint's error is, and whether to retry, give up or stop the arm.

The status picks the possible causes. Among those, a code decides, and then the wording.
An error that fits none is never the model's fault.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

from pitbird.tasks_lib.arms.wire.errors import ApiError
from pitbird.tasks_lib.model import Failure, Reason, Reply

LONGEST_WAIT = 600.0
FIXES: dict[str, str] = {
    Reason.AUTH: "Check the key: MODEL_API_KEY, the arm's `api_key_env`, or the variable that --key-env names.",
    Reason.QUOTA: "Add credit or raise the limit at the provider, or wait until it resets.",
    Reason.UNKNOWN_MODEL: "Check the model's id, and that this key may use it.",
    Reason.WRONG_URL: "Check the model's id and the base URL, which often ends in /v1.",
    Reason.BAD_SETTING: "Change or remove that setting in pitbird.toml.",
    Reason.SANDBOX: "See [sandbox] in the configuration guide.",
}
SET_UP_FAULTS = tuple(FIXES)


class Cause(NamedTuple):
    reason: Reason
    codes: re.Pattern[str]
    wording: re.Pattern[str]


def _cause(reason: Reason, codes: str = "(?!)", wording: str = "(?!)") -> Cause:
    return Cause(reason, re.compile(codes), re.compile(wording, re.I))


# What the model did.
MALFORMED = _cause(Reason.MALFORMED, r"tool_use_failed|json_validate_failed|output_parse_failed")
CUT = _cause(Reason.TRUNCATED, r"max_tokens_exceeded", r"output limit was reached|max completion tokens reached")
OVERFLOW = _cause(
    Reason.CONTEXT_OVERFLOW,
    r"context_length_exceeded|exceed_context_size_error|string_too_long|\w*prompt_too_long",
    r"maximum (?:context|prompt|model) length|context ?(?:window|length|size) ?exceeded"
    r"|room in the model.s context|context length is only"
    r"|(?:exceeds?|longer than)(?: \S+){0,3} context (?:length|window|size|limit)|(?:prompt|input) is too long"
    r"|input token count.{0,20}exceeds|too many input tokens|^too many tokens"
    r"|reduce the length of the (?:messages|input|prompt)",
)
DECLINED = _cause(
    Reason.REFUSED,
    r"content_filter|refusal|\w*policy_?violation|(?:cyber|bio)_policy|data_inspection_failed",
    r"content ?(?:policy ?violation|filtering policy|management policy)"
    r"|requires moderation|was flagged|safety system|prohibited_content"
    r"|violates usage guidelines|content exists risk",
)
# What is wrong with the account or the set-up.
QUOTA = _cause(
    Reason.QUOTA,
    r"insufficient_quota|billing_\w+|budget_(?:exceeded|reached)|credit_balance_exhausted|blocked_api_access"
    r"|\w*(?:spend|usage)_limit_(?:exceeded|reached)|usage_not_included|\w*(?:perday|_daily|key_limit)[\w-]*",
    r"insufficient (?:quota|credits?|balance|funds)|credit balance|out of credits|all available credits"
    r"|budget (?:has been |limit )?(?:exceeded|reached)|(?:reached|hit|exceeded)(?: \S+){0,4} (?:usage|spend|spending)"
    r" (?:limits?|cap)|key limit exceeded|limit: 0\b|^quota exceeded\.",
)
AUTH = _cause(
    Reason.AUTH,
    r"invalid_api_key|api_key_invalid|authentication(?:_error)?|unauthenticated|permission_error"
    r"|organization_restricted|unsupported_country\w*|region_restricted",
    r"(?:incorrect|invalid|pass a valid|missing) (?:x-)?(?:api|auth)[ _-]key|api key (?:not valid|expired|is invalid)"
    r"|organization has been disabled|location is not supported|territory not supported",
)
NO_MODEL = _cause(
    Reason.UNKNOWN_MODEL,
    r"model_(?:not_found|decommissioned|deprecated|terms_required|permission_blocked\w*)|deploymentnotfound"
    r"|(?:unknown|invalid|unavailable)_model|tier_not_allowed|operationnotsupported",
    r"(?:unknown|invalid|no such) model|not a valid model|^model: \S+$|supported (?:api )?model names"
    r"|models?\b.{0,100}(?:not exist|not found|decommissioned|no longer available)|no endpoints found for",
)
# What is wrong with this request, or with the moment.
OVER_RATE_ALONE = _cause(Reason.TOO_LARGE, wording=r"^request too large for.{0,300}\blimit \d+, requested \d+")
RATE = _cause(
    Reason.RATE_LIMITED,
    r"rate_limit\w*|slow_down|resource_exhausted|\w*in_flight\w*",
    r"rate.?limit|too many requests|please wait|high demand",
)
UNSERVABLE = _cause(Reason.BAD_REQUEST, r"image_not_found", r"no endpoints found that")
BUSY = _cause(Reason.SERVER_ERROR, r"\w*overloaded\w*|server_error|api_error")
OVERLOADED = _cause(Reason.OVERLOADED, wording=r"context size has been exceeded|kv cache")
# The server does not say whether the model or its own parser is at fault.
UNPARSED = _cause(
    Reason.UNPARSED_OUTPUT,
    wording=r"^(?:error parsing tool call|failed to parse (?:input at|json|xml)|the model produced output that)",
)

BLAME = (MALFORMED, CUT, OVERFLOW, DECLINED)
ACCOUNT = (QUOTA, AUTH, NO_MODEL)
# For each status: the causes that it can have, and what it means with none of them.
BY_STATUS: dict[int, tuple[tuple[Cause, ...], Reason]] = {
    200: ((*(_cause(cause.reason, cause.codes.pattern) for cause in BLAME), *ACCOUNT, RATE, BUSY), Reason.BAD_RESPONSE),
    **dict.fromkeys((400, 422), ((*ACCOUNT, RATE, *BLAME), Reason.BAD_REQUEST)),
    **dict.fromkeys((401, 407), ((QUOTA,), Reason.AUTH)),
    402: ((_cause(Reason.RATE_LIMITED, r"\w*in_flight\w*"),), Reason.QUOTA),
    403: ((DECLINED, *ACCOUNT), Reason.FORBIDDEN),
    404: ((UNSERVABLE, NO_MODEL), Reason.WRONG_URL),
    **dict.fromkeys((*range(300, 400), 405), ((), Reason.WRONG_URL)),
    **dict.fromkeys((408, 409, 425, 498, 499), ((), Reason.SERVER_ERROR)),
    410: ((), Reason.UNKNOWN_MODEL),
    413: ((_cause(OVERFLOW.reason, OVERFLOW.codes.pattern),), Reason.TOO_LARGE),
    429: ((QUOTA, OVER_RATE_ALONE), Reason.RATE_LIMITED),
    500: ((UNPARSED, OVERLOADED), Reason.SERVER_ERROR),
}
RETRIED = (Reason.RATE_LIMITED, Reason.SERVER_ERROR, Reason.OVERLOADED, Reason.BAD_RESPONSE)


def classify(error: ApiError) -> Failure | Reply:
    """A Failure for what the service caused, or a Reply for what the model did."""
    by_class = Reason.BAD_REQUEST if 400 <= error.status < 500 else Reason.SERVER_ERROR
    causes, otherwise = BY_STATUS.get(error.status, ((), by_class))
    reason, detail = cause_of(error, causes) or otherwise, error.detail
    if error.status == 402 and error.wait is not None:
        reason = Reason.RATE_LIMITED
    if reason == Reason.MALFORMED and (error.says(CUT.wording) or CUT.wording.match(error.generation)):
        reason = Reason.TRUNCATED
    match reason:
        case Reason.MALFORMED:
            return Reply(text=error.generation or detail, finish="malformed")
        case Reason.TRUNCATED:
            return Reply(finish="length")
        case Reason.CONTEXT_OVERFLOW:
            return Reply(text=detail, finish="context_overflow")
        case Reason.REFUSED:
            return Reply(text=detail, finish="refused")
        case Reason.TOO_LARGE if not error.says(OVER_RATE_ALONE.wording):
            detail += " (a gateway or the API limits the size of a request; raise that limit, or shorten the case)"
    if reason not in RETRIED:
        return Failure(reason, detail, "stop_arm" if reason in SET_UP_FAULTS else "give_up")
    if (error.wait or 0) > LONGEST_WAIT:
        detail += f" (it asks for a wait of {(error.wait or 0) / 3600:.1f} hours)"
        return Failure(Reason.QUOTA if reason == Reason.RATE_LIMITED else Reason.OUTAGE, detail, "stop_arm")
    return Failure(reason, detail, wait=error.wait)


def cause_of(error: ApiError, causes: Sequence[Cause]) -> Reason | None:
    by_code = (cause.reason for cause in causes if any(map(cause.codes.fullmatch, error.codes)))
    return next(by_code, None) or next((cause.reason for cause in causes if error.says(cause.wording)), None)
