"""A stored run in each format that `pitbird report` writes."""

from pathlib import Path

from pitbird.tasks_lib.errors import PitbirdError
from pitbird.tasks_lib.files import write_whole
from pitbird.tasks_lib.records import Json
from pitbird.tasks_lib.report.html import render
from pitbird.tasks_lib.report.junit import junit
from pitbird.tasks_lib.report.markdown import run_markdown
from pitbird.warehouse.history import column_types, literal, open_history, rows
from pitbird.warehouse.pages import run_page
from pitbird.warehouse.runs import Run
from pitbird.warehouse.summary import summarize

FORMATS = (".html", ".md", ".xml", ".csv", ".parquet")
CONTROLS = r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x{9f}]"


def write_page(page: Json, out: Path) -> Path:
    if out.suffix.lower() != ".html":
        raise PitbirdError(out, "a suite's or a rollout's report is HTML", "End the name in .html, or name a run.")
    write_whole(out, render(page).encode())
    return out


def write_report(run: Run, out: Path | None = None) -> Path:
    """The format follows the file's ending."""
    out = out or run.folder / "report.html"
    kind = out.suffix.lower()
    if kind not in FORMATS:
        raise PitbirdError(out, "the ending names no format", f"Use {', '.join(FORMATS)} (.xml is JUnit).")
    if kind == ".html":
        return write_page(run_page(run), out)
    trials = f"FROM trials WHERE run_id = {literal(run.id)} ORDER BY arm, case_id, repeat"
    with open_history(run.home) as db:
        summary = summarize(db, run)
        out.parent.mkdir(parents=True, exist_ok=True)
        if kind == ".md":
            write_whole(out, run_markdown(summary).encode())
        elif kind == ".xml":
            write_whole(
                out,
                junit(
                    summary, rows(db, f"SELECT arm, case_id, repeat, outcome, reason, detail, answer, seconds {trials}")
                ).encode(),
            )
        elif kind == ".parquet":
            db.execute(f"COPY ({trials}) TO {literal(out.resolve())} (FORMAT parquet)")
        else:
            columns = ", ".join(
                _inert(name) if "VARCHAR" in of else f'"{name}"' for name, of in column_types(db, "trials").items()
            )
            db.execute(f"COPY (SELECT {columns} {trials}) TO {literal(out.resolve())} (FORMAT csv)")
    return out


def _inert(column: str) -> str:
    """A spreadsheet runs a cell that starts with = + - or @, so those get a leading apostrophe."""
    text = f"to_json({column})::VARCHAR" if column == "tool_calls" else column
    return (
        rf"regexp_replace(regexp_replace({text}, '{CONTROLS}', chr(65533), 'g'), '^(\s*[=+@-]|[\t\r])', "
        rf"'''\1') AS {column}"
    )
