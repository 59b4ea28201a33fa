"""The demo's scenes: two comparisons, a gate and a drift."""

import os
import shlex
import shutil
import sys
from pathlib import Path

import msgspec
from rich.console import Console

from pitbird.commands.drift import suite_series
from pitbird.commands.import_results import import_results
from pitbird.commands.reports import write_report
from pitbird.demo import work
from pitbird.demo.models import simulated_models
from pitbird.flows import launch
from pitbird.tasks_lib.arms.validation import load_config
from pitbird.tasks_lib.config.project import CONFIG
from pitbird.tasks_lib.config.reading import Config
from pitbird.tasks_lib.jobs import job_of
from pitbird.tasks_lib.model import PitbirdError, Request
from pitbird.tasks_lib.report import terminal
from pitbird.tasks_lib.report.console import line
from pitbird.tasks_lib.report.sections import RunReport, run_report, verdict_section
from pitbird.tasks_lib.rules.drift import drift_verdicts
from pitbird.tasks_lib.runs.folder import Run
from pitbird.tasks_lib.system.sandbox.run import working_kind
from pitbird.warehouse.history import open_history, rows
from pitbird.warehouse.queries.summary import stored_summary

HEADING = "# Written by `pitbird demo`. Every model here is simulated, and answers only while the demo runs.\n"
SETTINGS = """
[arms]
sim-current = {{ model = "sim-current", base_url = "{url}", price = {{ input = 3.0, output = 15.0 }} }}
sim-sound = {{ like = "sim-current", model = "sim-sound", price = {{ input = 0.8, output = 4.0 }} }}
sim-cheap = {{ like = "sim-current", model = "sim-cheap", price = {{ input = 0.1, output = 0.4 }} }}
sim-agent-bare = {{ agent = "claude", model = "sim-agent" }}
sim-agent-configured = {{ like = "sim-agent-bare", config = ["CLAUDE.md"] }}

[suites.tickets]
cases = "tickets.jsonl"
arms = ["sim-current", "sim-sound", "sim-cheap"]

[suites.history]
cases = "cases"
mine = {{ repo = "shop", count = 30{test} }}
arms = ["sim-current", "sim-sound", "sim-cheap"]

# Looser than the default of 0.1%, which takes 3,637 requests to prove.
[gate]
silent_fallback = 0.01
"""


def run_demo(folder: Path, console: Console) -> None:
    def scene(title: str) -> None:
        console.print()
        console.rule(title, align="left", style="dim")

    line(console, "The pipeline is real. The models are simulated, and so is all their work.", "bold")
    with simulated_models() as url:
        config = _set_up(folder, url)
        scene("1. Can a cheaper model sort our 600 tickets? Today's is run once, and then reused")
        launch.start(Request("tickets", ("sim-current",), concurrency=32), config)
        tickets = launch.start(Request("tickets", stop_early=True), config)
        _print_verdicts(console, tickets)
        scene("2. Would a client survive its faults? 500 requests, replayed")
        for client in ("blind", "guarded"):
            traffic, arms = str(config.root / "traffic.jsonl"), ("sim-current", "sim-sound")
            request = Request(traffic, arms, concurrency=32, client=client, primary_once=True)
            _print_verdicts(console, launch.start(request, config), tables=client == "blind")
        scene("3. Has our coding agent got worse? 23 nights, imported")
        _drift(console, config)
        scene("4. Can a cheaper model fix our bugs? 30 commits, mined")
        run = launch.start(Request("history"), config)
    terminal.print_run(console, _report(run))
    _print_worst_diff(console, run)
    reports = write_report(run, config.root / "report.html"), write_report(tickets, config.root / "tickets.html")
    line(console, f"\nThe reports: {' and '.join(map(os.path.relpath, reports))}", "bold")
    line(console, f"Look around: cd {shlex.quote(str(folder))} && pitbird routes")
    line(console, "Next, in your own repository:")
    line(console, "pitbird init --model CURRENT --model CANDIDATE --base-url URL", "bold", indent=2)


def _set_up(folder: Path, url: str) -> Config:
    if (folder / CONFIG).is_file() and (folder / CONFIG).read_bytes().startswith(HEADING.encode()):
        shutil.rmtree(folder)
    if folder.is_file() or (folder.exists() and any(folder.iterdir())):
        raise PitbirdError(folder, "this holds something other than a demo", "Give another --folder.")
    folder.mkdir(parents=True, exist_ok=True)
    try:
        working_kind("auto")
        test = f", test = {msgspec.json.encode(f'{shlex.quote(sys.executable)} -S {{tests}}').decode()}"
    except PitbirdError:
        test = ""  # with no sandbox, the diffs are graded on validity and scope alone
    (folder / CONFIG).write_text(HEADING + SETTINGS.format(url=url, test=test), encoding="utf-8")
    (folder / ".gitignore").write_text("*\n")
    work.write_repository(folder / "shop")
    work.write_tickets(folder / "tickets.jsonl")
    work.write_traffic(folder / "traffic.jsonl")
    return load_config(folder.resolve())


def _report(run: Run) -> RunReport:
    return run_report(stored_summary(run), job_of(run.plan))


def _print_verdicts(console: Console, run: Run, tables: bool = True) -> None:
    for verdict in _report(run).verdicts:
        terminal.print_verdict(console, verdict._replace(criteria=None, faults=verdict.faults if tables else None))


def _drift(console: Console, config: Config) -> None:
    for seed, arm in enumerate(("sim-agent-bare", "sim-agent-configured")):
        work.write_nights(config.root / f"{arm}.csv", seed)
        import_results(config.root / f"{arm}.csv", "canary", arm, config)
    for verdict in drift_verdicts(suite_series(config, "canary")[0], ["sim-agent-configured"]):
        terminal.print_verdict(console, verdict_section(verdict))


def _print_worst_diff(console: Console, run: Run) -> None:
    query = """SELECT arm, prompt, detail, diff, reference FROM trials JOIN cases USING (run_id, case_id)
        WHERE run_id = $run AND outcome = 'hard_fail' ORDER BY len(diff) LIMIT 1"""
    with open_history(run.home) as db:
        for row in rows(db, query, run=run.id):
            line(console, f'\nWhy not {row["arm"]}? Asked to "{row["prompt"]}", {row["detail"]}:', "bold")
            console.print(terminal.coloured_diff(row["diff"]))
