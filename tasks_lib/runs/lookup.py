"""Run ids, and finding a run by what a user calls it."""

import secrets
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from itertools import chain
from pathlib import Path

from pitbird.tasks_lib.model import PitbirdError
from pitbird.tasks_lib.runs.damage import PACK, warn_of_damage
from pitbird.tasks_lib.runs.folder import STARTED_BY_A_USER, Run
from pitbird.tasks_lib.runs.packs import packs_in


def _ids(home: Path) -> list[str]:
    return sorted(path.name for path in (home / "runs").glob("*/") if not path.name.startswith(PACK))


def latest_run_id(home: Path) -> str:
    return next(filter(STARTED_BY_A_USER.fullmatch, reversed(_ids(home))), "")


def new_run_id(home: Path) -> str:
    """Name a run by the time, or just after the latest run's if that was made on a fast clock. Ids sort by start."""
    now = datetime.now(UTC)
    latest = latest_run_id(home)
    with suppress(ValueError):
        now = max(now, datetime.strptime(f"{latest[:19]}Z", "%Y%m%d-%H%M%S-%f%z") + timedelta(milliseconds=1))
    return f"{now:%Y%m%d-%H%M%S}-{now.microsecond // 1000:03}{secrets.token_hex(2)[:3]}"


def runs_after(run: Run) -> Iterator[Run]:
    later = (Run(run.home, name) for name in _ids(run.home) if name > run.id and STARTED_BY_A_USER.fullmatch(name))
    return (other for other in later if not other.damage)


def _undamaged(home: Path, ids: list[str]) -> Iterator[Run]:
    """Yield runs from the latest back, and warn of damaged ones. One that is being created has only its cases."""
    for run in (Run(home, run_id) for run_id in reversed(ids)):
        if not (damage := run.damage):
            yield run
        elif run.exists or run.stored or (run.folder / "journal.jsonl").exists():
            warn_of_damage(run.folder, damage)


def find_run(home: Path, name: str | None = None, fits: Callable[[Run], bool] = lambda _: True) -> Run:
    """Find a run by its id, as a suite's latest that `fits`, or by a part that only one id has. Else, the latest."""
    ids = _ids(home)
    if name in ids:
        return Run(home, name)
    ours = [run_id for run_id in ids if STARTED_BY_A_USER.fullmatch(run_id)]
    if not name:
        if latest := next(_undamaged(home, ours), None) or next(_undamaged(home, ids), None):
            return latest
        fix = "Start one with `pitbird run`, or try `pitbird demo`."
        raise PitbirdError(home.parent, "there is no run here yet", fix)
    if latest := next((run for run in _undamaged(home, ours) if run.plan.suite == name and fits(run)), None):
        return latest
    found = [run_id for run_id in ours if name in run_id]
    found = found or sorted({run_id for run_id in chain(ids, *packs_in(home).values()) if name in run_id})
    if not found:
        raise PitbirdError(name, "there is no such run", '`pitbird sql "FROM runs"` lists them.')
    if found[1:]:
        raise PitbirdError(name, "more than one run matches", f"Give a whole id, such as {found[-1]} or {found[-2]}.")
    return Run(home, found[0])
