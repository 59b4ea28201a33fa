"""The rows of a run's tables."""

from collections.abc import Iterable, Iterator, Mapping
from datetime import UTC, datetime

import msgspec
from msgspec.structs import replace

from pitbird.tasks_lib.grading.checks.fields import field_names
from pitbird.tasks_lib.grading.tools import action, describe
from pitbird.tasks_lib.model.arm import AgentArm, Arm
from pitbird.tasks_lib.model.case import Case, CommitCase, FixtureCase, PromptCase, RequestCase
from pitbird.tasks_lib.model.plan import Plan
from pitbird.tasks_lib.model.reasons import Reason
from pitbird.tasks_lib.model.record import Json
from pitbird.tasks_lib.model.trial import Attempt, Grade, Reply, Trial, credible
from pitbird.tasks_lib.runs.folder import Run
from pitbird.tasks_lib.runs.journal import Journal
from pitbird.tasks_lib.runs.ledger import Tally

NOTHING = Reply()
OUTSIDE_THE_RATES = (Reason.STOPPED_EARLY, Reason.NOT_IN_RUN)


def trial_row(
    run_id: str, suite: str, arm: Arm, case: Case, repeat: int, tally: Tally, answer: Attempt, grade: Grade
) -> Trial:
    """The row of one trial, in a run or in the proxy. `answer` is the attempt that brought a reply, if any did."""
    reply = answer.reply or NOTHING
    return Trial(
        run_id,
        suite,
        arm.name,
        arm.model,
        reply.cli_version or arm.cli_version,
        case.id,
        repeat,
        grade.outcome,
        case.counts(grade) and not (grade.reason in OUTSIDE_THE_RATES and not tally.begun),
        tally.attempts,
        reason=grade.reason or None,
        detail=grade.detail or None,
        served_model=reply.served_model,
        provider=reply.provider,
        fingerprint=reply.fingerprint,
        answer=reply.text if answer.reply else None,
        reasoning=reply.reasoning,
        tool_calls=reply.tool_calls or None,
        diff=grade.diff,
        patch=grade.patch,
        strayed=grade.strayed or None,
        fields={name: name in grade.right_fields for name in field_names(case)} or None,
        turns=reply.turns,
        fault=tally.fault,
        input_tokens=tally.input_tokens,
        output_tokens=tally.output_tokens,
        cost_usd=credible(tally.cost),
        seconds=answer.seconds if answer.reply else None,
        first_token_seconds=answer.first_token_seconds if answer.reply else None,
        total_seconds=tally.seconds if tally.attempts else None,
        started_at=datetime.fromtimestamp(tally.started, UTC) if tally.started else None,
    )


def without_text(row: Trial) -> Trial:
    """The row with nothing that quotes a request or a reply."""
    return replace(row, detail=None, answer=None, reasoning=None, tool_calls=None, diff=None)


def trial_rows(run: Run, journal: Journal) -> Iterator[Trial]:
    """One row for each trial that was graded. Whether that is the whole plan is for the expectations to say."""
    plan, cases, arms = run.plan, run.cases, {arm.name: arm for arm in run.plan.arms}
    for key, tally in list(journal.ledger.trials.items()):
        if grade := journal.grade(key):
            case, answer = cases.get(key.case_id) or Case(key.case_id, ()), journal.answer(key) or Attempt()
            row = trial_row(plan.run_id, plan.suite, arms[key.arm], case, key.repeat, tally, answer, grade)
            offer = journal.offer(key) if tally.reused else None
            yield replace(row, reused_from=offer.source, reused_cost_usd=credible(answer.cost)) if offer else row


def arm_rows(plan: Plan, adapted: Mapping[str, Iterable[str]]) -> Iterator[Json]:
    for position, arm in enumerate(plan.arms):
        row: Json = {"run_id": plan.run_id, "arm": arm.name, "position": position, "planned": plan.planned[arm.name]}
        row |= {key: getattr(arm, key) for key in ("model", "base_url", "cli_version", "settings_hash", "overridden")}
        row |= {"adapted": list(adapted.get(arm.name, ())), "configured": False, "case_table": arm.case or None}
        if isinstance(arm, AgentArm):
            row |= {"agent": arm.agent, "configured": bool(arm.config)}
            row |= {"config_hash": arm.config_tree, "config_bytes": arm.config_bytes}
        yield row


def case_rows(run: Run) -> Iterator[Json]:
    for case in run.cases.values():
        yield {
            "run_id": run.id,
            "case_id": case.id,
            "version": case.version,
            "prompt": case.prompt,
            "reference": _reference(case),
            "input_chars": case.input_chars,
            "tags": case.tags,
            "critical": case.critical and case.checked,
            "needs_review": case.needs_review,
            "grader": case.grader if isinstance(case, PromptCase) else None,
        }


def bare_case_rows(trials: list[Trial]) -> Iterator[Json]:
    """The `cases` rows of imported and live records, of whose cases only the ids are known."""
    for run_id, case_id in dict.fromkeys((trial.run_id, trial.case_id) for trial in trials):
        yield {"run_id": run_id, "case_id": case_id, "tags": (), "critical": False, "needs_review": False}


def _reference(case: Case) -> str | None:
    match case:
        case FixtureCase():
            return case.reference or case.check
        case CommitCase():
            return case.reference or None
        case RequestCase(recorded=Reply() as reply):
            return describe(action(reply.tool_calls)) if reply.tool_calls else reply.text
        case PromptCase() if case.checked:
            return msgspec.json.encode(case.written_checks).decode()
    return None
