"""Going on with a run after its project has moved or its settings have changed."""

import asyncio
import os
from pathlib import Path

import pytest

from pitbird.tasks_lib.model import PitbirdError
from tests.endpoint import echo, error
from tests.engine import tried
from tests.helpers import FIX, Repo, arms, numbered_cases, write, written_cases

HOME = Path(".pitbird")


@pytest.mark.parametrize("mined", [False, True])
def test_a_project_that_was_moved_is_resumed_where_it_is_now(pitbird, endpoint, project, tmp_path, mined):
    if mined:
        Repo("repo", {"f.txt": "bad\n"}).commit("Mend it", {"f.txt": "good\n", "tests/test_f.sh": "grep -q good f.txt"})
        pitbird("mine", "repo", "--out", "cases", "--test", "sh {tests}", status=0)
    else:
        written_cases("one")
    server = endpoint(lambda _: error(400))
    run = tried("cases", server.url, repeats=1)
    server.script = lambda _: FIX
    os.chdir(project.rename(tmp_path / "moved"))
    if mined:
        Path("repo").rename("away")
        with pytest.raises(PitbirdError, match="no reply could be graded"):
            run.resume()
        assert len(server.bodies) == 1
        Path("away").rename("repo")
    else:
        for path in HOME.glob("git/objects/??/*"):
            path.chmod(0o600)
            path.write_bytes(path.read_bytes()[:9])
    assert run.resume().outcomes == {("pass", None)}


def test_a_resume_takes_todays_timeout(endpoint):
    async def slow(body):
        await asyncio.sleep(0.3)
        return echo(body)

    url = endpoint(slow).url
    write({"pitbird.toml": arms(url, "m", extra="timeout = 0.05\nretries = 0")})
    run = tried(numbered_cases(1))
    write({"pitbird.toml": arms(url, "m", extra="timeout = 9")})
    assert (run.outcomes, run.resume().outcomes) == ({("error", "timeout")}, {("pass", None)})
