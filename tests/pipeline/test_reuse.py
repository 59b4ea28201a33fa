"""Taking a baseline's trials from stored runs, and buying them again when it has changed."""

import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from msgspec.structs import replace

from pitbird.tasks_lib.arms.validation import load_config
from pitbird.tasks_lib.jobs.regrading import regraded
from pitbird.tasks_lib.model import FailedExpectationsError, PitbirdError
from tests.agents import KEY, agent_arm
from tests.comparing import PRICES, bought, by_name, compared, judged, query, reloaded
from tests.endpoint import SOON, completion, echo, error, number, prompt
from tests.engine import carry_on, planned, tried
from tests.helpers import FIX, arms, numbered_cases, write, write_cases, written_cases


@pytest.fixture
def server(endpoint):
    numbered_cases(60)
    return endpoint(by_name)


@pytest.fixture
def last_week(server):
    run = compared(server, "old-4", "first")
    bought(server)
    return run


def cases(count, words="Say", **changed):
    rows = ({"id": f"c{n}", "prompt": f"{words} {n}", "expected": str(n)} for n in range(count))
    write_cases(row | changed.get(row["id"], {}) for row in rows)


def test_a_new_candidate_buys_20_of_the_baseline_and_spending_counts_each_trial_once(server, last_week, pitbird):
    run = compared(server, "old-4", "new")
    assert (run.verdict.result, bought(server)) == ("promote", {"old-4": 20, "new": 60})
    assert query(run, "SELECT reused_from, count(*) FROM trials WHERE reused_from NOTNULL GROUP BY 1") == [
        (last_week.run.id, 40)
    ]
    bill = 80 * 75e-6 + 120 * 15e-6
    for total in ("sum(cost_usd) FROM trials", "sum(known_cost_usd) FROM scores", "sum(cost_usd) FROM daily"):
        assert query(run, f"SELECT {total}") == [(pytest.approx(bill),)]
    assert query(run, "SELECT sum(charged_usd) FROM runs") == [(pytest.approx(bill),)]
    assert query(run, "SELECT sum(input_tokens), sum(output_tokens) FROM trials") == [tuple(server.tokens)]
    assert query(run, "SELECT planned FROM daily WHERE arm = 'old-4'") == [(80,)]
    assert query(run, "SELECT cost_per_pass FROM scores WHERE arm = 'old-4'") == [(pytest.approx(1e-4),)] * 2
    assert run.verdict.evidence.baseline_cost_per_1000 == pytest.approx(0.075)
    assert f"40 trials reused from run {last_week.run.id}, which saved $0.003" in pitbird("show").out
    pitbird("check")


def test_a_reused_trial_outlives_its_source(server, last_week, pitbird):
    run = compared(server, "old-4", "new")
    pitbird("forget", last_week.run.id)
    pitbird("check")
    again = judged(carry_on(regraded(reloaded(run), load_config(Path.cwd()))))
    assert (again.verdict, judged(run.resume()).verdict) == (run.verdict, run.verdict)
    bought(server)
    compared(server, "old-4", "newer")
    assert bought(server)["old-4"] == 60


@pytest.mark.parametrize("forged", [{"reused_from": None}, {"cost_usd": 0.01}, {"repeat": 1, "model": "other"}])
def test_the_expectations_check_a_reused_trials_source(server, last_week, forged):
    run = tried("cases.jsonl", server.url, ("old-4", "new"))
    run.rows = [replace(row, **forged) if row.reused_from else row for row in run.rows]
    with pytest.raises(FailedExpectationsError, match="names the run that it is reused from: not so for 40"):
        run.store()


@pytest.mark.parametrize(
    ("candidate", "options"), [("first", {}), ("new", {"fresh": True}), ("new", {"max_tokens": 50})]
)
def test_the_same_arms_or_fresh_or_other_settings_reuse_nothing(server, last_week, candidate, options):
    compared(server, "old-4", candidate, **options)
    assert bought(server)["old-4"] == 60


def test_a_header_is_a_setting_and_a_name_a_pace_or_a_price_is_not(server, last_week):
    for name, extra, calls in (("a", 'headers = { route = "eu" }', 60), ("b", "retries = 1", 20)):
        old = f'[arms.old]\nmodel = "old-4"\nbase_url = "{server.url}"\nprice = {{ input = 2, output = 2 }}\n{extra}\n'
        write({"pitbird.toml": old + arms(server.url, name)})
        run = judged(tried("cases.jsonl"))
        assert bought(server)["old-4"] == calls
        assert run.verdict.evidence.baseline_cost_per_1000 == pytest.approx(0.03)


