"""The one way into the warehouse. The DuckDB file is a copy of the run folders, and can always be made again."""

import os
import re
import tempfile
import threading
import time
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import duckdb

from pitbird.tasks_lib.model import PitbirdError
from pitbird.tasks_lib.runs.damage import LARGE, RESULT, damage_to_tables, lacks_its_result, warn_of_damage
from pitbird.tasks_lib.runs.formats import UPGRADE_TABLES
from pitbird.tasks_lib.runs.packs import packs_in
from pitbird.tasks_lib.system.sql_text import literal, parquet, sql_paths
from pitbird.warehouse.packing import packed

Connection = duckdb.DuckDBPyConnection

FILE = "history.duckdb"
FORGOTTEN = "forgotten"  # names the runs whose rows are still to be deleted
SMALL = ("runs", "arms", "verdicts", "reviews", "expectations")
VIEWS = ("scores", "daily", "failures", "tag_scores", "field_scores")
SCHEMA = Path(__file__).with_name("schema.sql").read_text()
SCHEMA_STAMP = str(zlib.crc32(SCHEMA.encode()))
DAMAGED = re.compile(
    r"not a valid DuckDB|corrupt|checksum|could not read (all|enough) bytes|deserializ|replaying WAL", re.I
)

# Left alone, DuckDB holds all that it loads in memory, and writes it twice.
WHILE_LOADING = {"memory_limit": "'128MB'", "threads": "1", "wal_autocheckpoint": "'1KB'"}
LOADED_TOGETHER = 200

_loading = threading.Lock()


class Stored(NamedTuple):
    """A folder of tables: when they were written, and whose rows they have."""

    stamp: str
    runs: list[str]


def in_memory() -> Connection:
    """The tables and views, empty."""
    return duckdb.connect().execute(SCHEMA)


def rows(db: Connection, sql: str, **values: object) -> list[dict[str, Any]]:
    """Run a query, in which `$name` stands for a text value."""
    result = db.execute(re.sub(r"\$([a-z_]+)", lambda name: literal(values[name[1]]), sql))
    names = [column[0] for column in result.description]
    return [dict(zip(names, row, strict=True)) for row in result.fetchall()]


def column_types(db: Connection, table: str) -> dict[str, str]:
    return {name: kind for name, kind, *_ in db.execute(f"DESCRIBE {table}").fetchall()}


def serve_from(db: Connection, table: str, paths: Sequence[Path]) -> None:
    """Replace an empty table with a view of Parquet files."""
    empty = ", ".join(f'NULL::{kind} AS "{name}"' for name, kind in column_types(db, table).items())
    typed = f"SELECT {empty} WHERE false UNION ALL BY NAME {parquet(paths)}"
    db.execute(f"DROP TABLE {table}; CREATE VIEW {table} AS {typed}")


def is_on_disk(db: Connection) -> bool:
    return bool(rows(db, "FROM duckdb_databases() WHERE database_name = current_database() AND path IS NOT NULL"))


@contextmanager
def open_history(home: Path, wait: float = 0.0, needed: Callable[[str], bool] = bool) -> Iterator[Connection]:
    """Open the file, and load what it lacks.

    While another process holds it, the same tables come from those run folders whose names are `needed`.
    """
    try:
        with packed(home):
            stored = _stored(home)
            db = _open_file(home, stored, time.monotonic() + wait) if home.is_dir() else None
            with closing(db or _from_folders(home, list(filter(needed, stored)))) as db:
                yield db
    except (duckdb.IOException, duckdb.SerializationException, duckdb.FatalException) as error:
        if not DAMAGED.search(str(error)):
            raise
        fix = f"It is now {_set_aside(home).name}. Run the command again, and it is rebuilt from the run folders."
        raise PitbirdError(home / FILE, "the file is damaged", fix) from None


def _stored(home: Path) -> dict[str, Stored]:
    stored, packs = {}, packs_in(home)
    copies = {member for members in packs.values() for member in members}
    for folder in os.scandir(home / "runs") if (home / "runs").is_dir() else ():
        if folder.name in copies:
            continue
        try:
            status = os.stat(f"{folder.path}/{RESULT}")  # noqa: PTH116 - runs for every stored run at every open
            stamp = f"{status.st_mtime_ns}-{status.st_size}"
            stored[folder.name] = Stored(stamp, packs.get(folder.name, [folder.name]))
        except FileNotFoundError:
            if lacks_its_result(Path(folder.path)):
                warn_of_damage(Path(folder.path), f"{RESULT} is missing")
        except NotADirectoryError:
            continue
    return stored


def _open_file(home: Path, stored: dict[str, Stored], deadline: float, rebuilt: bool = False) -> Connection | None:
    db = None
    try:
        with _loading:
            db = duckdb.connect(home / FILE)
            _catch_up(db, home, stored)
        return db
    except duckdb.Error as error:
        if db:
            db.close()
        if DAMAGED.search(str(error)) and "parquet" not in str(error).lower() and not rebuilt:
            _set_aside(home)
            return _open_file(home, stored, deadline, rebuilt=True)
        if "lock" in str(error) and time.monotonic() < deadline:
            time.sleep(0.1)
            return _open_file(home, stored, deadline, rebuilt)
        return None


