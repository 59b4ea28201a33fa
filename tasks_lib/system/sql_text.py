"""Text and paths as SQL literals."""

import re
from collections.abc import Sequence
from pathlib import Path


def literal(value: object) -> str:
    """Quote a value. Views and COPY take no parameters, and one would make DuckDB spend a second importing pandas."""
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(literal, value))}]::VARCHAR[]"
    return "NULL" if value is None else "'" + str(value).replace("'", "''").replace("\0", "") + "'"


def sql_paths(paths: Sequence[Path]) -> str:
    """Quote file names, each of which DuckDB would read as a glob."""
    return literal([re.sub(r"([*?\[])", r"[\1]", str(path)) for path in paths])


def parquet(paths: Sequence[Path]) -> str:
    return f"FROM read_parquet({sql_paths(paths)}, union_by_name = true, hive_partitioning = false)"
