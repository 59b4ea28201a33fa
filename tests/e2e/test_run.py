"""A run from the command line: its verdict, its money, and going on with it."""

import asyncio
import json
import os
import re
from pathlib import Path

import pytest

from pitbird import api
from pitbird.flows import deployments
from tests.comparing import bought, by_name
from tests.endpoint import completion, echo, error, number
from tests.helpers import arms, numbered_cases, write, write_cases


def test_errors_stay_in_the_denominator_and_hold(pitbird, endpoint, sql):
    server = endpoint(
        lambda b: echo(b) if number(b) < 80 else "no" if number(b) < 90 else error(500, headers={"Retry-After": "0"})
    )
    ran = pitbird("run", numbered_cases(100), "--model", "m", "--base-url", server.url, status=3)
    assert "80 of 100" in ran.out
    assert ran.out.index("HOLD") < ran.out.index("Failures") < ran.out.index("Passed")
    assert sql("SELECT planned, passed, pass_rate, completion_rate, retry_rate FROM scores") == [
        {"planned": 100, "passed": 80, "pass_rate": 0.8, "completion_rate": 0.9, "retry_rate": 0.1}
    ]
    assert sum(80 <= number(body) < 90 for body in server.bodies) == 10  # a wrong answer is never retried


def test_the_exit_status_is_the_worst_verdict_and_failures_are_named(pitbird, endpoint):
    server = endpoint(lambda body: "drop the filter" if body["model"] == "bad" else "x IS null")
    cases = write_cases(
        {"id": f"q{n}", "prompt": f"Fix {n}", "required": ["IS NULL"], "forbidden": ["Drop the"]} for n in range(25)
    )
    ran = pitbird(
        "run", cases, "--model", "now", "--model", "good", "--model", "bad", "--base-url", server.url, status=1
    )
    for words in (
        "PROMOTE  good against now",
        "REJECT  bad against now",
        "missing 'IS NULL'; forbidden 'Drop the'",
        "Lost 25 against now",
    ):
        assert words in ran.out
    assert pitbird("show", status=1).out == ran.out


def test_unchecked_cases_are_kept_and_outside_the_rates(pitbird, endpoint, sql, monkeypatch):
    monkeypatch.setenv("MODEL_BASE_URL", endpoint().url)
    monkeypatch.setenv("MODEL_NAME", "m")
    pitbird("run", write_cases([{"prompt": "Say 1", "expected": 1}, {"prompt": "Say 2"}]), status=3)
    assert sql("SELECT arm, planned, passed, unchecked FROM scores") == [
        {"arm": "m", "planned": 1, "passed": 1, "unchecked": 1}
    ]
    assert sql("SELECT answer FROM trials WHERE outcome = 'unchecked'") == [{"answer": "2"}]
    assert "No case has a check" in pitbird("run", write_cases([{"prompt": "Say 2"}]), status=3).out


def test_a_case_that_is_kept_has_its_templates_filled_and_its_function(pitbird, endpoint):
    write({"c.py": "def f(reply, row):\n    return reply == row['Want']\n", "a.csv": "n,Want\n1,one\n"})
    options = ("--model", "m", "--base-url", endpoint().url)
    failed = pitbird(
        "run", "a.csv", "--case", "prompt=Say {{ n }}", "--case", "python=c.py:f", *options, "--json", status=3
    )
    pitbird("keep", failed.json["failures"][0]["case_id"], "--critical")
    assert "c.py:f returned False" in pitbird("run", "cases/regressions", *options, status=1).out


def test_the_bill_never_passes_the_cap_and_a_resume_completes_the_run(pitbird, endpoint, sql):
    async def slow(body):
        await asyncio.sleep(0.03)
        return completion(echo(body), usage=(10, 80))

    server = endpoint(slow)
    options = ("--model", "a", "--model", "b", "--base-url", server.url, "--price", "1/100", "--concurrency", 64)
    assert (
        "pitbird resume" in pitbird("run", numbered_cases(200, max_tokens=100), *options, "--budget", 2, status=3).out
    )
    assert 1.95 < (server.tokens[0] + 100 * server.tokens[1]) / 1e6 <= 2
    assert server.most_busy > 32
    passed = [row["passed"] for row in sql("FROM scores")]
    assert abs(passed[0] - passed[1]) <= 2
    assert "--budget" in pitbird("resume", status=2).err
    pitbird("resume", "--budget", 4, status=0)
    assert len(server.bodies) == 400
    assert sql("SELECT count(*) AS n, round(sum(cost_usd), 3) AS usd FROM trials") == [{"n": 400, "usd": 3.204}]


