"""Parquet files, through DuckDB."""

import json
from collections.abc import Iterator
from pathlib import Path

from pitbird.tasks_lib.cases.readers.rows import MAX_ROW_BYTES, Row, check_count
from pitbird.tasks_lib.model import PitbirdError
from pitbird.tasks_lib.system.sql_text import sql_paths

BATCH = 256
AS_WRITTEN = "::VARCHAR::DOUBLE"  # or a 32-bit 0.1 would be 0.10000000149


def _number(text: str) -> float:
    """pandas stores whole numbers as floats when one of them is missing."""
    return int(number) if (number := float(text)).is_integer() and abs(number) < 2**53 else number


def parquet_rows(path: Path) -> Iterator[Row]:
    import duckdb

    decoder, number = json.JSONDecoder(parse_float=_number, parse_constant=lambda _: None), 0
    source = f"read_parquet({sql_paths([path])}, hive_partitioning = false)"
    try:
        with duckdb.connect(config={"threads": 1}) as db:
            check_count(path, db.execute(f"SELECT count(*) FROM {source}").fetchall()[0][0])
            columns = (
                (name.replace('"', '""'), kind) for name, kind, *_ in db.execute(f"DESCRIBE FROM {source}").fetchall()
            )
            listed = ", ".join(f'"{name}"{AS_WRITTEN * (kind == "FLOAT")} AS "{name}"' for name, kind in columns)
            found = db.execute(f"SELECT to_json(pitbird_row) FROM (SELECT {listed} FROM {source}) pitbird_row")
            while batch := found.fetchmany(BATCH):
                for (text,) in batch:
                    place = f"{path}, row {(number := number + 1)}"
                    if len(text) > MAX_ROW_BYTES:
                        raise PitbirdError(place, f"the row is over {MAX_ROW_BYTES >> 20} MB", "Trim it.")
                    yield place, {k: v for k, v in decoder.decode(text).items() if not k.startswith("__index_level_")}
    except duckdb.OutOfMemoryException:
        raise MemoryError from None
    except duckdb.Error as error:
        cause = str(error).splitlines()[0]
        raise PitbirdError(path, f"cannot be read as Parquet ({cause})", "Copy or export it again.") from None
