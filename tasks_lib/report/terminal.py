"""Results in the terminal. Everything is printed as rich's Text, so no name or reply is read as markup."""

from collections.abc import Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from pitbird.tasks_lib.records import FAILED, Json
from pitbird.tasks_lib.report import text as words
from pitbird.tasks_lib.report.text import MARKS, TONES, brief, plain

COLOURS = {"good": "green", "unsure": "yellow", "bad": "red"}
DIFF_COLOURS = {"+": "green", "-": "red", "@": "cyan"}
SHOWN_FAILURES, SHOWN_FLIPS = 8, 4


def line(console: Console, text: str = "", style: str = "", indent: int = 0, bullet: str = "") -> None:
    """Wrapped on a terminal; whole in a pipe, where it may be searched."""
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


def coloured_diff(diff: str) -> Text:
    lines = (line for line in plain(diff).splitlines() if not line.startswith(("diff --git", "index ", "--- ")))
    return Text("\n").join(
        Text(line, "bold" if line.startswith("+++ ") else DIFF_COLOURS.get(line[:1], "")) for line in lines
    )


def print_verdict(console: Console, verdict: Json, baseline: str | None = None) -> None:
    mark = MARKS[verdict["result"]]
    title = Text(f"{mark} {verdict['result'].upper()}", f"bold {COLOURS[TONES[mark]]}")
    console.print(title + Text(f"  {plain(words.heading(verdict, baseline))}", "bold"), soft_wrap=True)
    for reason in verdict["reasons"]:
        line(console, reason, indent=2, bullet="- ")
    if verdict["evidence"].get("criteria") and verdict["evidence"]["requests"]:
        console.print("", table(words.criteria_table(verdict["evidence"])))
    if verdict["evidence"].get("faults"):
        console.print("", table(words.fault_table(verdict["evidence"])))
    line(console)


def print_run(console: Console, summary: Json) -> None:
    for verdict in summary["verdicts"]:
        print_verdict(console, verdict, summary["baseline"])
    for score in sorted(summary["scores"], key=lambda score: score["arm"] == summary["baseline"]):
        _print_failures(console, summary, score["arm"])
    console.print(table(words.score_table(summary["scores"])))
    for note in words.score_notes(summary):
        line(console, note, "dim")
    line(console)
    line(
        console,
        words.next_step(summary)
        or f"Run {summary['run_id']} of {summary['suite']}. `pitbird report` shows every reply.",
        "dim",
    )


def _print_failures(console: Console, summary: Json, arm: str) -> None:
    reasons = [row for row in summary["reasons"] if row["arm"] == arm]
    flips = next((row for row in summary["flips"] if row["arm"] == arm), None)
    if not reasons and not flips:
        return
    counted = ", ".join(f"{row['trials']:,} {row['reason']}" for row in reasons)
    line(console, f"Failures of {arm}: {counted or 'none'}", "bold")
    failures = [row for row in summary["failures"] if row["arm"] == arm]
    for row in failures[: 3 if arm == summary["baseline"] else SHOWN_FAILURES]:
        line(
            console,
            f"{row['case_id']}: {row['reason']}, {brief(words.gist(row['detail']), 150)}",
            indent=2,
            bullet="- ",
        )
    for row in reasons:
        if row["outcome"] not in FAILED:
            line(
                console,
                f"{row['trials']:,} {row['outcome']} ({row['reason']}): {brief(row['example'], 200)}",
                indent=2,
                bullet="- ",
            )
    for verb, count, cases in (("Lost", "losses", "lost"), ("Won", "wins", "won")) if flips else ():
        if flips and flips[count]:
            more = f" and {flips[count] - SHOWN_FLIPS:,} more" if flips[count] > SHOWN_FLIPS else ""
            line(
                console,
                f"{verb} {flips[count]:,} against {summary['baseline']}: {', '.join(flips[cases][:SHOWN_FLIPS])}{more}",
                indent=2,
            )
    line(console)


def print_routes(console: Console, routes: list[Json]) -> None:
    for route in routes:
        line(console, f"{route['tag']} → {route['arm']}{', with mandatory review' * route['review']}", "bold")
        line(console, f"{route['cases']} cases: {route['why']}", indent=2)
        for standing in words.route_evidence(route):
            line(console, standing, "dim", indent=2, bullet="- ")
        line(console)


def print_rollout(console: Console, standing: Json) -> None:
    since = f" since {standing['since']:%Y-%m-%d %H:%M} UTC" if standing["since"] else ""
    line(
        console,
        f"{standing['rollout']} is {standing['stage']}{since}: {standing['candidate']} against {standing['primary']}",
        "bold",
    )
    line(console, standing["why"], indent=2)
    due = (
        ""
        if standing["due"] == standing["stage"]
        else f"It is due to move to {standing['due']}; the schedule or --advance does it. "
    )
    line(console, f"{due}{standing['next']}", indent=2)
    line(console)
    print_verdict(console, standing["verdict"])
    for stage in standing["history"][-10:]:
        line(console, f"{stage['at'][:16].replace('T', ' ')}  {stage['stage']}: {stage['why']}", "dim")


def side_by_side(ours: str, reference: str | None, titles: tuple[str, str]) -> Table:
    made = Table(box=box.MINIMAL, expand=True, show_edge=False)
    for title in titles:
        made.add_column(Text(plain(title)), ratio=1, overflow="fold")
    made.add_row(coloured_diff(ours), coloured_diff(reference or ""))
    return made


def print_rows(console: Console, names: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    """A query's result. Lines are never folded: a wide result is easier read in a pager than in narrow columns."""

    def cell(value: object) -> str:
        return (
            "NULL"
            if value is None
            else f"{value:.6g}"
            if isinstance(value, float) and abs(value) < 1e6
            else brief(str(value), 200)
        )

    cells = [[plain(name) for name in names], *([cell(value) for value in row] for row in rows)]
    widths = [max(len(row[at]) for row in cells) for at in range(len(names))]
    numeric = [all(isinstance(row[at], int | float | None) for row in rows) for at in range(len(names))]
    cells.insert(1, ["─" * width for width in widths])
    lines = (
        "  ".join(
            text.rjust(w) if right else text.ljust(w) for text, w, right in zip(row, widths, numeric, strict=True)
        )
        for row in cells
    )
    console.file.write("".join(f"{text.rstrip()}\n" for text in lines))
