"""The sections of a report, drawn in the terminal."""

from collections.abc import Iterable

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from pitbird.tasks_lib.report.console import line, table
from pitbird.tasks_lib.report.excerpts import line_kinds
from pitbird.tasks_lib.report.sections import FailureSection, RunReport, VerdictSection, verdict_section
from pitbird.tasks_lib.report.text import route_evidence
from pitbird.tasks_lib.rollout.moves import RolloutStatus
from pitbird.tasks_lib.rules.routes import Route
from pitbird.tasks_lib.system.figures import counted
from pitbird.tasks_lib.system.text import brief, plain

COLOURS = {"good": "green", "unsure": "yellow", "bad": "red"}
DIFF_COLOURS = {"+": "green", "-": "red", "@": "cyan", "f": "bold"}
SHOWN_FAILURES, SHOWN_BASELINE_FAILURES, SHOWN_MOVES = 8, 3, 10


def coloured_diff(diff: str) -> Text:
    lines = zip(diff.removesuffix("\n").split("\n"), line_kinds(diff), strict=False)
    return Text("\n").join(Text(plain(line.removesuffix("\r")), DIFF_COLOURS.get(kind, "")) for line, kind in lines)


def print_verdict(console: Console, section: VerdictSection) -> None:
    title = Text(f"{section.mark} {section.result.upper()}", f"bold {COLOURS[section.tone]}")
    console.print(title + Text(f"  {plain(section.heading)}", "bold"), soft_wrap=True)
    for reason in section.reasons:
        line(console, reason, indent=2, bullet="- ")
    for rows in filter(None, (section.criteria, section.faults) if section.has_data else ()):
        console.print("", table(rows))
    line(console)


def print_run(console: Console, report: RunReport) -> None:
    for verdict in report.verdicts:
        print_verdict(console, verdict)
    for failures in report.failures:
        _print_failures(console, failures)
    if report.fields:
        console.print(table(report.fields), "")
    console.print(table(report.scores))
    for note in report.notes:
        line(console, note, "dim")
    line(console)
    usual = f"Run {report.run_id} of {report.suite}. `pitbird report` shows every reply."
    line(console, report.next_step or usual, "dim")


def _print_failures(console: Console, section: FailureSection) -> None:
    line(console, f"Failures of {section.arm}: {section.counts}", "bold")
    shown = section.cases[: SHOWN_BASELINE_FAILURES if section.is_baseline else SHOWN_FAILURES]
    listed = [f"{case.case_id}: {case.reason}, {brief(case.gist, 150)}" for case in shown]
    more = [f"and {left:,} more, in `pitbird report`"] if (left := section.failed_cases - len(shown)) else []
    for text in (*listed, *more, *section.ungraded):
        line(console, text, indent=2, bullet="- ")
    for text in section.flips:
        line(console, text, indent=2)
    line(console)


def print_routes(console: Console, routes: Iterable[Route]) -> None:
    for route in routes:
        line(console, f"{route.tag} → {route.arm}{', with mandatory review' * route.review}", "bold")
        line(console, f"{route.cases} cases: {route.why}", indent=2)
        for standing in route_evidence(route):
            line(console, standing, "dim", indent=2, bullet="- ")
        line(console)


def print_rollout(console: Console, status: RolloutStatus) -> None:
    since = f" since {status.since:%Y-%m-%d %H:%M} UTC" if status.since else ""
    line(console, f"{status.rollout} is {status.stage}{since}: {status.candidate} against {status.primary}", "bold")
    line(console, status.why, indent=2)
    due = f"It is due to move to {status.due}; the schedule or --advance does it. " * (status.due != status.stage)
    line(console, f"{due}{status.next}", "bold red" if status.alarm else "", indent=2)
    for note in status.notes:
        line(console, note, indent=2)
    line(console)
    if status.stage != "finished":
        print_verdict(console, verdict_section(status.verdict))
    if (earlier := len(status.history) - SHOWN_MOVES) > 0:
        line(console, f"`pitbird report {status.rollout}` has {counted(earlier, 'earlier move')}.", "dim")
    for stage in status.history[-SHOWN_MOVES:]:
        line(console, f"{stage.at:%Y-%m-%d %H:%M}  {stage.stage}: {stage.why}", "dim")


def side_by_side(*sides: tuple[str, Text | str]) -> Table:
    """Each side is a title and a text."""
    made = Table(box=box.MINIMAL, expand=True, show_edge=False)
    for title, _ in sides:
        made.add_column(Text(plain(title)), ratio=1, overflow="fold")
    made.add_row(*(Text(plain(text)) if isinstance(text, str) else text for _, text in sides))
    return made
