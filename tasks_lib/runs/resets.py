"""The moments at which a user accepted an arm's behaviour, and its drift series began again."""

from collections.abc import Iterable
from datetime import UTC, datetime
from pathlib import Path

import msgspec
from msgspec.structs import replace

from pitbird.tasks_lib.config.project import slug
from pitbird.tasks_lib.model import digest
from pitbird.tasks_lib.model.history import Reset
from pitbird.tasks_lib.runs.folder import Run
from pitbird.tasks_lib.runs.lookup import latest_run_id
from pitbird.tasks_lib.system.files import write_atomically


def read_resets(home: Path, suite: str) -> dict[str, Reset]:
    """The latest for each arm. One whose run has been forgotten goes by its time."""
    kept = (r if r.run_id and Run(home, r.run_id).exists else replace(r, run_id=None) for r in _stored(home, suite))
    return {reset.arm: reset for reset in kept}


def reset_series(home: Path, suite: str, arms: Iterable[str]) -> None:
    """Start these arms' series again from now. No row is deleted."""
    now, latest = datetime.now(UTC).replace(tzinfo=None), latest_run_id(home)
    resets = [*_stored(home, suite), *(Reset(arm, now, latest) for arm in arms)]
    write_atomically(_path(home, suite), msgspec.json.encode(resets))


def _path(home: Path, suite: str) -> Path:
    return home / "drift" / f"{slug(suite)}-{digest(suite)[:6]}.json"


def _stored(home: Path, suite: str) -> list[Reset]:
    path = _path(home, suite)
    return msgspec.json.decode(path.read_bytes(), type=list[Reset]) if path.exists() else []
