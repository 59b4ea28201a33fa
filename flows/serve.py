"""`pitbird serve`: Prefect's server, its UI, and the deployments of prefect.yaml, with no work pool to set up."""

import os
import signal
import threading
from contextlib import AbstractContextManager
from datetime import timedelta
from importlib.resources import files
from pathlib import Path
from typing import Any

import yaml

from pitbird.flows.server import reporting_to, start_server
from pitbird.tasks_lib.config.user_files import read_text
from pitbird.tasks_lib.model import PitbirdError
from pitbird.tasks_lib.system.files import exclusive
from pitbird.tasks_lib.system.status import print_status


def serve(root: Path, port: int) -> None:
    path = root / "prefect.yaml"
    try:
        text = read_text(path) if path.exists() else (files("pitbird") / "starter/prefect.yaml").read_text()
        entries = yaml.safe_load(text)["deployments"]
        ours = [entry for entry in entries if str(entry.get("entrypoint")).startswith("pitbird.")]
    except (yaml.YAMLError, KeyError, TypeError, AttributeError) as error:
        fix = "Correct it, or remove it and run `pitbird init`."
        raise PitbirdError(path, f"its deployments cannot be read ({error})", fix) from None
    if not ours:
        fix = "Copy them in from the prefect.yaml that `pitbird init` writes in an empty folder."
        raise PitbirdError(path, "it deploys none of pitbird's flows", fix)
    with _only_serve():
        _serve(root, port, ours)


def _only_serve() -> AbstractContextManager[None]:
    """Lock the Prefect home. Two `serve` on one database would take each other's runs."""
    from prefect.settings import get_current_settings

    home = get_current_settings().home
    home.mkdir(parents=True, exist_ok=True)
    fix = "Stop it or, for a second project, set PREFECT_HOME to another folder and give another --port."
    held = PitbirdError(home, "another `pitbird serve` is using this Prefect home", fix)
    return exclusive(home / "pitbird-serve.lock", held)


def _serve(root: Path, port: int, ours: list[dict[str, Any]]) -> None:
    server = start_server(port, temporary=False)
    print_status("Starting Prefect's server.")
    os.chdir(root)
    os.environ["PREFECT_API_URL"] = server.api
    import prefect

    from pitbird.flows.restart import SERVE_PID, clear_leftovers
    from pitbird.flows.schedules import configured, follow_the_config

    os.environ[SERVE_PID] = str(os.getpid())
    with reporting_to(server):
        has_work = configured()
        deployments = [_deployment(entry, has_work.get(_flow_of(entry), True)) for entry in ours]
        flows = {one.full_name: _flow_of(entry) for one, entry in zip(deployments, ours, strict=True)}
        followed = {name: flow for name, flow in flows.items() if flow in has_work}
        threading.Thread(target=follow_the_config, args=(followed, has_work), daemon=True).start()
        for name in clear_leftovers([deployment.full_name for deployment in deployments]):
            print_status(f"{name} was cut off when this last stopped. `pitbird resume` goes on with it.")
        names = ", ".join(entry["name"] for entry in ours)
        print_status(f"The UI is at {server.api.removesuffix('/api')}. Serving {names}; Ctrl-C stops.")
        print_status(f"To see other runs there too: export PREFECT_API_URL={server.api}")
        # On Ctrl-C Prefect kills its flows at once. On SIGTERM it cancels them, which saves the replies in flight.
        signal.signal(signal.SIGINT, lambda *_: signal.raise_signal(signal.SIGTERM))
        prefect.serve(*deployments, print_starting_message=False, pause_on_shutdown=True)


def _flow_of(entry: dict[str, Any]) -> str:
    """The flow's name, unless the entry names its own work or turns a schedule off."""
    is_off = any(schedule.get("active") is False for schedule in entry.get("schedules") or ())
    return "" if entry.get("parameters") or is_off else str(entry["entrypoint"]).rpartition(".")[2]


def _deployment(entry: dict[str, Any], has_work: bool) -> Any:
    from prefect.client.schemas.objects import ConcurrencyLimitConfig
    from prefect.flows import load_flow_from_entrypoint
    from prefect.schedules import Schedule
    from prefect.types.entrypoint import EntrypointType

    limit = entry.get("concurrency_limit")
    return load_flow_from_entrypoint(entry["entrypoint"]).to_deployment(
        entry["name"],
        schedules=[Schedule(**_as_served(schedule, has_work)) for schedule in entry.get("schedules") or ()] or None,
        parameters=entry.get("parameters"),
        paused=bool(entry.get("paused")),  # left unset, it would stay as stopping `serve` left it
        tags=entry.get("tags"),
        concurrency_limit=ConcurrencyLimitConfig(**limit) if isinstance(limit, dict) else limit,
        entrypoint_type=EntrypointType.MODULE_PATH,
    )


def _as_served(schedule: dict[str, Any], has_work: bool) -> dict[str, Any]:
    interval = {"interval": timedelta(seconds=schedule["interval"])} if "interval" in schedule else {}
    return schedule | interval | {"active": has_work and schedule.get("active") is not False}
