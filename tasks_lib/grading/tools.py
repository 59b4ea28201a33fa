"""Tool calls: whether one is whole, and whether two sets of them mean the same."""

import json
from collections.abc import Collection, Iterable, Sequence

from pitbird.tasks_lib.config.validate import too_deep
from pitbird.tasks_lib.grading.patterns import violation
from pitbird.tasks_lib.model import Json, Reason, Reply, ToolCall
from pitbird.tasks_lib.system.lenient_json import as_dict


def arguments_of(call: ToolCall) -> Json | None:
    """None unless they are a JSON object. There is never a default."""
    try:
        value = json.loads(call.arguments)
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) and not too_deep(value) else None


def call_damage(reply: Reply, tools: Sequence[Json]) -> tuple[str, str] | None:
    """A reason code and a detail. `finish_reason` is no guide here: a cut-off call often claims to be complete."""
    functions = (inner for tool in tools if isinstance(inner := tool.get("function") or tool.get("custom"), dict))
    schemas = {str(function.get("name")): as_dict(function.get("parameters")) for function in functions}
    for call in reply.tool_calls:
        if schemas and call.name not in schemas:
            return Reason.BAD_TOOL_CALL, f"there is no tool named {call.name!r}"
        schema = schemas.get(call.name, {})
        arguments = arguments_of(call) if call.arguments.strip() or schema.get("required") else {}
        if arguments is None:
            return Reason.TRUNCATED, f"the arguments of {call.name} are not a whole JSON object"
        if broken := violation(schema, arguments):
            reason = Reason.TRUNCATED if reply.at_limit else Reason.BAD_TOOL_CALL
            return reason, f"the arguments of {call.name} break its schema: {broken}"
    if reply.tool_calls and reply.at_limit:
        return Reason.TRUNCATED, "the tool call used every token allowed, so more may have been meant"
    return None


def canonical(value: object) -> str:
    """Write JSON so that equal values match: key order and spacing do not count, 1.0 is 1, and true is not 1."""
    if isinstance(value, dict):
        return "{" + ",".join(f"{json.dumps(key)}:{canonical(value[key])}" for key in sorted(value)) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(canonical, value)) + "]"
    return json.dumps(int(value) if isinstance(value, float) and value.is_integer() else value)


def action(calls: Iterable[ToolCall], ignore: Collection[str] = ()) -> list[tuple[str, str]]:
    """What a client would do. `ignore` holds argument names, bare or as TOOL.ARGUMENT."""

    def meaning(call: ToolCall) -> str:
        arguments = arguments_of(call)
        if arguments is None:
            return call.arguments.strip() or "{}"
        return canonical({k: v for k, v in arguments.items() if k not in ignore and f"{call.name}.{k}" not in ignore})

    return sorted((call.name, meaning(call)) for call in calls)


def describe(calls: Iterable[tuple[str, str]]) -> str:
    return ", ".join(f"{name}({arguments[:200]})" for name, arguments in calls) or "no tool call"
