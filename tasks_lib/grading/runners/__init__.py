"""The test runners whose reports are read, one to a file. Each is asked through the environment, so that a script or
a Makefile around it changes nothing."""

from pitbird.tasks_lib.grading.runners.runner import Runner
from pitbird.tasks_lib.model import listed

_LISTED: list[type[Runner]] = listed(
    __name__,
    "pytest.Pytest",
    "unittest.Unittest",
    "jest.JestOrVitest",
    "node.NodeTest",
    "go.Go",
    "cargo.Cargo",
    "rspec.RSpec",
    "minitest.Minitest",
)
RUNNERS = [runner() for runner in _LISTED]
