"""The steps of the `rollout` flow, which the command of that name shares."""

from datetime import UTC, datetime

from msgspec.structs import replace

from pitbird.tasks_lib.config.reading import Config
from pitbird.tasks_lib.rollout.moves import RolloutStatus, next_stage, recent_problem
from pitbird.tasks_lib.rollout.stages import Rollout, Stage
from pitbird.tasks_lib.rules.gate import GateArms, gate
from pitbird.warehouse.history import open_history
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
    with open_history(rollout.config.home) as db:
        runs = traffic.stage_runs(db, rollout, stage)
        seen, causes = traffic.count_requests(db, runs, arms)
        recent = [traffic.count_requests(db, runs, arms, only)[0] for only in (traffic.LATEST, traffic.LATEST_COMPARED)]
        served, shadow_run = traffic.time_served(db, runs, now), traffic.promoting_shadow_run(db, rollout, stage)
    verdict = gate(arms.candidate, seen, rollout.gate, live=stage.stage != "shadowing", causes=causes)
    due, why = next_stage(rollout, stage, verdict, recent_problem(recent, rollout.gate), shadow_run, served)
    history = rollout.history()
    names, since = (rollout.name, arms.primary, arms.candidate), stage.at if stage in history else None
    return RolloutStatus(*names, stage.stage, stage.rolled_back, stage.why, since, due, why, False, verdict, history)