def _set_aside(home: Path) -> Path:
    """Rename a damaged file. It is never deleted, since it may hold tables of the user's."""
    kept = home / f"damaged-{time.strftime('%Y%m%d-%H%M%S')}.duckdb"
    for suffix in (".wal", ""):
        if (path := home / f"{FILE}{suffix}").exists():
            path.replace(f"{kept}{suffix}")
    return kept


def _catch_up(db: Connection, home: Path, stored: dict[str, Stored]) -> None:
    present = {name for (name,) in db.execute("SHOW TABLES").fetchall()}
    whole = present >= {*LARGE, *SMALL, *VIEWS, "pitbird_loaded", "pitbird_trials"}
    loaded = dict(db.execute("FROM pitbird_loaded").fetchall()) if whole else {}
    current = loaded.get("") == SCHEMA_STAMP
    due = sorted(_undamaged(home, (name for name in stored if not current or loaded.get(name) != stored[name].stamp)))
    forgotten = list((home / FORGOTTEN).glob("[!.]*"))
    if current and not due and not forgotten:
        return
    stale = [*due, *(run for name in due for run in stored[name].runs)]
    stale += [path.name for path in forgotten if path.name not in stored]
    load = partial(_load, db, {home / "runs" / name: stored[name].stamp for name in due}, stale, current)
    try:
        with _with_settings(db, WHILE_LOADING):
            load()
    except duckdb.OutOfMemoryException:  # its rows are very long
        load()
    for path in forgotten:
        if not (home / "runs" / path.name).exists() or path.name in due:  # else it is still being removed
            path.unlink(missing_ok=True)


@contextmanager
def _with_settings(db: Connection, settings: dict[str, str]) -> Iterator[None]:
    db.execute("".join(f"SET {name} = {value};" for name, value in settings.items()))
    try:
        yield
    finally:
        db.execute("".join(f"RESET {name};" for name in settings))


def _load(db: Connection, stamps: dict[Path, str], stale: list[str], has_the_schema: bool) -> None:
    """Delete the rows of the `stale` runs, and add those of these folders: all of that, or none."""
    folders = list(stamps)
    with db.cursor() as transaction:
        transaction.begin()
        if not has_the_schema:
            transaction.execute(f"{SCHEMA}; INSERT INTO pitbird_loaded VALUES ('', '{SCHEMA_STAMP}')")
        for table in (*LARGE, *SMALL, "pitbird_loaded"):
            transaction.execute(f"DELETE FROM {table} WHERE run_id IN (SELECT unnest({literal(stale)}))")
        for some in (folders[at : at + LOADED_TOGETHER] for at in range(0, len(folders), LOADED_TOGETHER)):
            for table in LARGE:
                transaction.execute(f"INSERT INTO {table} BY NAME {parquet([f / f'{table}.parquet' for f in some])}")
            load_results(transaction, [folder / RESULT for folder in some])
        names, marks = literal([folder.name for folder in folders]), literal(list(stamps.values()))
        transaction.execute(f"INSERT INTO pitbird_loaded SELECT unnest({names}), unnest({marks})")
        transaction.commit()


def _undamaged(home: Path, runs: Iterable[str]) -> Iterator[str]:
    for run in runs:
        if damage := damage_to_tables(home / "runs" / run):
            warn_of_damage(home / "runs" / run, damage)
        else:
            yield run


def _from_folders(home: Path, names: Sequence[str]) -> Connection:
    db, folders = in_memory(), [home / "runs" / run for run in _undamaged(home, names)]
    db.execute("SET parquet_metadata_cache = true")
    if folders:
        try:
            for table in LARGE:
                serve_from(db, table, [folder / f"{table}.parquet" for folder in folders])
            load_results(db, [folder / RESULT for folder in folders])
        except duckdb.Error as error:
            problem = f"a run's files cannot be read ({str(error).splitlines()[0]})"
            fix = "`pitbird resume RUN` writes them again from its journal."
            raise PitbirdError(home / "runs", problem, fix) from None
    return db


def load_results(db: Connection, paths: Sequence[Path]) -> None:
    def listed(table: str) -> str:
        fields = ", ".join(f'"{name}" {kind}' for name, kind in column_types(db, table).items())
        return f"{table}: 'STRUCT({fields})[]'"

    shape = f"columns = {{{', '.join(map(listed, SMALL))}}}, format = 'newline_delimited', hive_partitioning = false"
    with tempfile.NamedTemporaryFile(prefix="pitbird-results-") as joined:  # DuckDB is slow to open each file
        joined.writelines(path.read_bytes().strip() + b"\n" for path in paths)
        joined.flush()
        db.execute(f"CREATE TEMP TABLE pitbird_results AS FROM read_json({sql_paths([Path(joined.name)])}, {shape})")
    for table in SMALL:
        db.execute(f"INSERT INTO {table} SELECT item.* FROM (SELECT unnest({table}) AS item FROM pitbird_results)")
    db.execute(f"DROP TABLE pitbird_results; {UPGRADE_TABLES}")
