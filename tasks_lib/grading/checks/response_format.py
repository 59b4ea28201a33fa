"""`response_format`: it is sent with the request, and the reply must be bare JSON that fits it."""

from collections.abc import Sequence

from pitbird.tasks_lib.config.cells import json_cell
from pitbird.tasks_lib.grading.checks.check import Check, Failures
from pitbird.tasks_lib.grading.checks.json_schema import json_in, schema_failures
from pitbird.tasks_lib.grading.schemas import check_schema, unwrapped
from pitbird.tasks_lib.model import Json, PitbirdError, Reply

ANY_OBJECT = {"type": "json_object"}


class ResponseFormat(Check, frozen=True):
    response_format: Json | None = None

    @classmethod
    def from_cell(cls, value: object, place: str) -> object:
        """A schema alone, or one with its name, is put in the form that Chat Completions takes."""
        written = json_cell(value, place)
        written = {"type": written} if isinstance(written, str) else written
        if written == {"type": "text"}:
            return None
        if not isinstance(written, dict) or written == ANY_OBJECT or "json_schema" in written:
            return written
        named = {key: v for key, v in written.items() if key != "type"} if "schema" in written else {"schema": written}
        return {"type": "json_schema", "json_schema": {"name": "reply"} | named}

    @property
    def schema(self) -> Json:
        return {"type": "object"} if self.response_format == ANY_OBJECT else unwrapped(self.response_format or {})

    def validate(self, tools: Sequence[Json], place: str) -> None:
        match self.response_format:
            case {"type": "json_object"} | {"type": "json_schema", "json_schema": {"schema": dict()}}:
                check_schema(self.schema, f"{place}, response_format")
            case _:
                fix = 'Write {"type": "json_schema", "json_schema": {"name": ..., "schema": ...}}.'
                raise PitbirdError(f"{place}, response_format", "it has no schema where one belongs", fix)

    def failures(self, text: str, reply: Reply) -> Failures:
        if not reply.tool_calls:
            yield from schema_failures(self.schema, json_in(reply.text, fenced=False))

    def covers_text(self, text: str, looping: bool) -> bool:
        return True
