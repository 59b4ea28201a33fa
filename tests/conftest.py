import builtins
import gc
import io
import os
import shutil
import signal
import socket
import tempfile
import threading
from pathlib import Path
from unittest import mock

import certifi
import pytest
from hypothesis import settings

from pitbird.flows.server import NO_TELEMETRY, start_server
from tests.endpoint import Endpoint, echo
from tests.helpers import Ran

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=100)
settings.load_profile("seeded")

WITH_PREFECT = {"e2e", "real"}
NO_SERVER = "none://only-e2e-and-real-tests-may-use-prefect"
# Fewer writers for its one SQLite file. The test of `pitbird serve` has a server of its own, with every service.
UNUSED = ("TRIGGERS", "SCHEDULER", "LATE_RUNS", "FOREMAN", "PAUSE_EXPIRATIONS", "CANCELLATION_CLEANUP")
QUIET_SERVER = {f"PREFECT_SERVER_SERVICES_{service}_ENABLED": "false" for service in UNUSED} | {
    "PREFECT_UI_ENABLED": "false",
    "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_BATCH_SIZE": "200",
    "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_FLUSH_INTERVAL": "2",
    "PREFECT_SERVER_SERVICES_EVENT_PERSISTER_BATCH_SIZE": "200",
}
UNSTARTED = pytest.StashKey[socket.socket]()


def tier(path):
    return Path(path).parent.name


def one_certificate(folder):
    """Each HTTP client parses every authority that it is given, even for plain HTTP."""
    path = Path(folder, "authority.pem")
    path.write_text("".join(certifi.contents().partition("-----END CERTIFICATE-----\n")[:2]), encoding="utf-8")
    return path


def pytest_configure(config):
    """Prefect reads its settings once, on import: a home of its own, a port kept for it, and nothing of the user's."""
    gc.set_threshold(100_000, 20, 100)  # as the command does
    if hasattr(config, "workerinput"):
        return
    for name in [
        name for name in os.environ if name.startswith(("PREFECT_", "MODEL_", "OPENAI_", "ANTHROPIC_", "PITBIRD_"))
    ]:
        del os.environ[name]
    # A shell's background job ignores Ctrl-C, and the commands that the tests interrupt would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    home = tempfile.mkdtemp(prefix="pitbird-tests-")
    config.add_cleanup(lambda: shutil.rmtree(home, ignore_errors=True))
    config.stash[UNSTARTED] = kept = socket.socket()
    config.add_cleanup(kept.close)
    kept.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)  # the server may bind it too, as this never listens
    kept.bind(("127.0.0.1", 0))
    os.environ.update(
        NO_TELEMETRY,
        PREFECT_HOME=home,
        PREFECT_API_URL=f"http://127.0.0.1:{kept.getsockname()[1]}/api",
        SSL_CERT_FILE=str(one_certificate(home)),
        PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL="CRITICAL",
        PREFECT_CLIENT_RETRY_EXTRA_CODES="500",  # all test processes share one SQLite file
    )


def start_prefect_for(config, ids):
    """One real server for the whole session, if any of these tests needs it."""
    if UNSTARTED in config.stash and any(tier(name.partition("::")[0]) in WITH_PREFECT for name in ids):
        with mock.patch.dict(os.environ, QUIET_SERVER):
            start_server(config.stash[UNSTARTED].getsockname()[1], temporary=False)
        del config.stash[UNSTARTED]


def pytest_collection_finish(session):
    gc.freeze()  # or each full collection walks all that the tests imported
    if not session.config.option.collectonly:
        start_prefect_for(session.config, [item.nodeid for item in session.items])


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_node_collection_finished(node, ids):
    start_prefect_for(node.config, ids)


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    """The slow tests go first and the quick ones last, so that the workers end together.

    A worker is handed two tests at a time, so each slow one is followed by a quick one.
    """
    slow = sorted((item for item in items if seconds(item)), key=seconds, reverse=True)
    rest = sorted((item for item in items if not seconds(item)), key=lambda item: tier(item.path))  # e2e to unit
    paired = [item for one in slow for item in ([one, rest.pop()] if rest else [one])]
    items[:] = paired + rest


def seconds(item):
    mark = item.get_closest_marker("takes")
    return mark.args[0] if mark else 0


@pytest.fixture(autouse=True)
def within_its_tier(request, monkeypatch):
    """Prefect may be loaded already for other tests, but a flow or a server imports more of it as it starts."""
    if (name := tier(request.path)) in WITH_PREFECT:
        return
    real_import = builtins.__import__

    def no_prefect(module, globals=None, locals=None, fromlist=(), level=0):
        # Its own threads may still be sending the logs of an earlier test.
        if module.partition(".")[0] == "prefect" and threading.current_thread() is threading.main_thread():
            pytest.fail(f"A {name} test may not use Prefect. Move it to tests/e2e.")
        return real_import(module, globals, locals, fromlist, level)

    monkeypatch.setattr(builtins, "__import__", no_prefect)
    monkeypatch.setenv("PREFECT_API_URL", NO_SERVER)  # for its subprocesses


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    folder = tmp_path / "project"
    folder.mkdir()
    monkeypatch.chdir(folder)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return folder


@pytest.fixture
def endpoint():
    """Call it with a script to start one."""
    started = []

    def start(script=echo):
        started.append(Endpoint(script))
        return started[-1]

    yield start
    for one in started:
        one.close()


@pytest.fixture
def pitbird(capsys, monkeypatch):
    """The command line, in this process. It must exit with `status`."""
    from pitbird.cli import execute

    def run(*args, status=0, typed=""):
        monkeypatch.setattr("sys.stdin", io.StringIO(typed))
        capsys.readouterr()
        ran = Ran(execute(list(map(str, args))), *capsys.readouterr())
        assert ran.status == status, ran.out + ran.err
        return ran

    return run


@pytest.fixture
def sql(pitbird):
    return lambda query: pitbird("sql", query, "--json").json