def test_unpriced_arms_are_capped_in_tokens(pitbird, endpoint):
    server = endpoint()
    options = ("run", numbered_cases(100, max_tokens=10), "--model", "m", "--base-url", server.url)
    refusal = pitbird(*options, "--budget", 1, status=2).err
    assert "--price" in refusal
    assert "--budget-tokens" in refusal
    assert not server.bodies
    pitbird(*options, "--budget-tokens", 600, status=3)
    assert 400 < sum(server.tokens) <= 600
    pitbird("resume", "--budget-tokens", 9000, status=0)


def test_cost_per_pass_includes_retries(pitbird, endpoint, sql):
    server = endpoint(
        lambda b: (
            echo(b)
            if len(server.bodies) > 1
            else {"choices": [], "usage": {"prompt_tokens": 10, "completion_tokens": 5}}
        )
    )
    pitbird("run", numbered_cases(1), "--model", "m", "--base-url", server.url, "--price", "1000/1000")
    assert sql("SELECT cost_per_pass FROM scores")[0]["cost_per_pass"] == pytest.approx(0.03)


def test_a_new_model_stops_early_on_a_reused_baseline_and_shows_no_unneeded_trial_as_a_failure(pitbird, endpoint, sql):
    server = endpoint(by_name)
    write({"pitbird.toml": arms(server.url, "a-2") + f'[suites.s]\ncases = "{numbered_cases(200)}"\narms = ["a-2"]'})
    pitbird("run", "s", status=3)
    bought(server)
    assert deployments.new_model("b", "s", return_state=True).name == "Promote"
    assert bought(server) == {"a-2": 20, "b": 50}
    shown = pitbird("resume").out
    assert bought(server) == {}
    for words in ("clear after 50 of its 200 trials", "50 of 50", "b: 150 trials not needed", "trials reused from"):
        assert words in shown
    assert not any(words in shown for words in ("stopped_early", "skipped", "pitbird resume"))
    assert deployments.new_model("c", "s", stop_early=False, fresh=True, return_state=True).name == "Promote"
    assert bought(server) == {"a-2": 200, "c": 200}


def test_a_hold_says_what_would_decide_and_an_extension_does(pitbird, endpoint):
    server = endpoint(by_name)
    options = ("--model", "a-5", "--model", "b-6", "--base-url", server.url, "--price", "100/100")
    held = pitbird("run", numbered_cases(40), *options, "--json", status=3).verdict
    more, usd = held["evidence"]["cases_needed"], held["evidence"]["usd_needed"]
    assert f"About {more} more cases, for ${usd:.2f}" in held["reasons"][-1]
    numbered_cases(40 + more)
    ran = pitbird("resume", "--extend")
    assert f"Expected cost: ${usd:.2f}" in ran.err
    assert sum(server.tokens) / 1e4 == pytest.approx(40 * 0.003 + usd)


def test_a_model_that_costs_more_than_expected_is_flagged_and_the_advised_budget_finishes_it(pitbird, endpoint):
    async def reasoning(body):
        await asyncio.sleep(0.03)
        return completion(echo(body), usage=(10, 2000))

    options = ("--model", "m", "--base-url", endpoint(reasoning).url, "--price", "0/10", "--budget", 1)
    before, _, after = pitbird("run", numbered_cases(100), *options, status=3).err.partition("costs more than")
    assert "Expected cost: $0.01 (a guess" in before
    assert ("unlikely to cover" in before, "unlikely to cover" in after) == (False, True)
    pitbird(*re.search("To try the rest: pitbird (.*)", after)[1].split())


