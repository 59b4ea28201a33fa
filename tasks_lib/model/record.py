"""The base of everything that is stored as JSON, and the listing of kinds."""

import hashlib
import pkgutil
from typing import Any

import msgspec

Json = dict[str, Any]


class Record(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    """Frozen, typed and stored as JSON."""


def digest(*parts: object) -> str:
    """A short hash that does not depend on key order."""
    return hashlib.sha256(msgspec.json.encode(parts, order="sorted")).hexdigest()[:16]


def listed(package: str, *names: str) -> list[Any]:
    """Import the kinds that a package lists, each as MODULE or MODULE.CLASS."""
    return [pkgutil.resolve_name(f"{package}.{name}") for name in names]


def indented_json(value: object) -> bytes:
    return msgspec.json.format(msgspec.json.encode(value))
