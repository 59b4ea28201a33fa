"""`json_schema`: the reply is JSON, bare or in a fence, that fits a schema."""

import json
import re
from collections.abc import Sequence
from typing import ClassVar

from pitbird.tasks_lib.config.cells import json_cell
from pitbird.tasks_lib.grading.checks.check import Check, Failures
from pitbird.tasks_lib.grading.schemas import check_schema, misfit, unwrapped
from pitbird.tasks_lib.model import Json, Reply

FENCED = re.compile(r"\A```\w*\s*\n(.*)\n```\Z", re.DOTALL)
NOT_JSON = object()


def json_in(text: str, fenced: bool = True) -> object:
    try:
        return json.loads(FENCED.sub(r"\1", text.strip()) if fenced else text, parse_constant=int)  # NaN is not JSON
    except (ValueError, RecursionError):
        return NOT_JSON


def schema_failures(schema: Json, value: object) -> Failures:
    if value is NOT_JSON:
        yield "not_json", "the reply is not JSON"
    elif broken := misfit(schema, value):
        yield "schema", broken


class JsonSchema(Check, frozen=True):
    revision: ClassVar[int] = 1

    json_schema: Json | None = None

    @classmethod
    def from_cell(cls, value: object, place: str) -> object:
        return unwrapped(schema) if isinstance(schema := json_cell(value, place), dict) else schema

    def validate(self, tools: Sequence[Json], place: str) -> None:
        check_schema(self.json_schema or {}, f"{place}, json_schema")

    def failures(self, text: str, reply: Reply) -> Failures:
        return schema_failures(self.json_schema or {}, json_in(text))

    def covers_text(self, text: str, looping: bool) -> bool:
        return True
