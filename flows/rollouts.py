"""The steps of the `rollout` flow, which the command of that name shares."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from pitbird.tasks_lib.config.reading import Config
from pitbird.tasks_lib.jobs import job_for_rule
from pitbird.tasks_lib.model import ApiArm, PitbirdError, read_verdict
from pitbird.tasks_lib.model.evidence import GateEvidence, ReviewEvidence
from pitbird.tasks_lib.model.settings import CompareSettings
from pitbird.tasks_lib.rollout import moves
from pitbird.tasks_lib.rollout.moves import Findings, RolloutStatus
from pitbird.tasks_lib.rollout.prose import read_marks
from pitbird.tasks_lib.rollout.stages import Rollout, Stage, pair_of
from pitbird.tasks_lib.rollout.volume import read_volume
from pitbird.tasks_lib.rules.gate import GateArms, ProseReview, gate
from pitbird.tasks_lib.rules.marks import judge_marks
from pitbird.tasks_lib.runs.folder import Run
from pitbird.tasks_lib.runs.packs import is_of_a_suite
from pitbird.warehouse.history import Connection, open_history
from pitbird.warehouse.proxy_records import load_records
from pitbird.warehouse.queries import traffic


def rollout_status(rollout: Rollout, now: datetime) -> RolloutStatus:
    return _assess(rollout, rollout.current(), now)


def advance(config: Config, name: str, now: datetime | None = None) -> RolloutStatus:
    """Move a rollout to the stage that is due."""
    rollout, now = Rollout(config, name), now or datetime.now(UTC)
    stage = rollout.current()
    status = _assess(rollout, stage, now)
    due = status.due
    if due != stage.stage and rollout.move(due, status.next, now, rolled_back=due == "shadowing", only_from=stage):
        return replace(rollout_status(rollout, now), moved=True)
    return status


def _assess(rollout: Rollout, stage: Stage, now: datetime) -> RolloutStatus:
    load_records(rollout)
    arms = GateArms(rollout.candidate.name, rollout.primary.name, rollout.second_opinion.name)
    volume = read_volume(rollout.folder, stage.id)
    with open_history(rollout.config.home, needed=partial(_has_traffic, rollout.config.home)) as db:
        runs = traffic.stage_runs(db, rollout, stage)
        seen, causes = traffic.count_requests(db, runs, arms)
        recent, served = traffic.latest_requests(db), traffic.time_served(db, now)
        shadow_runs = list(_shadow_runs(db, rollout))
        review = _review(rollout, [marks for _, _, marks in shadow_runs])
        found = Findings(
            served,
            moves.recent_problem(*recent, rollout.gate),
            next((run for run, its_arms, _ in shadow_runs[:1] if _passes(db, rollout, run, its_arms, review)), None),
            moves.blind_spell(volume),
            traffic.primary_fails(db, runs, arms.primary),
        )
        each = traffic.saving_per_request(db, runs, rollout)
    verdict = gate(arms.candidate, seen, rollout.gate, stage.stage != "shadowing", causes, review)
    if found.blind and verdict.result != "reject":
        verdict = replace(verdict, result="hold", reasons=(found.blind, *verdict.reasons))
    move, history = moves.next_stage(rollout, stage, verdict, found), rollout.history()
    saving = each * moves.monthly_requests(volume) if each is not None and volume.requests else None
    return RolloutStatus(
        rollout.name,
        arms.primary,
        arms.candidate,
        stage.stage,
        stage.rolled_back,
        stage.why,
        since=stage.at if stage in history else None,
        due=move.to,
        next=move.why,
        moved=False,
        verdict=verdict,
        history=history,
        alarm=move.alarm,
        requests=volume.requests,
        outside=volume.outside,
        monthly_saving_usd=saving,
        notes=list(moves.volume_notes(volume, saving)),
    )


def _has_traffic(home: Path, folder: str) -> bool:
    with suppress(PitbirdError):
        return not is_of_a_suite(folder) or job_for_rule(Run(home, folder).plan.rule).replays_traffic
    return False


def _shadow_runs(db: Connection, rollout: Rollout) -> Iterator[tuple[str, GateArms, ReviewEvidence | None]]:
    """The guarded shadow runs of this very pair since the rollout began, the latest first."""
    for row in traffic.shadow_verdicts(db, rollout):
        plan, evidence = Run(rollout.config.home, row["run_id"]).plan, read_verdict(row).evidence
        pair = [arm for arm in plan.arms if arm.name in (plan.baseline, row["arm"]) and isinstance(arm, ApiArm)]
        overlooks_more = set(plan.gate.ignore_arguments) - set(rollout.gate.ignore_arguments)
        if pair_of(*pair) == rollout.pair and not overlooks_more and isinstance(evidence, GateEvidence):
            yield row["run_id"], GateArms.of(plan, row["arm"]), evidence.review


def _passes(db: Connection, rollout: Rollout, run: str, arms: GateArms, review: ProseReview) -> bool:
    """Whether a shadow run passes by the rollout's own limits, whatever its were."""
    return (
        gate(arms.candidate, traffic.count_requests(db, [run], arms)[0], rollout.gate, review=review).result
        == "promote"
    )


def _review(rollout: Rollout, of_shadow_runs: list[ReviewEvidence | None]) -> ProseReview:
    """The review of live prose, unless only a shadow run's has a result."""
    own = judge_marks(list(read_marks(rollout).values()), CompareSettings())
    decided = (marks for marks in (own, *of_shadow_runs) if marks and marks.result != "hold")
    command = f"a sample with `pitbird review {rollout.name}`"
    how = (
        f"Mark {command}."
        if rollout.settings.keep_bodies_days
        else f"Set `keep_bodies_days`, and then mark {command}; or review a shadow run."
    )
    return ProseReview(next(decided, own), how)
