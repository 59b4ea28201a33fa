"""Comparisons that end before their last trial, because they are decided or their budget is spent, or that grow."""

import os
import random
from pathlib import Path

import pytest
from msgspec.structs import replace

from pitbird.tasks_lib.arms.validation import load_config
from pitbird.tasks_lib.jobs.regrading import regraded
from pitbird.tasks_lib.jobs.resuming import reopen
from pitbird.tasks_lib.model import FailedExpectationsError, PitbirdError
from tests.comparing import bought, by_name, compared, judged, query, reloaded
from tests.endpoint import error, number
from tests.engine import carry_on, planned, tried
from tests.helpers import numbered_cases, write_cases

SCORES = "SELECT planned, unneeded, skipped, completion_rate FROM scores WHERE run_id = $run ORDER BY arm"


def case(n, **fields):
    return {"id": f"c{n}", "prompt": f"Say {n}", "expected": str(n)} | fields


@pytest.mark.parametrize(("old", "new", "result"), [("a-2", "b", "promote"), ("a", "b-2", "reject")])
def test_a_clear_verdict_buys_one_look_and_a_resume_nothing(endpoint, old, new, result):
    server = endpoint(by_name)
    write_cases([*map(case, range(500)), {"prompt": "Say 999"}])
    run = compared(server, old, new, stop_early=True, concurrency=64)
    assert (run.verdict.result, bought(server)) == (result, {old: 50, new: 50})
    assert len(run.rows) == 1002
    assert query(run, SCORES) == [(50, 451, 0, 1), (50, 451, 0, 1)]
    assert query(run, "SELECT max(pass_rate) FROM scores") == query(run, "SELECT max(pass_rate) FROM daily") == [(1,)]
    assert (judged(run.resume()).verdict, bought(server)) == (run.verdict, {})
    assert judged(carry_on(regraded(reloaded(run), load_config(Path.cwd())))).verdict == run.verdict


def test_each_candidate_stops_at_its_own_look_and_routes_use_the_shared_cases(endpoint, pitbird):
    server = endpoint(by_name)
    numbered_cases(300, tags=["all"])
    run = compared(server, "a-5", "b-1", "c-5", "d", stop_early=True)
    assert [verdict.result for verdict in run.verdicts] == ["reject", "promote", "promote"]
    assert bought(server) == {"a-5": 75, "b-1": 50, "c-5": 75, "d": 50}
    assert {standing["planned"] for standing in pitbird("routes", "--json").json[0]["evidence"]} == {50}


def test_an_undecided_run_tries_everything_and_ends_in_the_usual_rule(endpoint):
    server = endpoint(by_name)
    write_cases([*map(case, range(100)), {"prompt": "Say 999"}])
    run = compared(server, "a", "b", stop_early=True)
    assert (run.verdict.result, run.verdict.evidence.early, bought(server)) == ("promote", False, {"a": 101, "b": 101})


def test_repeats_are_looked_at_too(endpoint):
    server = endpoint(by_name)
    numbered_cases(30)
    run = compared(server, "a", "b-2", stop_early=True, repeats=5)
    assert (run.verdict.result, run.verdict.evidence.cases, bought(server)["a"]) == ("reject", 30, 50)


def test_critical_cases_go_first(endpoint):
    server = endpoint(by_name)
    write_cases(case(n, critical=n >= 297) for n in range(300))
    compared(server, "a", "b", concurrency=1, budget=0.025)
    assert {number(body) for body in server.bodies[:6]} == {297, 298, 299}


def test_a_candidate_that_goes_down_ends_the_baselines_spending_and_a_resume_stops_early(endpoint):
    quota = [30]

    def script(body):
        quota[0] -= body["model"] == "b"
        return error(402, "No credit") if body["model"] == "b" and quota[0] < 0 else by_name(body)

    server = endpoint(script)
    numbered_cases(500)
    run = compared(server, "a-2", "b", stop_early=True)
    assert (run.verdict.result, bought(server)["a-2"]) == ("hold", 50)
    quota[0] = 1000
    assert judged(run.resume()).verdict.result == "promote"
    assert bought(server).keys() == {"b"}


def test_a_run_that_its_budget_cut_short_is_judged_on_what_it_bought(endpoint):
    server = endpoint(by_name)
    numbered_cases(400, max_tokens=10)
    run = compared(server, "a-2", "b", budget=0.008)
    paid = min(bought(server).values())
    assert 50 < paid < 100
    assert (run.verdict.result, run.verdict.evidence.cases) == ("promote", paid)
    assert query(run, "SELECT pass_rate, skipped FROM scores WHERE arm = 'b'") == [(1, 0)]
    assert judged(run.resume(1)).verdict.evidence.cases == 400  # it was asked for the whole suite


