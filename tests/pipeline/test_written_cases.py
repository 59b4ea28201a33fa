"""Cases that are written as folders, with a fixture and a check."""

from pathlib import Path

import pytest

from pitbird.tasks_lib.cases.suite import read_suite
from pitbird.tasks_lib.config.reading import Config
from pitbird.tasks_lib.grading.changes import grade_change
from pitbird.tasks_lib.model import PitbirdError, Reply
from pitbird.tasks_lib.model.settings import SandboxSettings
from tests.commits import fixing
from tests.engine import tried
from tests.helpers import ROOT, SECRET, write


def test_a_written_case_hides_its_check_and_refuses_a_secret(endpoint):
    write(
        {
            "c/one/prompt.txt": "\ufeffFix file 0\r\n",
            "c/one/fixture/f0.txt": "bad\n",
            "c/one/check.sh": "#!/bin/sh\r\ngrep -q good f0.txt\r\n",
        }
    )
    server = endpoint(fixing)
    assert [row.outcome for row in tried("c", server.url).rows] == ["pass"]
    assert "grep" not in str(server.bodies)
    write({"c/one/fixture/.env": f"\nTOKEN={SECRET}\n"})
    with pytest.raises(PitbirdError, match=r"\.env, line 2"):
        tried("c", server.url)


def test_each_starter_case_fails_on_its_fixture_and_passes_on_its_solution():
    cases = read_suite(ROOT / "pitbird/starter/canary", Config(Path.cwd())).values()
    assert len(cases) == 20
    idle = "--- /dev/null\n+++ b/NOTES\n@@ -0,0 +1 @@\n+looked at it\n"
    for case in cases:
        grades = [grade_change(case, Reply(reply), SandboxSettings()) for reply in (idle, case.reference)]
        assert (case.id, grades[0].reason, grades[1].outcome) == (case.id, "check_failed", "pass")
