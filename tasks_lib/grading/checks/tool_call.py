"""`tool_call`: the calls that the reply must make, in any order, and no others."""

from collections.abc import Sequence
from typing import ClassVar

from pitbird.tasks_lib.config.cells import json_cell, one_or_many
from pitbird.tasks_lib.grading.checks.check import Check, Failures
from pitbird.tasks_lib.grading.tools import action, canonical, describe
from pitbird.tasks_lib.model import Json, PitbirdError, Record, Reply


class ExpectedCall(Record, frozen=True, forbid_unknown_fields=True):
    name: str
    arguments: Json | None = None

    @property
    def wanted(self) -> str | None:
        return None if self.arguments is None else canonical(self.arguments)


class CallsTools(Check, frozen=True):
    covers_tool_calls: ClassVar[bool] = True

    tool_call: tuple[ExpectedCall, ...] = ()

    @classmethod
    def from_cell(cls, value: object, place: str) -> object:
        return [{"name": call} if isinstance(call, str) else call for call in one_or_many(json_cell(value, place))]

    def validate(self, tools: Sequence[Json], place: str) -> None:
        offered = {tool["function"]["name"] for tool in tools}
        if absent := next((call.name for call in self.tool_call if call.name not in offered), None):
            problem = f"`tool_call` expects {absent!r}, which `tools` does not offer"
            raise PitbirdError(place, problem, "Add it to `tools`.")

    def failures(self, text: str, reply: Reply) -> Failures:
        if not self._are_made(action(reply.tool_calls)):
            wanted = describe((call.name, call.wanted or "…") for call in self.tool_call)
            yield "wrong_tool_call", f"expected {wanted}, got {describe(action(reply.tool_calls))}"

    def _are_made(self, made: list[tuple[str, str]]) -> bool:
        for call in sorted(self.tool_call, key=lambda call: call.arguments is None):
            match = next((m for m in made if m[0] == call.name and call.wanted in (None, m[1])), None)
            if match is None:
                return False
            made.remove(match)
        return not made
