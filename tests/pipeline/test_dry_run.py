"""What a run would cost, with no call made."""

import json
import re
from pathlib import Path

import pytest

from tests.comparing import by_name, compared
from tests.endpoint import completion, echo
from tests.engine import planned, tried
from tests.helpers import arms, numbered_cases, write, write_cases, written_cases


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


def dry_run(pitbird, url, *models, options=()):
    named = [word for model in models for word in ("--model", model)]
    return pitbird("run", "cases.jsonl", *named, "--base-url", url, *options, "--dry-run", "--json").json


def test_the_expected_cost_follows_the_suites_history_todays_prices_and_what_is_reused(pitbird, endpoint):
    server = endpoint(lambda body: completion(echo(body), usage=(1000, 500)))
    numbered_cases(100)
    prices = ("--price", "4/4", "--price", "2/2")
    assert dry_run(pitbird, server.url, "old", "new", options=prices)["arms"][0]["expected_from"] == "prompts"
    compared(server, "old")
    found = dry_run(pitbird, server.url, "old", "new", options=prices)
    assert [(arm["expected_from"], arm["reused"]) for arm in found["arms"]] == [("history", 80), ("history", 0)]
    assert found["expected_usd"] == pytest.approx(compared(server, "old", "new", prices=prices[1::2]).spent)
    write_cases({"id": f"c{n}", "prompt": f"Say {n}".rjust(59), "expected": str(n)} for n in range(100))
    assert dry_run(pitbird, server.url, "new")["arms"][0]["expected_tokens"] == pytest.approx(100 * 10_500)


@pytest.mark.parametrize(
    ("options", "advised"),
    [
        ({"prices": ("1/1",), "budget": 0.005}, {"budget"}),
        ({"budget_tokens": 5000}, {"budget_tokens"}),
        ({"prices": ("1/1",), "budget_tokens": 5000}, {"budget", "budget_tokens"}),
    ],
)
def test_the_cap_that_is_advised_covers_the_run(pitbird, endpoint, options, advised):
    server = endpoint(by_name)
    numbered_cases(500, max_tokens=20)
    words = [f"--{k.replace('_', '-')}={v}" for k, v in options.items() if k != "prices"]
    words += ["--price", "1/1"] * ("prices" in options)
    out = pitbird("run", "cases.jsonl", "--model", "m", "--base-url", server.url, *words, "--dry-run").out
    advice = re.findall(r"--(budget\S*) ([\d.]+)", out.partition("unlikely to cover it")[2])
    caps = {name.replace("-", "_"): json.loads(value) for name, value in advice}
    assert caps.keys() == advised
    assert ("skipped", "budget") in tried("cases.jsonl", server.url, **options).outcomes
    assert tried("cases.jsonl", server.url, **options | caps).outcomes == {("pass", None)}


def test_thirty_long_cases_at_frontier_prices_are_flagged_and_short_ones_are_not(pitbird):
    for length, flagged in ((100_000, True), (1000, False)):
        write_cases({"prompt": f"{n} " + "word " * (length // 5), "required": "a"} for n in range(30))
        found = dry_run(pitbird, "http://127.0.0.1:1/v1", "a", "b", options=("--price", "15/75"))
        assert bool(found["budget_needed_usd"]) == flagged
        assert found["expected_usd"] < found["worst_case_usd"]


@pytest.mark.parametrize(
    ("extra", "rule", "repeats"), [("", "compare", 1), ("temperature = 1", "compare", 3), ("", "drift", 3)]
)
def test_only_a_comparison_at_temperature_0_tries_a_folders_cases_once(extra, rule, repeats):
    written_cases("one")
    config = arms("http://127.0.0.1:1/v1", "a") + arms("http://127.0.0.1:1/v1", "b", extra=extra)
    write({"pitbird.toml": config + f'[suites.s]\ncases = "cases"\nrule = "{rule}"'})
    assert planned("s").plan.repeats == repeats


def test_a_cap_that_the_largest_cases_do_not_fit_is_flagged(pitbird, endpoint):
    url = endpoint(by_name).url
    write_cases({"prompt": f"Say {n}", "expected": n, "max_tokens": 60_000 if n < 3 else 10} for n in range(30))
    needed = dry_run(pitbird, url, "m", options=("--price", "1/100", "--budget", 5))["budget_needed_usd"]
    outcomes = [tried("cases.jsonl", url, prices=("1/100",), budget=usd).outcomes for usd in (5, needed)]
    assert outcomes == [{("pass", None), ("skipped", "over_budget")}, {("pass", None)}]