def test_an_undecided_cut_says_what_the_rest_costs(endpoint, pitbird):
    server = endpoint(by_name)
    numbered_cases(400, max_tokens=10, tags=["all"])
    run = compared(server, "a", "b", budget=0.008)
    assert run.verdict.result == "hold"
    assert query(run, "SELECT DISTINCT planned FROM scores") == [(400,)]
    assert {standing["losses"] for standing in pitbird("routes", "--json").json[0]["evidence"]} == {0}
    bought(server)
    run.resume(1)
    rest = bought(server)
    assert run.verdict.evidence.usd_needed == pytest.approx(rest["a"] * 75e-6 + rest["b"] * 15e-6)


@pytest.mark.parametrize(
    "hidden", [{"checked": False}, {"checked": False, "outcome": "skipped", "reason": "stopped_early"}]
)
def test_a_failure_cannot_be_left_out_of_a_rate(endpoint, hidden):
    run = tried(numbered_cases(4), endpoint(by_name).url, ("a", "b-2"))
    run.rows = [replace(row, **hidden) if row.outcome == "soft_fail" else row for row in run.rows]
    with pytest.raises(FailedExpectationsError, match=r"a rate leaves out only.*not so for 2 of 8"):
        run.store()


def test_an_extension_buys_the_new_cases_alone_and_asks_for_more_confidence(endpoint):
    server = endpoint(by_name)
    numbered_cases(40)
    run = compared(server, "a-5", "b-6")
    assert (run.verdict.result, bought(server)) == ("hold", {"a-5": 40, "b-6": 40})
    with pytest.raises(PitbirdError, match="gained no case"):
        run.resume(extend=True)
    write_cases([case(0, expected="edited"), *map(case, range(2, 300))])
    run = judged(run.resume(extend=True))
    assert (run.verdict.result, bought(server)) == ("promote", {"a-5": 260, "b-6": 260})
    assert (run.verdict.evidence.cases, run.verdict.evidence.confidence) == (300, pytest.approx(0.995))
    assert "keeps its own version of 1 case" in run.run.plan.notes[-1]


def test_an_extension_of_an_early_promotion_tries_all_the_new_cases(endpoint):
    server = endpoint(lambda body: "no" if number(body) >= 500 and body["model"] == "b" else by_name(body))
    numbered_cases(500)
    run = compared(server, "a-2", "b", stop_early=True)
    assert (run.verdict.result, bought(server)["b"]) == ("promote", 50)
    write_cases(case(n, tags=["new"] * (n >= 500)) for n in range(540))
    verdict = judged(run.resume(extend=True)).verdict
    assert (verdict.result, verdict.evidence.worse_tags, bought(server)["b"]) == ("hold", ("new",), 40)


def test_an_extension_that_broke_off_goes_on(endpoint):
    server, config = endpoint(by_name), load_config(Path.cwd())
    numbered_cases(40)
    run = compared(server, "a", "b")
    plan = (run.run.folder / "plan.json").read_bytes()
    for size in (50, 60):
        numbered_cases(size)
        reopen(reloaded(run), config, extend=True)
    assert reloaded(run).plan.earlier_sizes == (40,)  # it gave no verdict on 50
    (run.run.folder / "plan.json").write_bytes(plan)  # as if it was killed between its two files
    assert judged(run.resume()).verdict.evidence.cases == 40
    assert judged(run.resume(extend=True)).verdict.evidence.cases == 60
    assert bought(server) == {"a": 60, "b": 60}


@pytest.mark.parametrize("seed", range(int(os.environ.get("SEEDS", "6"))))
@pytest.mark.real
def test_a_run_that_is_killed_anywhere_resumes_to_the_same_verdicts_and_buys_no_reply_twice(endpoint, seed):
    dice, server = random.Random(seed), endpoint(by_name)
    tags, size = dice.choice([1, 2, 9]), dice.randint(25, 200)
    rows = [case(n, tags=[f"t{n % tags}"], critical=n % 60 == 1) for n in range(size)]
    write_cases([*rows, {"prompt": "Say 999"}])
    baseline, *candidates = (f"{name}-{dice.choice([2, 3, 5, 7, 1000])}" for name in "abc"[: dice.randint(2, 3)])
    options = {"stop_early": dice.random() < 0.8, "repeats": dice.choice([1, 1, 2])}
    if dice.random() < 0.6:
        compared(server, baseline, repeats=dice.choice([1, 2]))
    whole = tried("cases.jsonl", server.url, (baseline, *candidates), **options)
    killed = planned("cases.jsonl", server.url, (baseline, *candidates), **options)
    events = (whole.run.folder / "journal.jsonl").read_bytes().splitlines(True)
    offers = sum(b'"offered"' in event for event in events)
    kept = events[: dice.randint(offers, len(events))]
    (killed.folder / "journal.jsonl").write_bytes(b"".join(kept))
    bought(server)
    resumed = carry_on(killed)
    assert sum(bought(server).values()) == sum(b'"type":"got"' in event for event in events[len(kept) :])
    assert [(v.result, v.reasons[0]) for v in resumed.store()] == [(v.result, v.reasons[0]) for v in whole.store()]