def test_regrade_uses_todays_checks_and_makes_no_call(pitbird, endpoint, sql):
    server = endpoint()
    cases = [{"id": f"c{n}", "prompt": f"Say {n}", "expected": "typo"} for n in range(4)]
    pitbird("run", write_cases(cases), "--model", "m", "--base-url", server.url, status=3)
    write_cases([case | {"expected": case["id"][1:]} for case in cases[:3]] + [cases[3] | {"prompt": "Say 33"}])
    assert "Left out 1 cases" in pitbird("regrade", status=0).out
    assert len(server.bodies) == 4
    assert sql("SELECT kind, passed, planned FROM scores ORDER BY started_at") == [
        {"kind": "run", "passed": 0, "planned": 4},
        {"kind": "regrade", "passed": 3, "planned": 3},
    ]
    assert sql("SELECT planned FROM daily") == [{"planned": 4}]


def test_the_same_run_again_is_bought_again_and_raw_replies_are_kept(pitbird, endpoint):
    server = endpoint()
    for _ in range(2):
        run = pitbird("run", numbered_cases(3), "--model", "m", "--base-url", server.url, "--json").json["run_id"]
    assert len(server.bodies) == 6
    events = map(json.loads, Path(".pitbird/runs", run, "journal.jsonl").read_text().splitlines())
    assert [json.loads(event["attempt"]["raw"])["id"] for event in events if event["type"] == "got"] == ["c1"] * 3


def test_a_new_model_meets_the_suites_baseline_on_its_endpoint(pitbird, endpoint):
    server = endpoint()
    write(
        {
            "pitbird.toml": arms(server.url, "now", "old")
            + f'[suites.s]\ncases = "{numbered_cases(2)}"\narms = ["old", "now"]\nbaseline = "now"',
            "sub/x": "",
        }
    )
    os.chdir("sub")
    summary = pitbird("run", "s", "--model", "new", "--json").json
    assert ([score["arm"] for score in summary["scores"]], summary["baseline"]) == (["now", "new"], "now")


def test_the_python_api_runs_as_a_subflow(endpoint):
    from prefect import flow

    server = endpoint()

    @flow
    def mine():
        return api.run(numbered_cases(20), models=["a", "b"], base_url=server.url)

    finished = mine()
    assert (finished.result, finished.verdicts[0].arm, finished.scores[0]["passed"]) == ("promote", "b", 20)
    assert api.resume().run_id == finished.run_id
    assert api.sql("SELECT count(*) AS n FROM trials") == [{"n": 40}]
    assert "Promote" in api.report(out="summary.md").read_text()
    with pytest.raises(api.PitbirdError, match="no configured suite"):
        api.run("absent.jsonl", models=["a"], base_url=server.url)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (("--model", "m"), "--base-url"),
        (("--base-url", "URL"), "no model is named"),
        (("--model", "m", "--base-url", "example.com"), "not an http(s) address"),
        (("--model", "m", "--base-url", "http://me:hunter2@127.0.0.1/v1"), "password"),
        (("--model", "m", "--model", "m", "--base-url", "URL"), "named twice"),
        (("--model", "m", "--base-url", "URL", "--price", "cheap"), "IN/OUT"),
        (("--model", "m", "--base-url", "URL", "--repeats", "0"), "--repeats"),
        (("--model", "m", "--base-url", "URL", "--budget", "nan"), "--budget"),
        (("--model", "m", "--base-url", "URL", "--price", "10/10", "--budget", "0.001"), "one call may cost"),
        (("--model", "m", "--base-url", "URL", "--baseline", "n"), "no arm in this run named 'n'"),
        (("--model", "m", "--base-url", "URL", "--stop-early"), "two arms"),
        (("--modle", "m"), "--model"),
    ],
)
def test_bad_usage_is_refused_before_any_call(pitbird, endpoint, options, words):
    server = endpoint()
    ran = pitbird("run", numbered_cases(1), *(server.url if word == "URL" else word for word in options), status=2)
    assert words in ran.err
    assert "hunter2" not in ran.err
    assert not server.bodies
