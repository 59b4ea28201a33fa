"""The arms of a resumed run. How an arm reaches its endpoint may have changed since; what it is asked may not."""

import os
from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from pitbird.tasks_lib.arms.agents.repository_work import for_a_repository
from pitbird.tasks_lib.arms.credentials import KEY, host_of
from pitbird.tasks_lib.arms.keys import belongs_elsewhere, owners, variables_of
from pitbird.tasks_lib.arms.validation import PACE_KEYS
from pitbird.tasks_lib.config.reading import FOR_ONE_HOST, Config
from pitbird.tasks_lib.model import AgentArm, AnyArm, ApiArm, Arm, PitbirdError, Plan

PROGRAMS = ("executable", "command", "version_command")


def with_todays_access(plan: Plan, today: Iterable[Arm], config: Config, later: Sequence[Plan]) -> tuple[AnyArm, ...]:
    """The plan's arms, with the keys and pace of `today`'s. `later` are the runs that began since."""
    same = {(arm.name, arm.base_url): arm for arm in today}
    arms = []
    for arm in plan.arms:
        now = same.get((plan.arms[0].name if arm.second_opinion else arm.name, arm.base_url))
        arms.append(_updated(arm, now) if now else arm)
        _check_keys(arms[-1], config, later, plan, by_name=bool(now and variables_of(now)))
    return tuple(arms)


def _updated(arm: AnyArm, now: Arm) -> AnyArm:
    keys = [*PACE_KEYS, *(FOR_ONE_HOST if variables_of(now) or not variables_of(arm) else ())]
    keys += ["stream"] if isinstance(arm, ApiArm) and isinstance(now, ApiArm) else ()
    keys += PROGRAMS if isinstance(arm, AgentArm) and isinstance(now, AgentArm) and _has_moved(arm) else ()
    now = for_a_repository(now) if isinstance(now, AgentArm) and getattr(arm, "in_repository", False) else now
    return replace(arm, **{key: getattr(now, key) for key in keys})


def _has_moved(arm: AgentArm) -> bool:
    words = (arm.executable or "", *arm.command, *arm.version_command)
    return any(word.startswith("/") and not os.path.exists(word) for word in words)  # noqa: PTH110 - any text


def _check_keys(arm: Arm, config: Config, later: Iterable[Plan], plan: Plan, by_name: bool) -> None:
    """Refuse a variable that was this host's when the run began, and may hold another's key now."""
    url, host = arm.base_url or "", host_of(arm.base_url or "")
    for variable in variables_of(arm):
        problem = None if by_name else belongs_elsewhere(variable, url, config)
        if not owners(variable, config):
            users = (other for run in later for other in run.arms if variable in variables_of(other))
            hosts = [host_of(other.base_url or "") for other in users]
            if hosts and hosts[-1] != host:
                problem = f"${variable} was last used for {hosts[-1]}, so it is not sent to {host}"
            elif variable == KEY and not (by_name or plan.request.base_url):
                problem = f"nothing says any more that ${KEY} holds this host's key, so it is not sent to {host}"
        if problem:
            fix = f"Give {variable} to {url} again, with MODEL_BASE_URL or an arm of pitbird.toml; or start a new run."
            raise PitbirdError(f"run {plan.run_id}, arm {arm.name}", problem, fix)
