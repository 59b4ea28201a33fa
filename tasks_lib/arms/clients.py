"""The client under test in a shadow run: the code that reads a reply and acts on it, or turns it down."""

import importlib
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from msgspec.structs import replace

from pitbird.tasks_lib.arms.wire.chat import as_completion
from pitbird.tasks_lib.grading.usability import unusable
from pitbird.tasks_lib.model import Attempt, Failure, Json, PitbirdError, Reason, Reply

GUARDED_RETRIES = 2

Client = Callable[[Reply, Sequence[Json]], str | None]  # None if it goes on with the reply; else why it does not


def apply_client(client: Client, attempt: Attempt, tools: Sequence[Json]) -> Attempt:
    """Make a reply that the client turns down a failure to retry, and mark a damaged one that it acts on."""
    if not (reply := attempt.reply):
        return attempt
    if reply.finish in ("refused", "context_overflow", "malformed"):
        return attempt
    try:
        broken, why = unusable(reply, tools), client(reply, tools)
    except Exception as error:  # the reply is paid for, so its cost must reach the journal
        return attempt.failing(Failure(Reason.GRADER_CRASHED, ascii(error)[:300], "give_up"))
    if why:
        return attempt.failing(Failure(broken[0] if broken else Reason.CLIENT_REFUSED, why, wait=0))
    return replace(attempt, reply=replace(reply, damage=broken[1])) if broken and reply.tool_calls else attempt


def guarded(reply: Reply, tools: Sequence[Json]) -> str | None:
    broken = unusable(reply, tools)
    return broken[1] if broken else None


def load_client(name: str, root: Path) -> Client:
    """Load a client. MODULE:FUNCTION gets a completion as a dict, and turns it down by raising or returning None."""
    if name in ("guarded", "blind"):
        return guarded if name == "guarded" else lambda reply, tools: None
    module, _, function = name.partition(":")
    if str(root) not in sys.path:
        sys.path.append(str(root))
    try:
        parse = getattr(importlib.import_module(module), function)
    except Exception as error:
        fix = "Use guarded, blind, or MODULE:FUNCTION for a module in this folder."
        raise PitbirdError("--client", f"{name!r} cannot be loaded ({error!r})", fix) from None

    def client(reply: Reply, tools: Sequence[Json]) -> str | None:
        try:
            return f"{name} returned None" if parse(as_completion(reply)) is None and reply.tool_calls else None
        except Exception as error:
            return f"{name} raised {error!r}"[:300] if reply.tool_calls else None

    return client
