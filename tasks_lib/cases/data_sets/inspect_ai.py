"""Inspect's `input` and `target`, and the `input` and `ideal` of OpenAI Evals."""

import re
from collections.abc import Iterator
from pathlib import Path
from string import ascii_uppercase

from pitbird.tasks_lib.cases.data_sets.data_set import Imported
from pitbird.tasks_lib.cases.fields import CASE_FIELDS
from pitbird.tasks_lib.cases.readers.rows import field_name
from pitbird.tasks_lib.config.cells import json_cell, list_cell
from pitbird.tasks_lib.model import Json, PitbirdError

TAKES_CHECKS = True
OWN_FIELDS = {"input", "target", "id", "choices", "metadata"}
NEEDS_A_SANDBOX = ("sandbox", "files", "setup")
CHAT = re.compile(r'\s*\[\s*\{\s*"(role|content)"')
CHOOSE = "End your reply with the letter of the right choice, as `Answer: X`."
LETTER = r"(?:(?i:answer)(?: is)?\W*|\A\W*(?=[A-Z](?:\)|\W*\Z)))([A-Z])\b"


def fits(row: Json, named: Json) -> bool:
    if "input" not in named or "prompt" in named or "messages" in named:
        return False
    return named.keys() <= OWN_FIELDS | CASE_FIELDS or any(field_name(name) in ("target", "ideal") for name in row)


def read(row: Json, named: Json, path: Path, place: str, has_prompt: bool) -> Iterator[Imported]:
    fields = {name: value for name, value in named.items() if name in CASE_FIELDS}
    fields |= {"target": named["ideal"]} if "ideal" in named else {}
    if not has_prompt:
        if name := next((name for name in NEEDS_A_SANDBOX if name in named), None):
            raise PitbirdError(
                place, f"Inspect's `{name}` cannot be honoured", "Write the case as a folder with a fixture."
            )
        asked = named["input"]
        asked = json_cell(asked, f"{place}, input") if isinstance(asked, str) and CHAT.match(asked) else asked
        fields |= {"messages": asked} if isinstance(asked, list) else {"prompt": asked}
        if choices := list_cell(named.get("choices"), f"{place}, choices", _split):
            fields |= _multiple_choice(fields, choices, place)
    yield Imported(fields, row)


def _split(text: str) -> list[str]:
    return [choice.strip() for choice in (text.split(",") if "," in text else text.split())]


def _multiple_choice(fields: Json, choices: list[str], place: str) -> Json:
    letters, right = ascii_uppercase[: len(choices)], list_cell(fields.get("target"), f"{place}, target")
    if len(choices) > len(letters) or len(right) != 1 or str(right[0]).upper() not in tuple(letters):
        fix = "Give the letter of the one right choice, or write the prompt in a `case` table."
        raise PitbirdError(place, "with `choices`, the `target` is not one of their letters", fix)
    listed = "\n".join([*(f"{letter}) {choice}" for letter, choice in zip(letters, choices, strict=True)), "", CHOOSE])
    if "prompt" in fields:
        return {"prompt": f"{fields['prompt']}\n\n{listed}", "extract": LETTER}
    return {"messages": [*fields["messages"], {"role": "user", "content": listed}], "extract": LETTER}