def test_trials_of_over_14_days_ago_are_not_reused(server, monkeypatch):
    run = planned("cases.jsonl", server.url, ("old-4", "first"))
    run.save_plan(replace(run.plan, started_at=datetime.now(UTC) - timedelta(15)))
    carry_on(run).store()
    bought(server)
    compared(server, "old-4", "new")
    assert bought(server)["old-4"] == 60
    late = planned("cases.jsonl", server.url, ("old-4", "newer"))
    later = time.time() + 15 * 86_400
    monkeypatch.setattr(time, "time", lambda: later)
    carry_on(late)
    assert bought(server)["old-4"] == 60


def test_edited_and_gained_cases_are_bought_and_then_reused_too(server, last_week):
    cases(70, c1={"prompt": "Now say 1"}, c2={"expected": "two"}, c3={"tags": ["no bearing"]})
    run = compared(server, "old-4", "new")
    assert {1, 2, *range(60, 70)} <= {number(body) for body in server.bodies if body["model"] == "old-4"}
    assert bought(server)["old-4"] == 20 + 12
    run = compared(server, "old-4", "newer")
    assert bought(server)["old-4"] in (20, 21)
    assert query(run, "SELECT count(DISTINCT reused_from) FROM trials WHERE run_id = $run") == [(2,)]


@pytest.mark.parametrize(
    ("today", "words"),
    [
        (lambda body: by_name(body) | {"model": "old-2027"}, "now served by old-2027, and was by old-4"),
        (lambda body: completion(echo(body)) | {"model": "old-4"}, "now pass"),
        (lambda body: completion("no") | {"model": "old-4"}, "now fail"),
    ],
)
def test_a_baseline_that_has_changed_is_bought_again_and_its_old_trials_are_never_used(server, last_week, today, words):
    server.script = lambda body: today(body) if body["model"] == "old-4" else by_name(body)
    run = compared(server, "old-4", "new")
    assert bought(server)["old-4"] == 60
    assert words in run.run.plan.notes[-1]
    later = compared(server, "old-4", "newer")
    assert bought(server)["old-4"] == 20
    assert {row.reused_from for row in later.rows} == {None, run.run.id}


def test_a_check_that_got_no_replies_reuses_nothing_until_it_does(server, last_week):
    server.script = lambda body: error(503, headers=SOON) if body["model"] == "old-4" else by_name(body)
    run = compared(server, "old-4", "new")
    assert (run.verdict.result, {row.reused_from for row in run.rows}) == ("hold", {None})
    server.script = by_name
    bought(server)
    assert judged(run.resume()).verdict.result == "promote"
    assert bought(server)["old-4"] == 20


def test_a_candidate_that_could_not_start_is_still_new(server, last_week):
    server.script = lambda body: error(401) if body["model"] == "new" else by_name(body)
    compared(server, "old-4", "new")
    server.script = by_name
    compared(server, "old-4", "new")
    assert bought(server)["old-4"] == 20


def test_stopping_early_uses_no_more_of_the_baseline_than_it_looks_at(server, last_week):
    run = compared(server, "old-4", "new", stop_early=True)
    assert (run.verdict.result, bought(server)) == ("promote", {"old-4": 20, "new": 50})
    assert query(run, "SELECT planned, reused FROM scores WHERE run_id = $run ORDER BY arm") == [(50, 0), (50, 30)]


def test_a_canary_reuses_nothing(server):
    for names in (("old-4",), ("old-4", "new")):
        write({"pitbird.toml": arms(server.url, *names) + '[suites.c]\ncases = "cases.jsonl"\nrule = "drift"'})
        tried("c").store()
        assert bought(server)["old-4"] == 60
    with pytest.raises(PitbirdError, match="no comparison"):
        planned("c", against="c")


def against(server, run, *models, **options):
    return compared(server, *models, against=run.run.id, **options)


