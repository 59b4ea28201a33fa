import builtins
import io
import os
import shutil
import signal
import socket
import tempfile
import threading
from pathlib import Path

import pytest
from hypothesis import settings

from pitbird.flows.server import NO_TELEMETRY, start_server
from tests.endpoint import Endpoint, echo
from tests.helpers import Ran

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=100)
settings.load_profile("seeded")


WITH_PREFECT = {"e2e", "real"}
NO_SERVER = "none://only-e2e-and-real-tests-may-use-prefect"
UNSTARTED = pytest.StashKey[socket.socket]()


def tier(path):
    return Path(path).parent.name


def pytest_configure(config):
    """Prefect reads its settings once, on import: a home of its own, a port kept for it, and nothing of the user's."""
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
        PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL="CRITICAL",
        PREFECT_CLIENT_RETRY_EXTRA_CODES="500",  # all test processes share one SQLite file
    )


def start_prefect_for(config, ids):
    """One real server for the whole session, if any of these tests needs it."""
    if UNSTARTED in config.stash and any(tier(name.partition("::")[0]) in WITH_PREFECT for name in ids):
        start_server(config.stash[UNSTARTED].getsockname()[1], temporary=False)
        del config.stash[UNSTARTED]


def pytest_collection_finish(session):
    if not session.config.option.collectonly:
        start_prefect_for(session.config, [item.nodeid for item in session.items])


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_node_collection_finished(node, ids):
    start_prefect_for(node.config, ids)


def pytest_collection_modifyitems(items):
    """The slow files go first, so that no worker is left with one of them at the end."""
    items.sort(key=lambda item: item.path.stem not in ("test_faults", "test_deployments", "test_install"))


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
