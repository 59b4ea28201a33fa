"""A one-turn category of the Berkeley Function Calling Leaderboard, with its answers in `possible_answer/`."""

from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any

from pitbird.tasks_lib.cases.data_sets.data_set import Imported
from pitbird.tasks_lib.cases.readers.json_files import json_rows
from pitbird.tasks_lib.config.validate import convert
from pitbird.tasks_lib.model import Json, PitbirdError

TAKES_CHECKS = False
TYPES = {"dict": "object", "float": "number", "tuple": "array", "any": None}
TYPES |= {name: name for name in ("object", "number", "array", "string", "integer", "boolean")}


def fits(row: Json, named: Json) -> bool:
    return isinstance(named.get("question"), list) and ("function" in named or "involved_classes" in named)


def read(row: Json, named: Json, path: Path, place: str, has_prompt: bool) -> Iterator[Imported]:
    turns = convert(named["question"], list[list[Json]], f"{place}, question")
    if len(turns) != 1 or "function" not in named:
        raise PitbirdError(place, "BFCL's cases of several turns cannot be honoured", "Use a category of one turn.")
    functions, case_id = convert(named["function"], list[Json], f"{place}, function"), str(named.get("id", ""))
    fields = {"id": case_id, "messages": turns[0], "tools": [_tool(function, place) for function in functions]}
    if "irrelevance" in case_id:
        fields |= {"tool_call": []} if functions else {}
    else:
        calls = convert(named.get("ground_truth") or _answer(path, case_id, place), list[Json], f"{place}, its answer")
        fields["tool_call"] = [
            {"name": _name(name), "one_of": values} for call in calls for name, values in call.items()
        ]
    yield Imported(fields, row)


def _name(name: object) -> str:
    """OpenAI takes no dot in a tool's name."""
    return str(name).replace(".", "_")


def _tool(function: Json, place: str) -> Json:
    about = {"name": _name(function.get("name")), "description": function.get("description", "")}
    return {"type": "function", "function": about | {"parameters": _schema(function.get("parameters", {}), place)}}


def _schema(written: Any, place: str) -> Any:
    """BFCL names types as Python does."""
    if not isinstance(written, dict):
        return written
    if (kind := str(written.get("type", "any"))) not in TYPES:
        raise PitbirdError(place, f"BFCL's type {kind!r} cannot be honoured", "Use a category for Python.")
    schema = {key: value for key, value in written.items() if key != "type"} | (
        {"type": TYPES[kind]} if TYPES[kind] else {}
    )
    if isinstance(properties := schema.get("properties"), dict):
        schema["properties"] = {name: _schema(inner, place) for name, inner in properties.items()}
    return schema | {"items": _schema(schema["items"], place)} if "items" in schema else schema


def _answer(path: Path, case_id: str, place: str) -> object:
    file = path.parent / "possible_answer" / path.name
    if file.is_file() and (answer := _answers(file, file.stat().st_mtime_ns).get(case_id)):
        return answer
    raise PitbirdError(place, f"{file} has no answer to {case_id!r}", "Download that file too. Relevance has none.")


@lru_cache(maxsize=1)
def _answers(file: Path, changed: int) -> Json:
    return {row.get("id"): row.get("ground_truth") for _, row in json_rows(file) if isinstance(row, dict)}  # type: ignore[misc]
