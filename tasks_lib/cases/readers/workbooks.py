"""Excel and OpenDocument workbooks, through calamine. A cell is the text that a CSV export would give."""

import zipfile
from collections.abc import Collection, Iterator
from datetime import datetime, time
from pathlib import Path
from typing import Any

from python_calamine import CalamineError, CalamineWorkbook, CellError, SheetTypeEnum, SheetVisibleEnum

from pitbird.tasks_lib.cases.readers.rows import Cells, Row, check_count, header_at, sheet_rows
from pitbird.tasks_lib.model import PitbirdError

MAX_UNPACKED_BYTES, MAX_CELLS = 500 << 20, 20_000_000


class FormulaError(str):
    """Such as #N/A."""


def workbook_rows(path: Path, anchors: Collection[str]) -> Iterator[Row]:
    """The rows of every visible sheet that has one of these columns or, if none has, of the first."""
    sheets = dict(_sheets(path))
    wanted = [name for name, cells in sheets.items() if header_at(cells, anchors) is not None] or list(sheets)[:1]
    check_count(path, sum(len(sheets[name]) - 1 for name in wanted))
    for name in wanted:
        for place, row in sheet_rows(f"{path}, sheet {name}, row", sheets[name], anchors):
            cells = row.items() if isinstance(row, dict) else ()
            if broken := next(((column, cell) for column, cell in cells if isinstance(cell, FormulaError)), None):
                raise PitbirdError(
                    place, f"the formula under {broken[0]!r} gives {broken[1]}", "Correct it, or clear it."
                )
            yield place, row


def _sheets(path: Path) -> Iterator[tuple[str, Cells]]:
    try:
        _check_size(path)
        with CalamineWorkbook.from_path(path) as book:
            for about in book.sheets_metadata:
                is_shown = about.visible == SheetVisibleEnum.Visible and about.typ == SheetTypeEnum.WorkSheet
                if is_shown and (sheet := book.get_sheet_by_name(about.name)).start:
                    if sheet.height * sheet.width > MAX_CELLS:
                        fix = "Clear the stray cells that are far from the table, or split it."
                        raise PitbirdError(f"{path}, sheet {about.name}", f"it spans over {MAX_CELLS:,} cells", fix)
                    texts = (list(map(_text, row)) for row in sheet.to_python(preserve_errors=True))
                    yield about.name, [(line, row) for line, row in enumerate(texts, sheet.start[0] + 1) if any(row)]
    except (CalamineError, zipfile.BadZipFile, OSError) as error:
        fix = "Save it again as .xlsx, with no password and no stray cells far from the table; or as CSV."
        raise PitbirdError(path, f"cannot be read as a workbook ({error})", fix) from None


def _check_size(path: Path) -> None:
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            if sum(part.file_size for part in archive.infolist()) > MAX_UNPACKED_BYTES:
                raise PitbirdError(
                    path, f"it unpacks to over {MAX_UNPACKED_BYTES >> 20} MB", "Split it, or save it as CSV."
                )


def _text(cell: Any) -> str:
    if isinstance(cell, str):
        return cell.replace("\r\n", "\n").strip()
    if isinstance(cell, CellError):
        return FormulaError(cell.value)
    if isinstance(cell, bool):
        return str(cell).upper()
    if isinstance(cell, float):
        return f"{cell:.15g}"  # Excel's own precision
    return str(cell.date() if isinstance(cell, datetime) and cell.time() == time() else cell)
