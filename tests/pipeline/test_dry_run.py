"""What a run would cost, with no call made."""

from pathlib import Path

import pytest

from tests.helpers import numbered_cases, write


def test_a_token_budget_spares_priced_arms_unless_it_is_the_only_one_given(pitbird, endpoint):
    options = (
        "run",
        numbered_cases(1),
        "--model",
        "m",
        "--base-url",
        endpoint().url,
        "--price",
        "1/1",
        "--dry-run",
        "--json",
    )
    write({"pitbird.toml": "[run]\nbudget_tokens = 5000"})
    assert pitbird(*options).json["budget_tokens"] == {}
    assert pitbird(*options, "--budget-tokens", 9000).json["budget_tokens"] == {"m": 9000}


def test_a_dry_run_bounds_the_cost_and_calls_nothing(pitbird, endpoint):
    server = endpoint()
    options = (
        "run",
        numbered_cases(10, max_tokens=100),
        "--model",
        "m",
        "--base-url",
        server.url,
        "--price",
        "0/10",
        "--repeats",
        2,
        "--dry-run",
    )
    estimate = pitbird(*options, "--json").json
    assert (estimate["trials"], estimate["worst_case_usd"]) == (20, pytest.approx(0.02))
    assert "20 trials" in pitbird(*options).out
    assert not server.bodies
    assert not Path(".pitbird").exists()
