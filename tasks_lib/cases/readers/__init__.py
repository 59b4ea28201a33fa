"""Files of records, as rows that know their place. Each reader is imported when it is needed."""

from collections.abc import Collection, Iterable
from pathlib import Path

from pitbird.tasks_lib.cases.readers.json_files import json_rows
from pitbird.tasks_lib.cases.readers.rows import Row, sheet_rows
from pitbird.tasks_lib.cases.readers.sheets import read_sheet

SHEETS, WORKBOOKS, YAML = (".csv", ".tsv"), (".xlsx", ".xlsm", ".xls", ".ods"), (".yaml", ".yml")
TEXT_FILES = (*SHEETS, ".jsonl", ".ndjson", ".json")
CASE_FILES = (*TEXT_FILES, ".parquet", *YAML, *WORKBOOKS)


def file_rows(path: Path, anchors: Collection[str]) -> Iterable[Row]:
    """`anchors` are columns by which a sheet's header is told from a title above it."""
    if (kind := path.suffix.lower()) in SHEETS:
        return sheet_rows(f"{path}, line", read_sheet(path), anchors)
    if kind in WORKBOOKS:
        from pitbird.tasks_lib.cases.readers.workbooks import workbook_rows

        return workbook_rows(path, anchors)
    if kind == ".parquet":
        from pitbird.tasks_lib.cases.readers.parquet import parquet_rows

        return parquet_rows(path)
    if kind in YAML:
        from pitbird.tasks_lib.cases.readers.yaml_files import Document, yaml_rows

        return yaml_rows(Document(path))
    return json_rows(path)
