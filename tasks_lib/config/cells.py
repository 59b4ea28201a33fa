"""Values as people type them into a cell: a number for text, one phrase for a list, JSON as text."""

import json
import re
from collections.abc import Callable
from typing import Any

from pitbird.tasks_lib.model import PitbirdError

LIST_OF_TEXT = re.compile(r"""\[\s*(["']|]$)""")


def text_cell(value: object) -> object:
    return json.dumps(value) if isinstance(value, int | float) else value


def json_cell(value: object, place: str) -> object:
    """Decode text that holds an object or an array. An empty cell gives None."""
    if not isinstance(value, str):
        return value
    if not (text := value.strip()).startswith(("[", "{")):
        return text or None
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        raise PitbirdError(place, "not valid JSON", 'Write it as JSON, with double quotes: ["one", "two"].') from None


def list_cell(value: object, place: str, split: Callable[[str], list[str]] = lambda text: [text.strip()]) -> list[Any]:
    """A list of text. `split` makes one of text that is no JSON list."""
    if isinstance(value, str) and value.strip() and not LIST_OF_TEXT.match(value.strip()):
        return split(value)
    return [text_cell(item) for item in one_or_many(json_cell(value, place))]


def one_or_many(value: object) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]
