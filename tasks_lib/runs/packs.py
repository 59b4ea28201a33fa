"""Packs: the proxy's old runs, many to a folder, since a folder for each hour makes a year slow to read.

A pack has a run's tables, with the rows of all of its members, and a line for each in result.json and plans.jsonl.
A member's own folder beside it is only a copy.
"""

from pathlib import Path

import msgspec

from pitbird.tasks_lib.runs.damage import MEMBERS, PACK, damage_to_tables

PROXY = "proxy-"


def packs_in(home: Path) -> dict[str, list[str]]:
    """The ids of the runs in each pack that is whole."""
    whole = (pack for pack in sorted((home / "runs").glob(f"{PACK}*")) if not damage_to_tables(pack))
    return {pack.name: msgspec.json.decode((pack / MEMBERS).read_bytes()) for pack in whole}


def is_of_a_suite(folder: str) -> bool:
    """Whether this folder under runs/ is not the proxy's."""
    return not folder.startswith((PROXY, PACK))
