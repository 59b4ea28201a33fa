"""Commands that set a project up."""

import os
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter
from msgspec.structs import asdict

from pitbird.cli.shared import AsJson, Several, console, out, print_json, project
from pitbird.cli.traffic import Port
from pitbird.tasks_lib.config.schema import MineSettings
from pitbird.tasks_lib.config.validate import convert
from pitbird.tasks_lib.report.text import gist
from pitbird.tasks_lib.system.text import brief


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
        test: This repository's test command; {tests} stands for a commit's test files.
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
    explain: bool = False,
    json: AsJson = False,
) -> None:
    """Turn a repository's commits into cases.

    Args:
        repo: A git clone.
        folder: The folder of cases. Cases that are there already are kept.
        count: How many cases the folder should hold.
        max_files: Drop commits that change more files.
        path: Only commits that touch this glob. Repeat it for more.
        since: Only commits after this date.
        test: The test command; {tests} stands for the commit's test files.
        setup: A command to run before it, with the network.
        untested: With --test, also keep commits that bring no test.
        tag: Only commits of this kind; --count then counts that kind.
        sensitive: A glob of paths to tag as sensitive, in place of the built-in ones.
        stability_runs: How often the tests must fail before the commit and pass after it.
        explain: List every dropped commit.
    """

    from pitbird.tasks_lib.mining.mine import mine as mine_cases
    from pitbird.tasks_lib.mining.selection import EXPOSES_A_SECRET

    given = MineSettings(
        ".", count, max_files, path, since, test, setup, untested, tag, stability_runs, sensitive or None
    )
    settings = convert(asdict(given), MineSettings, "mine")  # which checks the ranges
    mined = mine_cases(repo, folder, settings, project())
    if json:
        dropped = [{"commit": commit, "reason": reason, "detail": detail} for commit, reason, detail in mined.dropped]
        print_json({"out": str(folder), "kept": mined.kept, "already_there": mined.already_there, "dropped": dropped})
        return
    short = " That is all the history gives." * (len(mined.kept) + mined.already_there < count)
    beside = f", beside {mined.already_there} already there" * bool(mined.already_there)
    out(f"Mined {len(mined.kept)} cases into {folder}{beside}.{short}", "bold")
    for reason, times in mined.reasons:
        out(f"{times:>6,} dropped: {reason}")
        for commit, why, detail in mined.dropped:
            if why == reason and (explain or reason == EXPOSES_A_SECRET):
                out(f"{'':8}{commit[:10]} {brief(gist(detail), 160)}", "dim")
    if not test:
        note = "Without --test, these are graded on validity and scope alone, and a verdict waits for `pitbird review`."
        out(note, "dim")


def serve(*, port: Port = 4200) -> None:
    """Start Prefect's server, its UI and this project's schedules, on loopback."""
    from pitbird.flows.serve import serve as serve_project

    os.environ.pop("PREFECT_CLIENT_MAX_RETRIES", None)
    os.environ["PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL"] = "INFO"
    serve_project(project().root, port)
