"""`json_schema`: the reply is JSON, bare or in a fence, that fits a schema."""

import json
import re
from collections.abc import Sequence

from pitbird.tasks_lib.config.cells import json_cell
from pitbird.tasks_lib.grading.checks.check import Check, Failures
from pitbird.tasks_lib.grading.patterns import schema_problem, violation
from pitbird.tasks_lib.model import Json, PitbirdError, Reply

FENCED = re.compile(r"\A```\w*\s*\n(.*)\n```\Z", re.DOTALL)


class JsonSchema(Check, frozen=True):
    json_schema: Json | None = None

    @classmethod
    def from_cell(cls, value: object, place: str) -> object:
        return json_cell(value, place)

    def validate(self, tools: Sequence[Json], place: str) -> None:
        if problem := schema_problem(self.json_schema or {}):
            raise PitbirdError(f"{place}, json_schema", problem, "Correct the schema.")

    def failures(self, text: str, reply: Reply) -> Failures:
        try:
            value = json.loads(FENCED.sub(r"\1", text.strip()), parse_constant=int)  # NaN and Infinity are not JSON
        except (ValueError, RecursionError):
            yield "not_json", "the reply is not JSON"
            return
        if broken := violation(self.json_schema or {}, value):
            yield "schema", broken

    def covers_text(self, text: str, looping: bool) -> bool:
        return True
