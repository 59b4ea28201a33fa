"""Moving the proxy's old runs into packs, and one of them out again."""

import fcntl
import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import duckdb
import msgspec

from pitbird.tasks_lib.model import digest
from pitbird.tasks_lib.runs.damage import MEMBERS, PACK, PLANS, RESULT, TABLES, damage_to_tables
from pitbird.tasks_lib.runs.folder import Run
from pitbird.tasks_lib.runs.packs import PROXY, packs_in
from pitbird.tasks_lib.system.files import write_atomically
from pitbird.tasks_lib.system.sql_text import literal, parquet

FEWEST, MOST = 100, 400
PLAN, UNPACKED = "plan.json", "unpacked"
# A folder that has any other file, such as a report, stays as it is.
PACKABLE = {PLAN, RESULT, *TABLES, "size", "lock"}


@contextmanager
def packed(home: Path) -> Iterator[None]:
    """Pack what is due, unless another process is reading the folders. Then keep them from being packed."""
    if not (home / "runs").is_dir():
        yield
        return
    held = os.open(home / "runs", os.O_RDONLY)
    try:
        with suppress(OSError):  # on a disk that is full or read-only, the folders serve as they are
            fcntl.flock(held, fcntl.LOCK_EX | fcntl.LOCK_NB)
            _pack_what_is_due(home)
        with suppress(OSError):
            fcntl.flock(held, fcntl.LOCK_SH)
        yield
    finally:
        os.close(held)


def _pack_what_is_due(home: Path) -> None:
    growing = {path.stem for path in home.glob("rollouts/*/records/*.jsonl")}
    folders = sorted(path for path in (home / "runs").glob(f"{PROXY}*") if path.name not in growing)
    if len(folders) < FEWEST:
        return
    members = {member for pack in packs_in(home).values() for member in pack}
    folders = [folder for folder in folders if {path.name for path in folder.iterdir()} <= PACKABLE]
    for copy in (folder for folder in folders if folder.name in members):
        shutil.rmtree(copy)
    due = [f for f in folders if f.name not in members and (f / PLAN).exists() and not damage_to_tables(f)]
    for at in range(0, len(due) - FEWEST + 1, MOST):
        with suppress(duckdb.Error, ValueError):  # loading names the run that cannot be read
            _pack(home, due[at : at + MOST])


def _pack(home: Path, folders: Sequence[Path]) -> None:
    draft, names = home / "packing", [folder.name for folder in folders]
    shutil.rmtree(draft, ignore_errors=True)
    write_atomically(draft / MEMBERS, msgspec.json.encode(names))
    for theirs, ours in ((RESULT, RESULT), (PLAN, PLANS)):
        lines = (msgspec.json.format((folder / theirs).read_bytes(), indent=-1) + b"\n" for folder in folders)
        write_atomically(draft / ours, lines)
    _copy_tables(folders, draft, "true")
    draft.rename(home / "runs" / f"{PACK}{names[0].removeprefix(PROXY)[:8]}-{digest(names)[:8]}")
    for folder in folders:
        folder.rename(draft)  # so that no folder is ever half there
        shutil.rmtree(draft)


def _copy_tables(sources: Sequence[Path], folder: Path, condition: str) -> None:
    with duckdb.connect(config={"threads": 1}) as db:
        for table in TABLES:
            rows, draft = parquet([source / table for source in sources]), folder / f".{table}"
            db.execute(f"COPY ({rows} WHERE {condition}) TO {literal(draft)} (FORMAT parquet, COMPRESSION zstd)")
            with draft.open("rb") as written:
                os.fsync(written.fileno())
            draft.replace(folder / table)


def _packs_of(home: Path, run_id: str) -> list[tuple[Path, list[str]]]:
    return [(home / "runs" / name, members) for name, members in packs_in(home).items() if run_id in members]


def _line_of(path: Path, run_id: str) -> bytes:
    return next(line for line in path.read_bytes().splitlines() if f'"{run_id}"'.encode() in line)


def unpacked(run: Run) -> Run:
    """Give a run that is packed a folder again."""
    folder, run_id = run.folder, run.id
    for pack, _ in () if run.stored else _packs_of(run.home, run_id)[:1]:
        write_atomically(folder / UNPACKED, b"")
        _copy_tables([pack], folder, f"run_id = {literal(run_id)}")
        write_atomically(folder / PLAN, _line_of(pack / PLANS, run_id))
        write_atomically(folder / RESULT, _line_of(pack / RESULT, run_id))
    return run


def remove_from_pack(home: Path, run_id: str) -> None:
    for pack, members in _packs_of(home, run_id):
        _copy_tables([pack], pack, f"run_id <> {literal(run_id)}")
        write_atomically(pack / MEMBERS, msgspec.json.encode([name for name in members if name != run_id]))
        for path in (pack / RESULT, pack / PLANS):  # these go last, or the pack would look cut short
            lines = path.read_bytes().splitlines(keepends=True)
            write_atomically(path, (line for line in lines if f'"{run_id}"'.encode() not in line))
