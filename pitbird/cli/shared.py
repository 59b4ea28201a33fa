"""What the commands have in common: options, the project, and printing."""

import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

if TYPE_CHECKING:
    from rich.console import Console

    from pitbird.tasks_lib.config import Config
    from pitbird.warehouse.runs import Run

AsJson = Annotated[bool, Parameter(name="--json", help="Print JSON.")]
RunName = Annotated[
    str | None, Parameter(help="A run's id or a part of it, or a suite for its latest run. By default, the latest run.")
]
STATUS = {"promote": 0, "steady": 0, "warming up": 0, "hold": 3, "inconclusive": 3, "reject": 1, "drifted": 1}


def project() -> "Config":
    from pitbird.tasks_lib.config import load_config
    from pitbird.tasks_lib.project import find_root
    from pitbird.tasks_lib.report.progress import Voice

    Voice.on = True
    return load_config(find_root())


def stored_run(name: str | None) -> "Run":
    """Reading results does not depend on the config being valid."""
    from pitbird.tasks_lib.project import HOME, find_root
    from pitbird.warehouse.runs import find_run
    from pitbird.warehouse.summary import require_stored

    run = find_run(find_root() / HOME, name)
    require_stored(run)
    return run


def console() -> "Console":
    from rich.console import Console

    return Console(width=None if sys.stdout.isatty() else 160, highlight=False)


def out(text: str = "", style: str = "") -> None:
    from pitbird.tasks_lib.report.terminal import line

    line(console(), text, style)


def print_json(value: object) -> None:
    import re

    import msgspec

    text = msgspec.json.format(msgspec.json.Encoder(enc_hook=str, decimal_format="number").encode(value)).decode()
    print(re.sub("[\x7f-\x9f]", lambda control: f"\\u{ord(control[0]):04x}", text))


def status_of(results: Iterable[str]) -> int:
    """The worst over the candidates."""
    statuses = {STATUS[result] for result in results}
    return 1 if 1 in statuses else max(statuses, default=0)


def show_run(run: "Run", as_json: bool) -> int:
    from pitbird.tasks_lib.report.terminal import print_run
    from pitbird.warehouse.history import open_history
    from pitbird.warehouse.summary import summarize

    with open_history(run.home) as db:
        summary = summarize(db, run)
    if as_json:
        print_json(summary)
    else:
        print_run(console(), summary)
    return status_of(verdict["result"] for verdict in summary["verdicts"])
