"""A test of this tier that reaches for Prefect fails, and starts no server."""

import pytest

from pitbird.flows import deployments
from tests.helpers import finish, numbered_cases, start


def test_a_command_or_a_flow_in_this_process_fails_the_test(pitbird, endpoint):
    server = endpoint()
    with pytest.raises(pytest.fail.Exception, match="may not use Prefect"):
        pitbird("run", numbered_cases(1), "--model", "m", "--base-url", server.url)
    with pytest.raises(pytest.fail.Exception, match="may not use Prefect"):
        deployments.nightly()
    assert not server.bodies


@pytest.mark.real
def test_a_command_in_another_process_finds_no_server(endpoint):
    server = endpoint()
    ran = finish(start("run", numbered_cases(1), "--model", "m", "--base-url", server.url), status=2)
    assert "only-e2e-and-real-tests-may-use-prefect" in ran.err
    assert not server.bodies
