"""`tool_call`: the calls that the reply must make, in any order, and no others."""

import json
import re
from collections.abc import Sequence
from typing import Any, ClassVar

from msgspec.structs import replace

from pitbird.tasks_lib.config.cells import json_cell, one_or_many
from pitbird.tasks_lib.grading.checks.check import Check, Failures
from pitbird.tasks_lib.grading.tools import action, arguments_of, canonical, describe
from pitbird.tasks_lib.model import Json, PitbirdError, Record, Reply, ToolCall

CALL_AS_TEXT = re.compile(r"<tool_call>|<function[=_]|\[TOOL_CALLS\]|<\|python_tag\|>")
IGNORED_IN_TEXT = re.compile(r"[ ,./_*^-]")  # by BFCL's rule


class ExpectedCall(Record, frozen=True, forbid_unknown_fields=True):
    name: str
    arguments: Json | None = None  # exactly these
    including: Json | None = None  # at least these
    one_of: dict[str, list[Any]] | None = None  # the values that each may have, with "" if it may be left out

    @property
    def wanted(self) -> str:
        if self.arguments is not None:
            return canonical(self.arguments)
        if self.one_of is not None:
            return f"one of {canonical(self.one_of)}"
        return f"{canonical(self.including)}, …" if self.including else "…"

    def accepts(self, call: ToolCall) -> bool:
        given = arguments_of(call) if call.arguments.strip() else {}
        if call.name != self.name:
            return False
        if self.arguments is not None:
            return canonical(given) == canonical(self.arguments)
        return (
            _is_one_of(self.one_of, given) if self.one_of is not None else _includes(self.including or {}, given or {})
        )


def _includes(wanted: object, given: object) -> bool:
    if isinstance(wanted, dict) and isinstance(given, dict):
        return all(_includes(value, given.get(name)) for name, value in wanted.items())
    return canonical(wanted) == canonical(given)


def _is_one_of(wanted: object, given: object) -> bool:
    if isinstance(wanted, dict) and isinstance(given, dict):
        choices = ((one_or_many(values), given.get(name)) for name, values in wanted.items())
        return given.keys() <= wanted.keys() and all(
            (value is None and "" in values) or any(_is_one_of(one, value) for one in values)
            for values, value in choices
        )
    if isinstance(given, list) and (isinstance(wanted, list) or wanted == ""):
        return len(wanted) == len(given) and all(map(_is_one_of, wanted, given))
    if isinstance(wanted, str) and isinstance(given, str):
        return len({IGNORED_IN_TEXT.sub("", text).lower().replace("'", '"') for text in (wanted, given)}) == 1
    return canonical(wanted) == canonical(given)


class CallsTools(Check, frozen=True):
    covers_tool_calls: ClassVar[bool] = True

    tool_call: tuple[ExpectedCall, ...] | None = None

    @classmethod
    def from_cell(cls, value: object, place: str) -> object:
        if (calls := json_cell(value, place)) is None:
            return None
        return [{"name": call} if isinstance(call, str) else call for call in one_or_many(calls)]

    def validate(self, tools: Sequence[Json], place: str) -> None:
        offered = {tool["function"]["name"] for tool in tools}
        if not (offered or self.tool_call):
            raise PitbirdError(place, "`tool_call` asks for no call, and no tool is offered", "Add `tools`.")
        for call in self.tool_call or ():
            if call.name not in offered:
                problem = f"`tool_call` expects {call.name!r}, which `tools` does not offer"
                raise PitbirdError(place, problem, "Add it to `tools`.")
            if [call.arguments, call.including, call.one_of].count(None) < 2:
                problem = f"the call of {call.name!r} has more than one of `arguments`, `including` and `one_of`"
                raise PitbirdError(place, problem, "Keep one.")

    def as_read(self, reply: Reply, tools: Sequence[Json]) -> tuple[Reply, Sequence[Json]]:
        """A null for an optional argument is as good as none, and a value that `one_of` lists needs no schema."""
        listed = {call.name for call in self.tool_call or () if call.one_of is not None}
        if not (lenient := listed | {call.name for call in self.tool_call or () if call.including is not None}):
            return reply, tools
        required = {t["function"]["name"]: (t["function"].get("parameters") or {}).get("required") or [] for t in tools}

        def without_nulls(call: ToolCall) -> ToolCall:
            if call.name not in lenient or not (given := arguments_of(call)):
                return call
            kept = {name: value for name, value in given.items() if value is not None or name in required[call.name]}
            return ToolCall(call.name, json.dumps(kept))

        unbound = [{"function": {"name": name, "parameters": {"required": required[name]}}} for name in listed]
        others = [tool for tool in tools if tool["function"]["name"] not in listed]
        return replace(reply, tool_calls=tuple(map(without_nulls, reply.tool_calls))), others + unbound

    def failures(self, text: str, reply: Reply) -> Failures:
        wanted, made = self.tool_call or (), reply.tool_calls
        if not (wanted or made) and (written := CALL_AS_TEXT.search(text)):
            yield "wrong_tool_call", f"expected no tool call, got one as text: {text[written.start() :][:120]!r}"
        elif len(made) != len(wanted) or not _pair_up([[call.accepts(one) for one in made] for call in wanted]):
            expected = describe((call.name, call.wanted) for call in wanted)
            yield "wrong_tool_call", f"expected {expected}, got {describe(action(made))}"


def _pair_up(accepts: list[list[bool]]) -> bool:
    """Whether each expected call can have a call of its own. Taking the first that fits could use up another's."""
    owners: dict[int, int] = {}

    def place(expected: int, tried: set[int]) -> bool:
        for made, fits in enumerate(accepts[expected]):
            if fits and made not in tried:
                tried.add(made)
                if made not in owners or place(owners[made], tried):
                    owners[made] = expected
                    return True
        return False

    return all(place(expected, set()) for expected in range(len(accepts)))