def test_against_takes_a_named_runs_baseline_or_any_of_its_arms_and_never_calls_it(server, last_week):
    for models in (("new-4",), ("old-4", "new-4")):
        run = against(server, last_week, *models)
        assert (run.run.plan.baseline, run.verdict.result, bought(server)) == ("old-4", "promote", {"new-4": 60})
    run = against(server, last_week, "new-4", baseline="first")
    assert (run.verdict.evidence.baseline, run.verdict.result) == ("first", "reject")
    assert {row.reused_from for row in against(server, run, "x").rows} == {None, last_week.run.id}


def test_against_compares_a_changed_arm_or_prompt_with_what_it_was(server):
    main = compared(server, "app")
    assert against(server, main, "app").verdict.evidence.baseline == f"app@{main.run.id}"
    server.script = lambda body: "no" if "Shout" in prompt(body) or body.get("max_tokens") == 5 else echo(body)
    assert against(server, main, "app", max_tokens=5).verdict.result == "reject"
    cases(60, "Shout")
    run = against(server, main, "app")
    assert (run.verdict.result, run.run.plan.notes[-1]) == ("reject", "It answered the earlier prompt of 60 cases.")


def test_against_leaves_out_what_the_named_run_did_not_answer_but_a_critical_case_still_counts(server, last_week):
    cases(70, c1={"prompt": "Say 111", "expected": "111"})
    run = against(server, last_week, "new-4")
    assert (run.verdict.result, run.verdict.evidence.cases) == ("promote", 59)
    assert "Left out 11 cases that the baseline's run has no reply to" in run.verdict.reasons[-1]
    assert query(run, "SELECT planned FROM scores WHERE run_id = $run ORDER BY arm") == [(70,), (59,)]
    assert query(run, "SELECT planned FROM daily WHERE arm = 'old-4'") == [(60,)]
    cases(70, c64={"critical": True})
    assert against(server, last_week, "new-4").verdict.reasons[0] == "It fails a critical case: c64."


@pytest.mark.parametrize("stop_early", [False, True])
def test_against_holds_when_the_cases_that_cannot_be_compared_go_badly(server, last_week, stop_early):
    cases(60, **{f"c{n}": {"prompt": f"Shout {n}", "expected": f"{n}!"} for n in range(25)})
    for _ in range(2):  # a suite's name passes over the runs that were themselves compared with one
        run = compared(server, "new", against="cases", stop_early=stop_early)
        assert run.run.plan.request.against == last_week.run.id
        assert (run.verdict.result, run.verdict.reasons[0][:24]) == ("hold", "It passes 0% of 25 cases")


@pytest.mark.parametrize(
    ("size", "options", "words"),
    [
        (200, {}, "answered only 60 of these 200"),
        (60, {"repeats": 2}, "tried each case 1 time"),
        (60, {"baseline": "frist"}, "first"),
        (60, {"fresh": True}, "Leave one out"),
        (60, {"against": "20200101"}, "no such run"),
        (60, {"against": ""}, "no run is named"),
    ],
)
def test_against_refuses_before_any_call(server, last_week, size, options, words):
    cases(size)
    with pytest.raises(PitbirdError, match=words):
        planned("cases.jsonl", server.url, ("new",), **{"against": "cases", "prices": PRICES[:1]} | options)
    assert not server.bodies


def test_an_agents_edits_are_reused_and_tested_again_until_its_version_changes(endpoint, monkeypatch):
    monkeypatch.setenv("KEY", KEY)
    old, new = endpoint(lambda _: "echo good > f.txt; echo done"), endpoint(lambda _: FIX)
    written_cases(*(f"case-{n}" for n in range(23)))
    write({"pitbird.toml": agent_arm(old.url)})
    tried("cases", repeats=1).store()
    bought(old)
    write({"pitbird.toml": agent_arm(old.url) + arms(new.url, "new")})
    run = judged(tried("cases", repeats=1))
    assert (run.outcomes, bought(old)) == ({("pass", None)}, {"m": 20})
    assert ["+good" in row.diff for row in run.rows if row.reused_from] == [True] * 3
    for version, offers in (("1.2", 23), ("1.3", 0)):
        write(
            {"pitbird.toml": agent_arm(old.url).replace("scripted 1.2", f"scripted {version}") + arms(new.url, "newer")}
        )
        with planned("cases", repeats=1).journal() as journal:
            assert len(journal.ledger.trials) == offers
