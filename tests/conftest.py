import io
import os
import shutil
import tempfile

import pytest
from hypothesis import settings

from tests.endpoint import Endpoint, echo
from tests.helpers import Ran

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=100)
settings.load_profile("seeded")


def pytest_configure(config):
    """One real Prefect server for the whole session, with a home of its own and nothing of the user's."""
    if hasattr(config, "workerinput"):
        return
    for name in [
        name for name in os.environ if name.startswith(("PREFECT_", "MODEL_", "OPENAI_", "ANTHROPIC_", "PITBIRD_"))
    ]:
        del os.environ[name]
    home = tempfile.mkdtemp(prefix="pitbird-tests-")
    config.add_cleanup(lambda: shutil.rmtree(home, ignore_errors=True))
    from pitbird.flows.server import NO_TELEMETRY, start_server

    os.environ.update(NO_TELEMETRY, PREFECT_HOME=home, PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL="CRITICAL")
    os.environ["PREFECT_CLIENT_RETRY_EXTRA_CODES"] = "500"  # all test processes share one SQLite file
    os.environ["PREFECT_API_URL"] = start_server(temporary=False).api
    from prefect import context

    context.GLOBAL_SETTINGS_CONTEXT = context.root_settings_context()


def pytest_collection_modifyitems(items):
    """The slow files go first, so that no worker is left with one of them at the end."""
    items.sort(key=lambda item: item.path.stem not in ("test_faults", "test_deployments", "test_install"))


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
