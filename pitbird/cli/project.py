"""Commands that set a project up."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter
from msgspec.structs import asdict

from pitbird.cli.shared import AsJson, Several, console, out, print_json, project
from pitbird.cli.traffic import Port
from pitbird.tasks_lib.config.schema import MineSettings
from pitbird.tasks_lib.config.validate import convert
from pitbird.tasks_lib.report.text import gist
from pitbird.tasks_lib.system.text import brief

if TYPE_CHECKING:
    from pitbird.tasks_lib.mining.progress import Mined


def demo(*, folder: Path = Path("pitbird-demo")) -> None:
    """See the whole pipeline on simulated models, with no key or network.

    Args:
        folder: Where to make the demo's project. An earlier demo there is replaced.
    """
    from pitbird.demo.scenes import run_demo

    run_demo(folder, console())


def init(*, model: Several = (), base_url: str | None = None, test: str | None = None) -> None:
    """Write pitbird.toml, starter cases, prefect.yaml and a .gitignore entry here.

    Args:
        model: The model you use now; repeat it for each candidate.
        base_url: Their endpoint. Else MODEL_BASE_URL is read at each run.
        test: This repository's test command, else the usual one; {tests} stands for test files.
    """
    from pitbird.commands.init import write_project

    for line in write_project(Path.cwd(), model, base_url, test):
        out(line)


def mine(
    repo: Path,
    /,
    *,
    folder: Annotated[Path, Parameter(name="--out")],
    count: int = 30,
    max_files: int = 4,
    path: Several = (),
    since: str | None = None,
    test: str | None = None,
    setup: str | None = None,
    untested: bool = False,
    tag: str | None = None,
    sensitive: Several = (),
    stability_runs: int = 3,
    fill: bool = False,
    suite_seconds: float = 30,
    explain: bool = False,
    json: AsJson = False,
) -> None:
    """Turn a repository's commits into cases.

    Args:
        repo: A git clone.
        folder: The folder of cases. Cases that are there already are kept.
        count: How many cases the folder should hold.
        max_files: Drop commits that change more source files.
        path: Only commits that touch this glob. Repeat it for more.
        since: Only commits after this date.
        test: The test command, else the usual one; {tests} stands for test files. "" runs none.
        setup: A command to run before it, with the network.
        untested: Also keep commits that bring no test.
        tag: Only commits of this kind; --count then counts that kind.
        sensitive: A glob of paths to tag as sensitive, in place of the built-in ones.
        stability_runs: How often the tests must fail before the commit and pass after it.
        fill: Make up the count with tested functions to write again.
        suite_seconds: On a slower suite, a trial runs as many related tests as take this long.
        explain: List all that is dropped.
    """

    from pitbird.tasks_lib.mining.mine import NothingMinedError, summary
    from pitbird.tasks_lib.mining.mine import mine as mine_cases

    given = MineSettings(".", count, max_files, path, since, test, setup, untested, tag, stability_runs)
    options = asdict(given) | {"sensitive": sensitive or None, "fill": fill, "suite_seconds": suite_seconds}
    try:
        mined = mine_cases(repo, folder, convert(options, MineSettings, "mine"), project())
    except NothingMinedError as error:
        if explain and not json:
            _print_dropped(error.mined, explain)
        raise
    if json:
        found = {"out": str(folder), "kept": [case.name for case in mined.kept], "already_there": mined.already_there}
        dropped = [one._asdict() for one in mined.dropped]
        print_json(found | {"dropped": dropped, "test": mined.test, "notes": mined.notes})
        return
    more = " --fill makes up the count with functions to write again." * bool(mined.test and not fill and not tag)
    out(summary(mined, folder) + f" That is all that it gives.{more}" * (mined.count < count), "bold")
    _print_dropped(mined, explain)
    for note in mined.notes:
        out(note, "dim")
    if not mined.test:
        out("With no tests, these are graded on validity and scope, and a verdict waits for `pitbird review`.", "dim")


def _print_dropped(mined: "Mined", explain: bool) -> None:
    from pitbird.tasks_lib.mining.workshop import EXPOSES_A_SECRET

    for reason, times in mined.reasons:
        out(f"{times:>6,} dropped: {reason}")
        for one in mined.dropped if explain or reason == EXPOSES_A_SECRET else ():
            if one.reason == reason:
                said = (one.commit[:10], brief(one.subject, 60), one.detail and f"({brief(gist(one.detail), 160)})")
                out(f"{'':8}{' '.join(filter(None, said))}", "dim")


def serve(*, port: Port = 4200) -> None:
    """Start Prefect's server, its UI and this project's schedules, on loopback."""
    from pitbird.flows.serve import serve as serve_project

    os.environ.pop("PREFECT_CLIENT_MAX_RETRIES", None)
    os.environ["PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL"] = "INFO"
    serve_project(project().root, port)
