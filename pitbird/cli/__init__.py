"""The command line. Commands import what they need when they run, so that `--help` and `sql` start at once."""

import gc
import io
import os
import signal
import sys
import threading
import traceback
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Literal, NoReturn

from cyclopts import App, CycloptsError, Group, Parameter

from pitbird.cli import history, project, results, review, runs, traffic
from pitbird.tasks_lib.model import FailedExpectationsError, PitbirdError, UnfinishedError
from pitbird.tasks_lib.system.status import status_output
from pitbird.tasks_lib.system.text import plain

BAD_INPUT, FAULT, INTERRUPTED = 2, 4, 130
EXIT_SECONDS = 8
COMMANDS: dict[str, tuple[Callable[..., object], ...]] = {
    "Start here": (project.demo, project.init, project.mine, project.serve),
    "Run": (runs.run, runs.resume, runs.regrade, runs.forget),
    "Read": (results.show, results.report, review.review, results.routes, results.keep, results.sql, results.check),
    "Watch for drift": (history.drift, history.import_),
    "Move traffic": (runs.shadow, traffic.proxy, traffic.rollout),
}


def build() -> App:
    app = App(
        name="pitbird",
        help="Is this model safe to route traffic to, and has ours got worse?",
        default_parameter=Parameter(negative=()),
        group_commands=Group("More", sort_key=len(COMMANDS)),
        result_action="return_value",
        help_format="plaintext",
    )
    for position, (title, commands) in enumerate(COMMANDS.items()):
        group = Group(title, sort_key=position)
        for rank, command in enumerate(commands):
            app.command(command, name=command.__name__.rstrip("_"), group=group, sort_key=rank)

    @app.command(name="completion")
    def completion(shell: Literal["bash", "zsh", "fish"], /) -> None:
        """Print the completion script for a shell."""
        print(app.generate_completion(prog_name="pitbird", shell=shell))

    return app


def execute(arguments: Sequence[str]) -> int:
    """Run a command, and return its exit status."""
    try:
        with status_output(verbose=True):
            return int(build()(arguments, exit_on_error=False) or 0)
    except CycloptsError:
        return BAD_INPUT
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    except (Exception, KeyboardInterrupt) as error:
        return _explain(error)


def _explain(error: BaseException) -> int:

    cause = error.__cause__ if isinstance(error, UnfinishedError) else error
    if isinstance(cause, KeyboardInterrupt):
        print(plain(error) or "Stopped.", file=sys.stderr)
        return INTERRUPTED
    if not isinstance(cause, PitbirdError | FailedExpectationsError | OSError):
        print(plain("".join(traceback.format_exception(cause))), file=sys.stderr)
    print(f"error: {plain(error)}", file=sys.stderr)
    return BAD_INPUT if isinstance(error, PitbirdError) else FAULT


def main() -> NoReturn:
    from urllib.request import getproxies_environment

    from pitbird.flows.server import NO_TELEMETRY

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    os.environ.update(NO_TELEMETRY)
    proxies = getproxies_environment()
    if "http" in proxies and proxies.get("no") != "*":  # Prefect's server and the demo's models are on loopback
        os.environ["no_proxy"] = ",".join(filter(None, (proxies.get("no"), "127.0.0.1")))
    os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL")
    os.environ.setdefault("PREFECT_CLIENT_MAX_RETRIES", "2")  # its own five take minutes on a dead server
    gc.set_threshold(100_000, 20, 100)  # most of a short run is imports, which make objects and no garbage
    status = execute(sys.argv[1:])
    gc.freeze()
    with suppress(OSError):
        sys.stdout.flush()
    # At exit Prefect sends what is left of its logs, and would go on trying a dead server for minutes.
    deadline = threading.Timer(EXIT_SECONDS, os._exit, [status])
    deadline.daemon = True
    deadline.start()
    sys.exit(status)
