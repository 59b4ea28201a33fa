"""Markdown, for a pull request and for the Prefect UI."""

import re
from collections.abc import Sequence

from pitbird.tasks_lib.records import Json
from pitbird.tasks_lib.report import text as words
from pitbird.tasks_lib.report.text import MARKS, brief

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


def verdict_markdown(verdict: Json, baseline: str | None = None) -> str:
    parts = [
        f"### {MARKS[verdict['result']]} {verdict['result'].capitalize()}: {escaped(words.heading(verdict, baseline))}"
    ]
    parts.append("\n".join(f"- {escaped(reason)}" for reason in verdict["reasons"]))
    for key, tabulate in (("criteria", words.criteria_table), ("faults", words.fault_table)):
        if verdict["evidence"].get(key):
            parts.append(table(tabulate(verdict["evidence"])))
    return "\n\n".join(parts)


def run_markdown(summary: Json) -> str:
    parts = [
        f"## pitbird: {escaped(summary['suite'])}",
        *(verdict_markdown(verdict, summary["baseline"]) for verdict in summary["verdicts"]),
    ]
    if failures := [row for row in summary["failures"] if row["arm"] != summary["baseline"]]:
        rows = [
            [r["arm"], r["case_id"] + " (lost)" * r["lost"], r["reason"], brief(words.gist(r["detail"]), 120)]
            for r in failures[:SHOWN_FAILURES]
        ]
        parts += ["### Failures", table([["Arm", "Case", "Reason", "Detail"], *rows])]
    parts += ["### Scores", table(words.score_table(summary["scores"])), *map(escaped, words.score_notes(summary))]
    return "\n\n".join([*parts, f"Run `{summary['run_id']}`\n"])


def rollout_markdown(standing: Json) -> str:
    title = f"## pitbird: {escaped(standing['rollout'])} is {standing['stage']}"
    return (
        "\n\n".join([title, escaped(standing["next"]), verdict_markdown(standing["verdict"], standing["primary"])])
        + "\n"
    )
