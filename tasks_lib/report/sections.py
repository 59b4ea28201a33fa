"""The sections of a report. Each is built once here, and drawn as HTML, Markdown or terminal text."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from pitbird.tasks_lib.jobs.job import Job
from pitbird.tasks_lib.model import FAILED, UNAFFORDABLE, UNGRADED, Json, Reason, Result, Verdict, read_verdict
from pitbird.tasks_lib.model.evidence import CompareEvidence, GateEvidence
from pitbird.tasks_lib.report.text import (
    Table,
    criteria_table,
    fault_table,
    field_table,
    gist,
    score_notes,
    score_table,
)
from pitbird.tasks_lib.system.text import brief

STYLES = {
    **dict.fromkeys(("promote", "steady"), ("✔", "good")),
    "warming up": ("…", "good"),
    **dict.fromkeys(("hold", "inconclusive"), ("▲", "unsure")),
    **dict.fromkeys(("reject", "drifted"), ("✘", "bad")),
}
SHOWN_FLIPS = 4


class Interval(NamedTuple):
    """The difference in pass rate from the baseline, and the loss that it is judged against."""

    low: float
    centre: float
    high: float
    limit: float
    limit_name: str


class VerdictSection(NamedTuple):
    arm: str
    result: Result
    mark: str
    tone: str
    heading: str
    reasons: tuple[str, ...]
    interval: Interval | None = None
    criteria: Table | None = None
    faults: Table | None = None
    has_data: bool = True  # else the criteria are only limits


class FailedCase(NamedTuple):
    case_id: str
    reason: str
    gist: str
    lost: bool  # the baseline does better on it


class FailureSection(NamedTuple):
    """One arm's failures, its trials with no grade, and the cases that it lost and won."""

    arm: str
    is_baseline: bool
    counts: str
    cases: list[FailedCase]  # the first of them
    failed_cases: int
    ungraded: list[str]
    flips: list[str]


class RunReport(NamedTuple):
    run_id: str
    suite: str
    verdicts: list[VerdictSection]
    failures: list[FailureSection]
    scores: Table
    fields: Table
    notes: list[str]
    next_step: str | None
    recommendation: str


def verdict_section(verdict: Verdict, baseline: str | None = None) -> VerdictSection:
    heading = f"{verdict.arm} against {baseline}" if baseline else verdict.arm
    section = VerdictSection(verdict.arm, verdict.result, *STYLES[verdict.result], heading, verdict.reasons)
    match verdict.evidence:
        case CompareEvidence(smoke_test=False, low=float(low), difference=float(centre), high=float(high)) as evidence:
            limit = evidence.margin or 0, "loss that is tolerated"
            if evidence.worst_case not in (None, evidence.margin) and verdict.result != "reject":
                limit = evidence.worst_case or 0, "largest loss that is allowed"
            return section._replace(interval=Interval(low, centre, high, *limit))
        case GateEvidence() as evidence:
            return section._replace(
                heading=f"{heading}, with a {evidence.client} client" if evidence.client and baseline else heading,
                criteria=criteria_table(evidence.criteria),
                faults=fault_table(evidence.faults) if evidence.faults else None,
                has_data=bool(evidence.requests),
            )
    return section


def run_report(summary: Json, job: Job) -> RunReport:
    """Build a run's sections from its summary, which is what `--json` prints."""
    baseline = summary["baseline"]
    arms = sorted((score["arm"] for score in summary["scores"]), key=lambda arm: arm == baseline)
    verdicts = [verdict_section(read_verdict(verdict), baseline) for verdict in summary["verdicts"]]
    failures = [section for arm in arms if (section := _failure_section(summary, arm))]
    scores, notes = score_table(summary["scores"]), score_notes(summary)
    sections = verdicts, failures, scores, field_table(summary), notes
    return RunReport(
        summary["run_id"], summary["suite"], *sections, _next_step(summary, job), _recommendation(verdicts, baseline)
    )


def _recommendation(verdicts: Sequence[VerdictSection], baseline: str | None) -> str:
    arms = {result: " or ".join(v.arm for v in verdicts if v.result == result) for result in STYLES}
    promoted, held, rejected = arms["promote"], arms["hold"], arms["reject"]
    sentences = [f"You can move from {baseline} to {promoted}." if promoted else f"Stay with {baseline}."]
    sentences += [f"Nothing is decided yet on {held}."] * bool(held) + [f"Do not move to {rejected}."] * bool(rejected)
    return " ".join(sentences) if baseline and verdicts else ""


def _failure_section(summary: Json, arm: str) -> FailureSection | None:
    reasons, failures, flips = (
        [r for r in summary[key] if r["arm"] == arm] for key in ("reasons", "failures", "flips")
    )
    if not reasons and not flips:
        return None
    counts = ", ".join(f"{row['trials']:,} {row['reason']}" for row in reasons if row["outcome"] != "skipped")
    cases = [FailedCase(row["case_id"], row["reason"], gist(row["detail"]), row["lost"]) for row in failures]
    others = (row for row in reasons if row["outcome"] not in FAILED)
    ungraded = [f"{row['trials']:,} {row['outcome']} ({row['reason']}): {brief(row['example'], 200)}" for row in others]
    flipped = [line for row in flips for line in _flipped(row, summary["baseline"])]
    total = failures[0]["failed_cases"] if failures else 0
    return FailureSection(arm, arm == summary["baseline"], counts or "none", cases, total, ungraded, flipped)


def _flipped(row: Json, baseline: str) -> Iterator[str]:
    for verb, count, cases in (("Lost", row["losses"], row["lost"]), ("Won", row["wins"], row["won"])):
        more = f" and {count - SHOWN_FLIPS:,} more" if count > SHOWN_FLIPS else ""
        if count:
            yield f"{verb} {count:,} against {baseline}: {', '.join(cases[:SHOWN_FLIPS])}{more}"


def _next_step(summary: Json, job: Job) -> str | None:
    def is_tried_again(row: Json) -> bool:
        due = ("skipped",) if job.keeps_errors(row["arm"]) else UNGRADED
        return row["reason"] not in (Reason.STOPPED_EARLY, Reason.NOT_IN_RUN) and row["outcome"] in due

    missing = {row["reason"] for row in summary["reasons"] if is_tried_again(row)}
    if not (missing and summary["kind"] == "run" and job.resume_could_matter(v["result"] for v in summary["verdicts"])):
        return None
    more = ", with a larger --budget or --budget-tokens," if missing.intersection(UNAFFORDABLE) else ""
    return f"`pitbird resume {summary['run_id']}`{more} tries the ungraded trials again."
