"""What an endpoint's error means: the model's fault, worth a retry, or the end of the arm."""

import re
import time
from collections.abc import Mapping
from email.utils import parsedate_to_datetime

from pitbird.tasks_lib.records import Failure, Reply

LONGEST_WAIT = 60.0
SET_UP_FAULTS = ("quota", "auth", "unknown_model", "wrong_url")

QUOTA = re.compile(
    r"insufficient[_ ](quota|credits?|balance|funds)|credit balance|billing[_ ](hard[_ ]limit|not[_ ]active)"
    r"|budget[_ ](has been )?exceeded|out of credits",
    re.I,
)
OVERFLOW = re.compile(
    r"context[_ -](length|window|size)|prompt is too long|input is too long|too many (input )?tokens"
    r"|maximum (prompt|model) length|exceeds the maximum number of tokens|reduce the length",
    re.I,
)
DECLINED = re.compile(
    r"content[_ ]?(policy|filter|management)|\bmoderation|was flagged|invalid_prompt|safety (system|filter)"
    r"|prohibited_content|data_inspection_failed",
    re.I,
)
NO_MODEL = re.compile(
    r"model_not_found|(unknown|invalid|no such) model|not a valid model|model\b.{0,100}(does not exist"
    r"|not found|decommissioned)",
    re.I,
)
RATE = re.compile(r"rate[_ -]?limit|too many requests|resource_exhausted", re.I)
AUTH = re.compile(r"invalid[_ ](x-)?api[_ -]key|api key not valid|authentication[_ ]error|unauthori[sz]ed", re.I)


def classify(status: int, said: str, wait: float | None = None) -> Failure | Reply:
    """`said` is the error's text. A Reply comes back where the model, and not the service, caused it."""
    detail = f"HTTP {status}: {' '.join(said.split())[:400]}"
    if status == 402 or QUOTA.search(said):
        return Failure("quota", detail, "stop_arm")
    if status == 429 or RATE.search(said):
        return Failure("rate_limited", detail, wait=wait)
    if status == 413 or OVERFLOW.search(said):
        return Reply(text=detail, finish="context_overflow")
    if status < 500 and DECLINED.search(said):
        return Reply(text=detail, finish="refused")
    if status in (401, 403, 407) or (status < 500 and AUTH.search(said)):
        return Failure("auth", f"{detail} (check MODEL_API_KEY, or the arm's api_key_env)", "stop_arm")
    if status < 500 and NO_MODEL.search(said):
        return Failure("unknown_model", f"{detail} (check the model's id)", "stop_arm")
    if status in (404, 405) or 300 <= status < 400:
        return Failure(
            "wrong_url", f"{detail} (check the model's id and the base URL, which often ends in /v1)", "stop_arm"
        )
    if status >= 500 or status in (408, 409, 425):
        return Failure("server_error", detail, wait=wait)
    if status >= 400:
        return Failure("bad_request", detail, "give_up")
    return Failure("bad_response", detail, wait=wait)


def retry_after(headers: Mapping[str, str]) -> float | None:
    asked = headers.get("retry-after")
    try:
        if milliseconds := headers.get("retry-after-ms"):
            seconds = float(milliseconds) / 1000
        elif not asked:
            return None
        else:
            seconds = parsedate_to_datetime(asked).timestamp() - time.time() if ":" in asked else float(asked)
    except ValueError:
        return None
    return min(seconds, LONGEST_WAIT) if seconds >= 0 else None
