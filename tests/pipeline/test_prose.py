"""Cases with no check: the hold, the blind review, and the verdict that its marks give."""

import re

import pytest

from pitbird.tasks_lib.runs.folder import Review
from pitbird.warehouse import store
from tests.comparing import bought, compared
from tests.endpoint import echo, error, number, prompt
from tests.helpers import write, write_cases


def model(body):
    return echo(body) if "Say" in prompt(body) else f"{'plain' if body['model'] == 'old' else 'fancy'} words"


def mixed(checked, prose):
    rows = [{"id": f"c{n}", "prompt": f"Say {n}", "expected": n} for n in range(checked)]
    return write_cases(rows + [{"id": f"p{n}", "prompt": f"Write {n}"} for n in range(prose)])


def marked(run, marks):
    run.run.save_reviews([Review("new", f"p{n}", 1, mark) for n, mark in enumerate(marks)])
    return store.judge(run.run)[0]


def test_a_run_is_held_only_if_over_a_fifth_is_unchecked(endpoint):
    server = endpoint(model)
    few, many = (compared(server, "old", "new", suite=mixed(40, prose)) for prose in (10, 11))
    assert (few.verdict.result, many.verdict.result) == ("promote", "hold")
    assert "10 of 50 cases have no check" in few.verdict.reasons[-1]
    assert "Mark 11 pairs of replies with `pitbird review`" in many.verdict.reasons[0]
    assert [marked(many, marks).result for marks in (["same"] * 10, ["same"] * 11, ["worse"] * 11)] == [
        "hold",
        "promote",
        "reject",
    ]
    assert marked(few, ["worse"] * 10).result == "reject"
    assert compared(server, "old").verdict.result == "hold"


def test_marks_meet_the_compare_rule(endpoint):
    run = compared(endpoint(model), "old", "new", suite=mixed(0, 100))
    for better, worse, result in (
        (0, 0, "promote"),
        (8, 6, "promote"),
        (6, 10, "hold"),
        (30, 30, "hold"),
        (3, 20, "reject"),
    ):
        verdict = marked(run, ["better"] * better + ["worse"] * worse + ["same"] * (100 - better - worse))
        assert (verdict.result, verdict.evidence.review.worse) == (result, worse)
        assert f"better on {better}, worse on {worse}" in verdict.reasons[0]
    assert "The cost of 1,000 cases" in verdict.reasons[-1]


def test_identical_replies_need_no_mark_and_missing_ones_count_against_it(endpoint):
    def failing(body):
        return error(400) if body["model"] == "down" and number(body) % 4 == 1 else "words"

    verdicts = compared(endpoint(failing), "old", "new", "down", suite=mixed(0, 40)).verdicts
    assert [verdict.result for verdict in verdicts] == ["promote", "hold"]


def test_an_early_promotion_still_buys_what_the_review_needs(endpoint):
    server = endpoint(model)
    write({"pitbird.toml": '[suites.s]\ncases = "cases.jsonl"\ncompare = { review_pairs = 30, min_margin_points = 5 }'})
    mixed(300, 100)
    run = compared(server, "old", "new", suite="s", stop_early=True)
    assert sum("Write" in prompt(body) for body in server.bodies) == 60
    assert bought(server)["new"] < 300
    assert (run.verdict.result, marked(run, ["same"] * 100).result) == ("hold", "promote")


@pytest.mark.parametrize(("liked", "status"), [("fancy", 0), ("plain", 1)])
def test_the_review_is_blind_and_in_random_order(endpoint, pitbird, liked, status):
    compared(endpoint(model), "old", "new", suite=mixed(0, 30))
    shown = pitbird("review", typed="s\n" * 30).out.partition("PROMOTE")[0]
    firsts = re.findall(r"(plain|fancy) words +│", shown)
    assert (len(firsts), set(firsts), re.findall("old|new", shown)) == (30, {"plain", "fancy"}, [])
    pitbird(
        "review", "--again", typed="".join("b\n" if first == liked else "worse\n" for first in firsts), status=status
    )
