"""Each sandbox that works here, against things that this test sets up for it to reach."""

import os
import shutil
import socket
import subprocess
import sys
import uuid

import psutil
import pytest

from pitbird.tasks_lib.model import PitbirdError
from pitbird.tasks_lib.model.settings import SandboxSettings
from pitbird.tasks_lib.system.sandbox.run import SandboxCommand, run_confined, working_kind
from pitbird.tasks_lib.system.workspace import workspace
from tests.helpers import until


@pytest.fixture(params=["bubblewrap", "landlock"])
def confined(request):
    try:
        working_kind(request.param)
    except PitbirdError as error:
        pytest.skip(error.problem)

    def run(script, **limits):
        with workspace() as space:
            return run_confined(
                SandboxCommand((sys.executable, "-c", script), space), SandboxSettings(request.param, **limits)
            )

    return run


def test_the_interpreter_its_packages_and_the_workspace_are_usable(confined):
    ran = confined(
        "import pytest, tempfile, asyncio; open('x', 'w'); tempfile.mkstemp(); "
        "asyncio.run(asyncio.sleep(0)); print('ok')"
    )
    assert (ran.status, ran.output) == (0, "ok\n")


@pytest.mark.parametrize(
    ("family", "kind"), [("AF_INET", "SOCK_STREAM"), ("AF_INET", "SOCK_DGRAM"), ("AF_UNIX", "SOCK_STREAM")]
)
def test_a_listener_is_out_of_reach(confined, tmp_path_factory, family, kind):
    with socket.socket(getattr(socket, family), getattr(socket, kind)) as listener:
        listener.bind(("127.0.0.1", 0) if family == "AF_INET" else str(tmp_path_factory.mktemp("s") / "s"))
        listener.setblocking(False)
        if kind == "SOCK_STREAM":
            listener.listen()
        ran = confined(
            f"import socket; print('ran'); s = socket.socket(socket.{family}, socket.{kind}); "
            f"s.connect({listener.getsockname()!r}); s.send(b'x')"
        )
        assert ran.stdout == "ran\n"
        with pytest.raises(BlockingIOError):
            listener.accept() if kind == "SOCK_STREAM" else listener.recv(1)


def test_keys_and_the_users_files_are_out_of_reach(confined, tmp_path, monkeypatch):
    (tmp_path / "home/bin").mkdir(parents=True)
    (tmp_path / "home/share").mkdir()
    (tmp_path / "home/share/key").write_text("marker-in-a-file")
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("PATH", f"{tmp_path / 'home'}:{tmp_path / 'home/bin'}:{os.environ['PATH']}")
    monkeypatch.setenv("MODEL_API_KEY", "marker-in-the-environment")
    with subprocess.Popen(
        ["cat"], stdin=subprocess.PIPE, env={"KEY": "marker-in-a-process", "PATH": os.defpath}
    ) as holder:
        script = f"""
import os
print('ran', os.environ)
for path, mode in [('{tmp_path}/home/share/key', 'r'), ('/proc/{holder.pid}/environ', 'r'),
        ('{tmp_path}/home/new', 'w'), ('{tmp_path}/home/bin/new', 'w')]:
    try: print(open(path, mode).read())
    except OSError: pass
try: print(os.kill({holder.pid}, 0), 'marker: it can signal the process')
except OSError: pass"""
        ran = confined(script)
    assert ran.stdout.startswith("ran")
    assert "marker" not in ran.output
    assert not list(tmp_path.rglob("new"))


@pytest.mark.parametrize(("ending", "limit"), [("", None), ("import time; time.sleep(99)", "time_limit")])
def test_no_process_is_left_behind(confined, ending, limit):
    mark = uuid.uuid4().hex
    script = (
        "import subprocess as s, sys; s.Popen([sys.executable, '-c', 'import time; "
        f"time.sleep(99) # {mark}'], start_new_session=True)\n{ending}"
    )
    assert confined(script, timeout=2 if limit else 60).limit == limit
    assert until(
        lambda: not any(mark in " ".join(p.info["cmdline"] or ()) for p in psutil.process_iter(["cmdline"])), 5
    )


def test_memory_is_counted_over_all_its_processes(confined):
    assert (
        confined("import os, time; os.fork(); os.fork(); hog = b'x' * (60 << 20); time.sleep(60)", memory_mb=200).limit
        == "memory_limit"
    )


def test_where_no_sandbox_works_the_error_names_the_fixes(monkeypatch, tmp_path):
    (tmp_path / "bwrap").symlink_to(shutil.which("false"))
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    with pytest.raises(PitbirdError, match=r'Install bubblewrap.*kind = "none"'):
        working_kind.__wrapped__("bubblewrap")
