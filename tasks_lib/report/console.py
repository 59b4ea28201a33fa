"""Lines and tables in the terminal. All is printed as rich's Text, so no name or reply is read as markup."""

from collections.abc import Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from pitbird.tasks_lib.system.text import brief, plain


def line(console: Console, text: str = "", style: str = "", indent: int = 0, bullet: str = "") -> None:
    """Print a line: wrapped on a terminal, and whole in a pipe, where it may be searched."""
    shown = Text(plain(text), style)
    parts = shown.wrap(console, console.width - indent - len(bullet)) if console.is_terminal and text else [shown]
    for at, part in enumerate(parts):
        part.rstrip()
        console.print(Text(" " * indent + (" " * len(bullet) if at else bullet)) + part, soft_wrap=True)


def table(rows: Sequence[Sequence[object]]) -> Table:
    made = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for at, title in enumerate(rows[0]):
        made.add_column(Text(plain(title)), justify="right" if at else "left", overflow="fold")
    for row in rows[1:]:
        made.add_row(*(Text(plain(cell)) for cell in row))
    return made


def print_rows(console: Console, names: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    """Print a query's result. Lines are never folded, since a wide result is easier to read in a pager."""

    def cell(value: object) -> str:
        if isinstance(value, float) and abs(value) < 1e6:
            return f"{value:.6g}"
        return "NULL" if value is None else brief(str(value), 200)

    cells = [[plain(name) for name in names], *([cell(value) for value in row] for row in rows)]
    widths = [max(len(row[at]) for row in cells) for at in range(len(names))]
    numeric = [all(isinstance(row[at], int | float | None) for row in rows) for at in range(len(names))]
    cells.insert(1, ["─" * width for width in widths])
    pads = [(str.rjust if right else str.ljust, width) for right, width in zip(numeric, widths, strict=True)]
    lines = ("  ".join(pad(text, width) for text, (pad, width) in zip(row, pads, strict=True)) for row in cells)
    console.file.write("".join(f"{text.rstrip()}\n" for text in lines))
