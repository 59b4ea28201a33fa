"""Commands about live traffic."""

import gc
import signal
from contextlib import suppress
from datetime import UTC, datetime
from typing import Annotated, Literal

from cyclopts import Parameter, validators

from pitbird.cli.shared import AsJson, console, out, print_json, project
from pitbird.tasks_lib.config.project import find_root
from pitbird.tasks_lib.model import PitbirdError
from pitbird.tasks_lib.system.status import print_status

Port = Annotated[int, Parameter(help="The port to listen on.", validator=validators.Number(gte=0, lte=65535))]


def proxy(rollout: str, /, *, port: Port = 8787, host: str = "127.0.0.1") -> None:
    """Serve a rollout as an endpoint for Chat Completions, Responses and Messages.

    Args:
        rollout: A rollout of pitbird.toml.
        host: The address to listen on. Any but loopback needs PITBIRD_PROXY_TOKEN.
    """
    import asyncio

    from pitbird.proxy.server import running
    from pitbird.tasks_lib.rollout.stages import Rollout

    async def serve() -> None:
        stop = asyncio.Event()
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, stop.set)
        async with running(Rollout(project(), rollout, keyed=True), host, port) as (server, bound):
            gc.freeze()
            url = f"http://{host}:{bound}/v1"
            print_status(f"{rollout} is {server.state.stage.stage}. Point the application's base URL at {url}")
            if not server.state.configured.apis:
                print_status("Its arms speak different APIs, so no request takes part. Put LiteLLM before one of them.")
            await stop.wait()

    with suppress(KeyboardInterrupt):
        asyncio.run(serve())


def rollout(
    name: str,
    /,
    *,
    back: bool = False,
    restart: bool = False,
    to: Annotated[Literal["shadowing", "canary", "promoted"] | None, Parameter(metavar="STAGE")] = None,
    finish: bool = False,
    advance: bool = False,
    litellm: bool = False,
    json: AsJson = False,
) -> None:
    """Show where a rollout stands, or move it.

    Args:
        name: A rollout of pitbird.toml.
        back: Send all traffic to the primary now, and stay there.
        restart: Begin again at shadowing, with fresh evidence.
        to: Move to this stage by hand, whatever the gate says.
        finish: End a promoted rollout. The primary is no longer called.
        advance: Move the stage if it is due, as the schedule does.
        litellm: Print the current stage as a LiteLLM config.
    """
    from pitbird.tasks_lib.rollout.stages import Rollout, roll_back

    if back + restart + bool(to) + finish + advance > 1:
        raise PitbirdError(
            "rollout", "--back, --restart, --to, --finish and --advance exclude one another", "Give one."
        )
    rolled_back = back and roll_back(find_root(), name)
    if rolled_back and not (json or litellm):
        out(f"{name} is back on the primary, and stays there until `pitbird rollout {name} --restart`.")
        return
    config, now = project(), datetime.now(UTC)
    ours = Rollout(config, name)
    if restart or (back and not rolled_back):
        ours.move("shadowing", "Restarted by hand." if restart else "Rolled back by hand.", now, rolled_back=back)
    elif to:
        ours.move(to, f"Moved to {to} by hand.", now)
    elif finish and (stage := ours.current().stage) != "finished":
        if stage != "promoted":
            fix = f"Wait until it is promoted, or move it with `pitbird rollout {name} --to promoted`."
            raise PitbirdError("--finish", f"{name} is still {stage}", fix)
        ours.move("finished", "Finished by hand.", now)
    if litellm:
        from pitbird.tasks_lib.report.litellm import stage_config

        stage = ours.current().stage
        share = {"shadowing": 0, "canary": ours.settings.canary_share}.get(stage, 1)
        print(
            stage_config(name, ours.candidate if stage == "finished" else ours.primary, ours.candidate, share), end=""
        )
        return
    from pitbird.flows import rollouts
    from pitbird.tasks_lib.report.terminal import print_rollout

    status = rollouts.advance(config, name) if advance else rollouts.rollout_status(ours, now)
    if json:
        print_json(status)
    else:
        print_rollout(console(), status)
