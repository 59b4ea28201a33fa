"""What the commands have in common: options, the project, and printing."""

import re
import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING, Annotated

import msgspec
from cyclopts import Parameter

from pitbird.tasks_lib.config.project import HOME, find_root

if TYPE_CHECKING:
    from rich.console import Console

    from pitbird.tasks_lib.config.reading import Config
    from pitbird.tasks_lib.runs.folder import Run

AsJson = Annotated[bool, Parameter(name="--json", help="Print JSON.")]
Several = Annotated[tuple[str, ...], Parameter(show_default=False)]
RunName = Annotated[
    str | None, Parameter(help="A run's id or a part of it, or a suite for its latest run. By default, the latest run.")
]
STATUS = {"promote": 0, "steady": 0, "warming up": 0, "hold": 3, "inconclusive": 3, "reject": 1, "drifted": 1}


def project() -> "Config":
    from pitbird.tasks_lib.arms.validation import load_config

    return load_config(find_root())


def stored_run(name: str | None) -> "Run":
    """Find a stored run, whether or not the config is valid."""
    from pitbird.tasks_lib.runs.lookup import find_run
    from pitbird.warehouse.packing import unpacked

    run = unpacked(find_run(find_root() / HOME, name))
    run.require_stored()
    return run


def console() -> "Console":
    from rich.console import Console

    return Console(width=None if sys.stdout.isatty() else 160, highlight=False)


def out(text: str = "", style: str = "") -> None:
    from pitbird.tasks_lib.report.console import line

    line(console(), text, style)


def print_json(value: object) -> None:

    text = msgspec.json.format(msgspec.json.Encoder(enc_hook=str, decimal_format="number").encode(value)).decode()
    print(re.sub("[\x7f-\x9f]", lambda control: f"\\u{ord(control[0]):04x}", text))


def status_of(results: Iterable[str]) -> int:
    """The worst over the candidates."""
    statuses = {STATUS[result] for result in results}
    return 1 if 1 in statuses else max(statuses, default=0)


def show_run(run: "Run", as_json: bool) -> int:
    from pitbird.warehouse.queries.summary import stored_summary

    summary = stored_summary(run)
    if as_json:
        print_json(summary)
    else:
        from pitbird.tasks_lib.jobs import job_of
        from pitbird.tasks_lib.report.sections import run_report
        from pitbird.tasks_lib.report.terminal import print_run

        print_run(console(), run_report(summary, job_of(run.plan)))
    return status_of(verdict["result"] for verdict in summary["verdicts"])
