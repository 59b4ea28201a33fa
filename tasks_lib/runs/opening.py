"""The start of a run: each arm must answer once before the rest is paid for, and the baseline goes last."""

import asyncio
from heapq import nsmallest

from pitbird.tasks_lib.arms.failures import FIXES, SET_UP_FAULTS
from pitbird.tasks_lib.model import Grade, Key, PitbirdError, Reason, RecordedArm
from pitbird.tasks_lib.runs.engine import Runner
from pitbird.tasks_lib.runs.lane import SILENT_TRIALS, Lane

FEWEST_REFUSALS = 3  # fewer may be the fault of those cases
REFUSALS: dict[str, str] = {
    Reason.FORBIDDEN: FIXES[Reason.AUTH],
    Reason.BAD_REQUEST: "Check the key and the model's id, and that the endpoint takes requests like these.",
    Reason.AGENT_FAILED: "Run the agent by hand with the same settings.",
}
NEEDS_A_NEW_RUN = (Reason.UNKNOWN_MODEL, Reason.WRONG_URL, Reason.BAD_SETTING)


async def open_arms(runner: Runner, due: list[Key]) -> PitbirdError | None:
    """Get one reply from each arm, to a trial of `due`. Returns the error of one that is not set up to run at all."""
    plan, lanes = runner.plan, runner.lanes
    errors: list[PitbirdError] = []
    for names in (plan.candidates, [name for name in lanes if name not in plan.candidates]):
        await asyncio.gather(*(_open(runner, lanes[name], due) for name in names))
        dead = [lanes[name] for name in names if lanes[name].stopped and not runner.ledger.spent.has_run(name)]
        errors += filter(None, (_start_error(lane, plan.run_id) for lane in dead))
        pointless = len(dead) == len(names) or any(lane.arm.name == plan.baseline for lane in dead)
        if dead and not runner.rules.arms_are_independent and (errors or pointless):
            detail = f"{dead[0].arm.name} gave no reply, so it was not called"
            runner.stop_all(Grade("skipped", Reason.NOT_STARTED, detail))
    return next(iter(errors), None)


async def _open(runner: Runner, lane: Lane, due: list[Key]) -> None:
    """Try one case, and another each time a call fails, until one is answered."""
    if lane.stopped or isinstance(lane.arm, RecordedArm):
        return
    keys = _first_keys(runner, lane, due)
    trials: list[asyncio.Task[None]] = []
    while not (lane.stopped or lane.has_run or lane.replies):
        failure, lane.last_failure = lane.last_failure, None
        idle = all(trial.done() for trial in trials)
        if keys[len(trials) :] and (idle or (failure and failure.then != "grow")):
            trials.append(runner.begin(keys[len(trials)], failure.wait or 0 if failure else 0))
            trials[-1].add_done_callback(lambda _: lane.changed.set())
        elif idle:
            _give_up(runner, lane, keys)
            return
        lane.changed.clear()
        await lane.changed.wait()


def _first_keys(runner: Runner, lane: Lane, due: list[Key]) -> list[Key]:
    """The trials to open with, in their order. Those that an earlier try at this run failed on go last."""
    trials = runner.ledger.trials
    waiting: list[Key] = []
    untried = 0
    for key in due:
        if key.arm == lane.arm.name and trials[key].reply_at is None:
            waiting.append(key)
            if (untried := untried + (not trials[key].attempts)) == SILENT_TRIALS:
                break
    return nsmallest(SILENT_TRIALS, waiting, key=lambda key: trials[key].attempts)


def _give_up(runner: Runner, lane: Lane, keys: list[Key]) -> None:
    """Stop an arm that failed every case it was given, unless it has answered others before."""
    grades = [grade for key in keys if (grade := runner.journal.grade(key)) and grade.outcome == "error"]
    if not grades or runner.ledger.spent.has_run(lane.arm.name):
        return
    last = grades[-1]
    if all(grade.reason in REFUSALS for grade in grades):
        if len(grades) >= FEWEST_REFUSALS:
            lane.stop(Grade("skipped", last.reason, last.detail))
    elif not any(grade.reason in (*REFUSALS, Reason.TOO_LARGE) for grade in grades):
        lane.stop(Grade("skipped", Reason.OUTAGE, f"{len(grades)} trials in a row got no reply: {last.detail}"))


def _start_error(lane: Lane, run_id: str) -> PitbirdError | None:
    why, arm = lane.stopped, lane.arm
    if why is None or why.reason not in (*SET_UP_FAULTS, *REFUSALS):
        return None
    fix = (FIXES | REFUSALS)[why.reason]
    then = "run it again" if why.reason in NEEDS_A_NEW_RUN else f"go on with `pitbird resume {run_id}`"
    if why.reason in (Reason.AUTH, Reason.FORBIDDEN) and not (arm.api_key_env or arm.header_env):
        fix = (
            "No key was sent, as MODEL_API_KEY is unset or belongs to another host. Export this host's key in a "
            "variable, and name that with --key-env (`key_env` in a deployment, `api_key_env` in pitbird.toml)."
        )
        then = "run it again"
    problem = f"it could not start ({why.reason}): {why.detail.rstrip('.')}"
    return PitbirdError(f"arm {arm.name}", problem, f"{fix} Then {then}.")
