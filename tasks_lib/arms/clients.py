"""The client under test in a shadow run: the code that reads a reply and acts on it, or turns it down."""

import importlib
import sys
from collections.abc import Callable
from pathlib import Path

from msgspec.structs import replace

from pitbird.tasks_lib.arms.wire.chat import as_completion
from pitbird.tasks_lib.grading.contract import damage, wanted_schema
from pitbird.tasks_lib.model import Attempt, Case, Failure, PitbirdError, Reason, Reply

GUARDED_RETRIES = 2

Client = Callable[[Reply, Case], str | None]  # None if it goes on with the reply; else why it does not


def apply_client(client: Client, attempt: Attempt, case: Case) -> Attempt:
    """Make a reply that the client turns down a failure to retry, and mark a damaged call or JSON that it acts on."""
    if not (reply := attempt.reply):
        return attempt
    if reply.finish in ("refused", "context_overflow", "malformed"):
        return attempt
    try:
        broken = damage(reply, case)
        why = broken and broken[1] if client is guarded else client(reply, case)
    except Exception as error:  # the reply is paid for, so its cost must reach the journal
        return attempt.failing(Failure(Reason.GRADER_CRASHED, ascii(error)[:300], "give_up"))
    if why:
        return attempt.failing(Failure(broken[0] if broken else Reason.CLIENT_REFUSED, why, wait=0))
    return replace(attempt, reply=replace(reply, damage=broken[1])) if broken and _is_acted_on(reply, case) else attempt


def guarded(reply: Reply, case: Case) -> str | None:
    broken = damage(reply, case)
    return broken[1] if broken else None


def _is_acted_on(reply: Reply, case: Case) -> bool:
    return bool(reply.tool_calls) or wanted_schema(case) is not None


def load_client(name: str, root: Path) -> Client:
    """Load a client. MODULE:FUNCTION gets a completion as a dict, and turns it down by raising or returning None."""
    if name in ("guarded", "blind"):
        return guarded if name == "guarded" else lambda reply, case: None
    module, _, function = name.partition(":")
    if str(root) not in sys.path:
        sys.path.append(str(root))
    try:
        parse = getattr(importlib.import_module(module), function)
    except Exception as error:
        fix = "Use guarded, blind, or MODULE:FUNCTION for a module in this folder."
        raise PitbirdError("--client", f"{name!r} cannot be loaded ({error!r})", fix) from None

    def client(reply: Reply, case: Case) -> str | None:
        try:
            why = f"{name} returned None" if parse(as_completion(reply)) is None else None
        except Exception as error:
            why = f"{name} raised {error!r}"[:300]
        # A parser of tool calls fails on any other reply, so JSON is turned down only if it is damaged too.
        return why if reply.tool_calls or (_is_acted_on(reply, case) and damage(reply, case)) else None

    return client
