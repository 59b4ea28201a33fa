"""Whether an application could act on a reply: it is usable, and does what its own request demands."""

import re

from pitbird.tasks_lib.grading.checks.json_schema import NOT_JSON, json_in
from pitbird.tasks_lib.grading.patterns import violation
from pitbird.tasks_lib.grading.usability import unusable
from pitbird.tasks_lib.model import Case, Json, Reason, Reply
from pitbird.tasks_lib.system.lenient_json import as_dict, as_list

# How open models write a call, which their server should have taken out of the text.
CALL_MARKERS = (
    *("<tool_call>", "<|tool_call", "<|python_tag|>", "<function=", "<function_calls>", "[TOOL_CALLS]"),
    "<\uff5ctool\u2581call",
)
CALL_IN_TEXT = re.compile(rf"(?<![`'\"])(?:{'|'.join(map(re.escape, CALL_MARKERS))})")


def wanted_schema(case: Case) -> Json | None:
    """The schema of the JSON that the request asks for, if it does."""
    wanted = as_dict((case.request_options or {}).get("response_format"))
    if wanted.get("type") == "json_schema":
        return as_dict(as_dict(wanted.get("json_schema")).get("schema"))
    return {"type": "object"} if wanted.get("type") == "json_object" else None


def needs_a_call(case: Case) -> bool:
    choice = (case.request_options or {}).get("tool_choice")
    mode = as_dict(as_dict(choice).get("allowed_tools")).get("mode")
    return bool(case.tools) and (mode == "required" if mode else choice == "required" or bool(_name_in(choice)))


def is_cut_as_asked(reply: Reply, case: Case) -> bool:
    """Whether it is prose that the caller's own limit ended, which that caller expects."""
    is_prose = bool(reply.text.strip()) and not (reply.tool_calls or needs_a_call(case)) and wanted_schema(case) is None
    return is_prose and reply.finish == "length" and bool(case.max_tokens) and not reply.cut_early


def damage(reply: Reply, case: Case) -> tuple[str, str] | None:
    """Why the reply must not be served, and a detail."""
    broken = unusable(reply, case.tools)
    if broken and not (broken[0] == Reason.TRUNCATED and is_cut_as_asked(reply, case)):
        return broken
    if reply.leaks_thinking:
        return Reason.LEAKED_THINKING, "its thinking is in its text; turn on the server's reasoning parser"
    marker = CALL_IN_TEXT.search(reply.text) if case.tools and not reply.tool_calls else None
    if marker and marker[0] not in case.prompt:
        return Reason.UNPARSED_CALL, "a tool call is in its text; turn on the server's tool parser"
    if problem := _against_the_choice(reply, case):
        return Reason.IGNORED_TOOL_CHOICE, problem
    if (schema := wanted_schema(case)) is None or reply.tool_calls:
        return None
    if (value := json_in(reply.text, fenced=False)) is NOT_JSON:
        return (
            Reason.TRUNCATED if reply.at_limit else Reason.IGNORED_FORMAT,
            "the reply is not the JSON that was asked for",
        )
    return (Reason.IGNORED_FORMAT, f"it breaks `response_format`: {how}") if (how := violation(schema, value)) else None


def may_open_a_call(start: str, case: Case) -> bool:
    """Whether a reply that starts so opens with a tool call in its text, or still could."""
    text = start.lstrip()
    return bool(case.tools) and any(marker.startswith(text) or text.startswith(marker) for marker in CALL_MARKERS)


def _name_in(tool: object) -> object:
    return as_dict(as_dict(tool).get("function") or as_dict(tool).get("custom")).get("name")


def _against_the_choice(reply: Reply, case: Case) -> str | None:
    options, calls = case.request_options or {}, reply.tool_calls
    choice = options.get("tool_choice")
    if not calls:
        return "`tool_choice` requires a tool call, and the reply has none" if needs_a_call(case) else None
    if choice == "none":
        return "`tool_choice` is none, and the reply calls a tool"
    if calls[1:] and options.get("parallel_tool_calls") is False:
        return f"`parallel_tool_calls` is false, and the reply makes {len(calls)} calls"
    listed = as_list(as_dict(as_dict(choice).get("allowed_tools")).get("tools"))
    allowed = list(filter(None, map(_name_in, listed or [choice])))
    stray = next((call.name for call in calls if allowed and call.name not in allowed), None)
    return None if stray is None else f"`tool_choice` does not allow {stray!r}"
