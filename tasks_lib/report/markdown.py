"""Markdown, for a pull request and for the Prefect UI."""

import re
from collections.abc import Sequence

from pitbird.tasks_lib.model import Json
from pitbird.tasks_lib.report.sections import FailureSection, RunReport, VerdictSection, verdict_section
from pitbird.tasks_lib.report.text import more_rows
from pitbird.tasks_lib.rollout.moves import RolloutStatus
from pitbird.tasks_lib.system.text import brief

SHOWN_FAILURES = 15
SYNTAX = re.compile(r"[\\`*\[\]<>|~&]|\$(?=.*\$)|(?<!\w)_|_(?!\w)")
AUTOLINKS = re.compile(r"(?<=[@#])(?=\w)|(?<=:)(?=//)|(?<=www)(?=\.)")


def escaped(text: object, width: int = 600) -> str:
    """One line of inert text: no markup, link, image, or mention of a person or an issue."""
    return SYNTAX.sub(lambda mark: f"&#{ord(mark[0])};", AUTOLINKS.sub("\u200b", brief(text, width)))


def escaped_rows(rows: list[Json]) -> list[Json]:
    return [{name: escaped(value) if isinstance(value, str) else value for name, value in row.items()} for row in rows]


def table(rows: Sequence[Sequence[str]]) -> str:
    lines = [f"| {' | '.join(map(escaped, row))} |" for row in rows]
    return "\n".join([lines[0], "|---" * len(rows[0]) + "|", *lines[1:]])


def verdict_markdown(section: VerdictSection) -> str:
    title = f"### {section.mark} {section.result.capitalize()}: {escaped(section.heading)}"
    reasons = "\n".join(f"- {escaped(reason)}" for reason in section.reasons)
    return "\n\n".join([title, reasons, *map(table, filter(None, (section.criteria, section.faults)))])


def run_markdown(report: RunReport) -> str:
    parts = [f"## pitbird: {escaped(report.suite)}", *map(verdict_markdown, report.verdicts)]
    if rows := [row for section in report.failures if not section.is_baseline for row in _failures(section)]:
        parts += ["### Failures", table([["Arm", "Case", "Reason", "Detail"], *rows])]
    parts += ["### Fields", table(report.fields)] if report.fields else []
    parts += ["### Scores", table(report.scores), *map(escaped, report.notes)]
    ending = f"`pitbird report {report.run_id}` shows every failure and reply."
    return "\n\n".join([*parts, *filter(None, [report.next_step]), ending]) + "\n"


def _failures(section: FailureSection) -> list[list[str]]:
    shown = section.cases[:SHOWN_FAILURES]
    rows = [[section.arm, case.case_id + " (lost)" * case.lost, case.reason, brief(case.gist, 120)] for case in shown]
    return rows + [[section.arm, *row] for row in more_rows(section.failed_cases - len(shown), "the report", 2)]


def rollout_markdown(status: RolloutStatus) -> str:
    verdict = verdict_markdown(verdict_section(status.verdict, status.primary))
    standing = escaped(" ".join([status.next, *status.notes]))
    return f"## pitbird: {escaped(status.rollout)} is {status.stage}\n\n{standing}\n\n{verdict}\n"
