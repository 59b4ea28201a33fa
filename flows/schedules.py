"""Which schedules have anything to do. The others are kept off."""

import time
from collections.abc import Mapping

from pitbird.flows.prefect_ui import ignoring_server_errors
from pitbird.tasks_lib.arms.validation import load_config
from pitbird.tasks_lib.config.project import find_root
from pitbird.tasks_lib.jobs.compare import CompareJob
from pitbird.tasks_lib.jobs.drift import DriftJob
from pitbird.tasks_lib.model import PitbirdError

FLOWS = ("nightly", "weekly", "watch", "rollout")
POLL_SECONDS = 3


def configured() -> dict[str, bool]:
    """For each scheduled flow, whether pitbird.toml has work for it. prefect.yaml calls this as a build step."""
    try:
        config = load_config(find_root())
    except PitbirdError:  # each flow then fails, and notifies
        return dict.fromkeys(FLOWS, True)
    work = DriftJob.scheduled_suites(config), CompareJob.scheduled_suites(config), config.watch, config.rollouts
    return dict(zip(FLOWS, map(bool, work), strict=True))


def follow_the_config(deployments: Mapping[str, str], known: dict[str, bool]) -> None:
    """Turn schedules on and off as the config gains and loses work. `deployments` has each one's flow, by full name."""
    from prefect import get_client

    while True:
        time.sleep(POLL_SECONDS)
        if (now := configured()) == known:
            continue
        with ignoring_server_errors(), get_client(sync_client=True) as client:
            for name, flow in deployments.items():
                deployment = client.read_deployment_by_name(name)
                for schedule in deployment.schedules if now[flow] != known[flow] else ():
                    client.update_deployment_schedule(deployment.id, schedule.id, active=now[flow])
            known = now
