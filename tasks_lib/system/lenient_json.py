"""Reading JSON from other programs, in which any value may be missing or of the wrong type."""

import json
from typing import Any

from pitbird.tasks_lib.model import Json


def as_json(text: str | bytes) -> object:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return None


def as_object(text: str | bytes) -> Json:
    return as_dict(as_json(text))


def as_dict(value: object) -> Json:
    return value if isinstance(value, dict) else {}


def as_list(value: object) -> list[Any]:
    return value if isinstance(value, list) else []


def as_text(value: object) -> str:
    """The value if it is text, less any half of a surrogate pair, which cannot be stored."""
    return value.encode(errors="replace").decode() if isinstance(value, str) else ""


def first_choice(completion: Json) -> Json:
    return as_dict(next(iter(as_list(completion.get("choices"))), None))
