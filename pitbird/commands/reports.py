"""`pitbird report`: a run, a suite or a rollout, written to a file."""

from datetime import UTC, datetime
from pathlib import Path

from pitbird.commands.drift import is_canary, suite_series
from pitbird.flows.rollouts import rollout_status
from pitbird.tasks_lib.config.reading import Config
from pitbird.tasks_lib.jobs import job_of
from pitbird.tasks_lib.jobs.compare import CompareJob
from pitbird.tasks_lib.model import Json, PitbirdError
from pitbird.tasks_lib.report.html import render
from pitbird.tasks_lib.report.junit import junit
from pitbird.tasks_lib.report.markdown import run_markdown
from pitbird.tasks_lib.report.sections import RunReport, run_report, verdict_section
from pitbird.tasks_lib.rollout.stages import Rollout
from pitbird.tasks_lib.rules.drift import drift_verdicts
from pitbird.tasks_lib.runs.folder import Run
from pitbird.tasks_lib.runs.packs import is_of_a_suite
from pitbird.tasks_lib.system.files import write_atomically
from pitbird.warehouse.history import Connection, open_history
from pitbird.warehouse.queries.case_list import case_list
from pitbird.warehouse.queries.export import copy_to_csv, copy_to_parquet, graded_answers
from pitbird.warehouse.queries.models import results_by_model
from pitbird.warehouse.queries.page import consistency, failure_shapes
from pitbird.warehouse.queries.run_tables import RunTables
from pitbird.warehouse.queries.summary import summarize

FORMATS = (".html", ".md", ".xml", ".csv", ".parquet")


def write_page(page: Json, out: Path) -> Path:
    if out.suffix.lower() != ".html":
        raise PitbirdError(out, "a suite's or a rollout's report is HTML", "End the name in .html, or name a run.")
    write_atomically(out, render(page).encode())
    return out


def write_report(run: Run, out: Path | None = None) -> Path:
    """Write a run's report, in the format that the file's ending names."""
    out = out or run.folder / "report.html"
    kind = out.suffix.lower()
    if kind not in FORMATS:
        raise PitbirdError(out, "the ending names no format", f"Use {', '.join(FORMATS)} (.xml is JUnit).")
    with open_history(run.home) as db:
        summary = summarize(db, run)
        report = run_report(summary, job_of(run.plan))
        out.parent.mkdir(parents=True, exist_ok=True)
        if kind == ".html":
            write_page(_run_page(db, run, summary, report), out)
        elif kind == ".md":
            write_atomically(out, run_markdown(report).encode())
        elif kind == ".xml":
            write_atomically(out, junit(report, run.plan, graded_answers(db, run.id)).encode())
        else:
            (copy_to_parquet if kind == ".parquet" else copy_to_csv)(db, run.id, out)
    return out


def _run_page(db: Connection, run: Run, summary: Json, report: RunReport) -> Json:
    plan, job, tables = run.plan, job_of(run.plan), RunTables(db, run)
    arms, (total, cases) = [score["arm"] for score in summary["scores"]], case_list(db, plan, job.paired_baseline)
    series = job.series(run, tables)
    listed: Json = {"arms": arms, "judged": arms if job.paired else plan.candidates, "baseline": job.paired_baseline}
    listed |= {"has_tries": plan.repeats > 1 and plan.kind != "proxy", "total": total, "cases": cases}
    listed["noun"] = "request" if job.replays_traffic else "case"
    return {"title": plan.suite, "run": summary, "report": report, "verdicts": report.verdicts, "cases": listed} | {
        "shapes": failure_shapes(db, summary, arms),
        "consistency": consistency(db, run) if job.shows_consistency else None,
        "routes": job.routes(tables) if plan.baseline else None,
        "drift": {arm: series[arm] for arm in arms if arm in series},
    }


def named_page(config: Config, name: str, as_html: bool) -> Json | None:
    """The page of the rollout or the suite that has this name. In other formats, a comparison's is its latest run's."""
    if name in config.rollouts:
        status = rollout_status(Rollout(config, name), datetime.now(UTC))
        return {"title": name, "verdicts": [verdict_section(status.verdict, status.primary)], "rollout": status}
    if not is_canary(config, name):
        with open_history(config.home, needed=is_of_a_suite) as db:
            models = results_by_model(db, name, CompareJob.rule) if as_html else None
        return {"title": name, "models": models} if models else None
    series, arms = suite_series(config, name)
    verdicts = [verdict_section(verdict) for verdict in drift_verdicts(series, arms)]
    return {"title": name, "verdicts": verdicts, "drift": {arm: series[arm] for arm in arms}}
