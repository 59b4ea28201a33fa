"""Telling a run folder that was copied in part, or damaged, from a whole one."""

import os
from pathlib import Path

import msgspec

from pitbird.tasks_lib.system.status import warn

RESULT, DRAFT = "result.json", "draft-"
LARGE = ("trials", "cases")  # a Parquet file each; the other tables are lists in result.json
TABLES = tuple(f"{table}.parquet" for table in LARGE)
PACK, MEMBERS, PLANS = "pack-", "members.json", "plans.jsonl"
PARQUET_ENDING = b"PAR1"


def damage_to_tables(folder: Path) -> str | None:
    """What is wrong with the tables of a folder that has a result.json, if anything."""
    name = RESULT
    try:
        if folder.name.startswith(PACK):
            members = msgspec.json.decode((folder / (name := MEMBERS)).read_bytes(), type=list[str])
            for name in (RESULT, PLANS):
                if (folder / name).read_bytes().count(b"\n") < len(members):
                    raise ValueError
        else:
            msgspec.json.decode((folder / RESULT).read_bytes(), type=msgspec.Raw)
        for name in TABLES:
            with (folder / name).open("rb") as file:
                file.seek(max(file.seek(0, os.SEEK_END) - len(PARQUET_ENDING), 0))
                if file.read() != PARQUET_ENDING:
                    raise ValueError
    except FileNotFoundError:
        return f"{name} is missing"
    except ValueError:
        return f"{name} is cut short"
    except OSError as error:
        return f"{name} cannot be read ({error.strerror})"
    return None


def lacks_its_result(folder: Path) -> bool:
    """Whether it has tables but no result.json, and is not being stored just now."""
    names = {path.name for path in folder.glob("*")}
    return not names.isdisjoint(TABLES) and names.isdisjoint((RESULT, f"{DRAFT}{RESULT}"))


def warn_of_damage(folder: Path, damage: str) -> None:
    if folder.name.startswith(PACK):
        warn(f"The proxy's runs in {folder.name} are passed over: {damage}. Copy {folder} again, or delete it.")
    else:
        warn(f"Run {folder.name} is passed over: {damage}. Copy {folder} again, or `pitbird forget {folder.name}`.")
