"""The compare rule: promote, hold or reject."""

import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pitbird.tasks_lib.model import PromptCase
from pitbird.tasks_lib.model.settings import CompareSettings
from pitbird.tasks_lib.rules import early_stop
from pitbird.tasks_lib.rules.compare import compare
from pitbird.tasks_lib.rules.comparison import CompareContext
from pitbird.tasks_lib.rules.looks import Design
from pitbird.tasks_lib.rules.pairing import Differences, Row, Trials
from pitbird.tasks_lib.rules.stale_baseline import changed_results

OUTCOMES = {
    ".": ("pass", ""),
    "x": ("soft_fail", "wrong"),
    "H": ("hard_fail", "empty"),
    "!": ("error", "timeout"),
    "B": ("error", "broken_case"),
    "$": ("skipped", "budget"),
    "O": ("skipped", "over_budget"),
    "N": ("skipped", "not_in_run"),
    "D": ("skipped", "outage"),
}
RANK = {"promote": 0, "hold": 1, "reject": 2}


def trials(name, letters, cost, seconds):
    rows = (Row(*OUTCOMES[letter], *((cost, seconds) if letter in ".xH" else ())) for letter in letters)
    return Trials(name, {(f"c{at}", 1): row for at, row in enumerate(rows)})


def context(size, critical=(), tags=lambda at: (), extended_at=(), settings=None, **more):
    cases = [PromptCase(f"c{at}", (), tags=tags(at), critical=at in critical, checks={"a": 1}) for at in range(size)]
    return CompareContext(Design(cases, 1, extended_at), CompareSettings(**settings or {}), **more)


def verdict(ours, theirs, **options):
    baseline = trials("old", theirs, 0.01, 2.0) if theirs else None
    return compare(trials("new", ours, 0.002, 0.5), baseline, context(len(ours), **options))


def paired(size, lost=0, won=0, both_fail=0):
    rest = "x" * both_fail + "." * (size - lost - won - both_fail)
    return "x" * lost + "." * won + rest, "." * lost + "x" * won + rest


def first(count, tag="rare"):
    return lambda at: (tag,) if at < count else ("usual",)


def test_the_bounds_are_those_of_the_padded_t_statistic():
    # n = 32, centre = -3/32, variance = (3 + 2 - 32 centre^2) / 31, t(0.95, 29) = 1.69913
    assert Differences([-1] * 3 + [0] * 27, []).bounds(0.05) == pytest.approx((-0.21094, 0.02344), abs=1e-5)


@pytest.mark.parametrize(
    ("arms", "options", "result", "words"),
    [
        (paired(30), {}, "promote", "at most 7.6 points worse, with 95% confidence"),
        (paired(30, 12), {}, "reject", "40 points below the baseline (60% against 100% of 30 cases), and at least"),
        (paired(30, 3), {}, "hold", "more cases, for $"),
        (paired(100, 2, 20), {}, "promote", "at least 10.2 points better"),
        # The tolerance is half the baseline's failure rate, from 1 to 5 points.
        (paired(2000, 100, 0, 10), {}, "reject", "The tolerance is 1 point."),
        (paired(2000, 100, 0, 120), {}, "reject", "The tolerance is 3 points."),
        (paired(2000, 160, 0, 800), {}, "reject", "The tolerance is 5 points."),
        (paired(2000, 50, 0, 800), {}, "promote", "2.5 points below"),
        (paired(2000, 74, 0, 800), {}, "hold", "too near the tolerance of 5 points"),
        (paired(100, 15, 13), {}, "hold", "surely within 10 points"),
        # Under 30 cases
        (paired(5), {}, "promote", "smoke test: it could still fail up to 45%"),
        (paired(1), {}, "promote", "smoke test"),
        (paired(5, 2), {}, "hold", "smoke test"),
        (paired(29, 0, 5, 1), {}, "hold", "smoke test"),
        (paired(5, 0, 0, 4), {}, "hold", "smoke test"),
        (paired(10, 8), {}, "reject", "80 points below"),
        # Each key
        (paired(5, 2), {"settings": {"smoke_losses": 2}}, "reject", "loses 2 cases"),
        (paired(25, 0, 5, 1), {"settings": {"min_cases": 20}}, "promote", "points above"),
        (paired(30), {"settings": {"worst_case_points": 3}}, "hold", "surely within 3 points"),
        (paired(30), {"settings": {"confidence": 0.995}}, "hold", "99.5% confidence"),
        (paired(2000, 50, 0, 800), {"settings": {"margin_points": 1}}, "reject", "The tolerance is 1 point."),
        (paired(2000, 100), {"settings": {"margin_points": 10, "min_margin_points": 10}}, "promote", "5 points below"),
        (paired(300, 8, 8), {"tags": first(8), "settings": {"tag_p": 0}}, "promote", "level with"),
        # Tags
        (paired(300, 8, 8), {"tags": first(8)}, "hold", "surely worse on the tag 'rare': it loses 8"),
        (paired(300, 5, 5), {"tags": first(5)}, "promote", "level with"),  # 3%, but there are two tags
        (paired(300, 6, 6), {"tags": lambda at: ("rare",) * (at < 6) + (f"id{at}",)}, "hold", "tag 'rare'"),
        # Trials with no grade
        (("!" * 6 + "." * 294, "." * 250 + "x" * 50), {"tags": first(6)}, "hold", "not compared: rare"),
        (("." * 60 + "$" * 240, ("x.N" * 100)), {}, "promote", "Left out 20 cases"),
        (("!!" + "." * 28, "." * 30), {}, "hold", "new completed 28 of 30"),
        (("x" * 30, "!!" + "." * 28), {}, "hold", "old completed 28 of 30"),
        (("BBB" + "." * 30, "BBB" + "." * 30), {}, "promote", "Left out 3 cases that every arm fails"),
        (("B" * 25 + "." * 5, "B" * 25 + "." * 5), {}, "hold", "Most cases are left out"),
        (("B" * 5, "B" * 5), {}, "hold", "Most cases are left out"),
        (("O" + "." * 299, "O" + "." * 299), {}, "promote", "counts 2 trials with no grade against it"),
        # A budget that ran out is an early look. An arm that went down is not.
        (("." * 500 + "$" * 500, "." * 501 + "$" * 499), {}, "promote", "clear after 500 of its 1,000 trials"),
        (("x" * 30 + "$" * 970, "." * 30 + "$" * 970), {}, "reject", "99.5% confidence"),
        (("." * 60 + "$" * 40, "." * 60 + "$" * 40), {}, "hold", "The rest, on 40 cases, would cost about $0.48"),
        (("." * 5 + "$" * 5, "." * 5 + "$" * 5), {}, "hold", "budget ran out after 5 of its 10"),
        (("$" * 50, "$" * 50), {}, "hold", "budget ran out after 0 of its 50"),
        (("." * 500 + "D" * 500, "." * 501 + "$" * 499), {}, "hold", "new completed 500 of 1000"),
        (("." * 500 + "$" * 9,) * 2, {"tags": first(500, "a")}, "hold", "too few cases were tried of: usual"),
        (("." * 596 + "$" * 4,) * 2, {"extended_at": [500]}, "hold", "4 of them are untried"),
        (("." * 500 + "$" * 9,) * 2, {"extended_at": [500]}, "hold", "Too few cases were tried"),
        # The other steps
        (paired(100, 0, 0, 1), {"critical": [0]}, "reject", "critical case: c0"),
        (("!" + "." * 99, "." * 100), {"critical": [0]}, "hold", "went ungraded"),
        (paired(30, 0, 0, 25), {}, "hold", "tells nothing"),
        (("HHHH" + "." * 96, "xxxx" + "." * 96), {}, "hold", "hard-fails as 'empty' on 4"),
        (("HHH" + "." * 97, "xxx" + "." * 97), {}, "promote", "level with the baseline"),
        (paired(30), {"to_review": 10, "marks": ["fine"] * 9}, "hold", "pitbird review"),
        (paired(30), {"to_review": 10, "marks": ["fine"] * 8 + ["other", "reformatted"]}, "promote", "points"),
        (paired(30), {"marks": ["dropped error handling"] * 2}, "reject", "dropped error handling"),
        (("xxx" + "." * 17, None), {}, "promote", "17 of 20"),
        (("xxxx" + "." * 16, None), {}, "hold", "85% are needed"),
        (("HH" + "." * 18, None), {}, "hold", "hard-fails"),
        (("." * 10 + "$" * 10, None), {}, "hold", "completed 10 of 20"),
    ],
)
def test_each_step_of_the_rule(arms, options, result, words):
    found = verdict(*arms, **options)
    assert found.result == result, found.reasons
    assert words in " ".join(found.reasons)


@pytest.mark.parametrize("arms", [paired(100), paired(100, 5, 2, 20), paired(100, 30)])
def test_the_first_lines_give_quality_cost_and_latency(arms):
    quality, price, *_ = verdict(*arms).reasons
    assert "95% confidence" in quality
    assert price == (
        "The cost of 1,000 cases is $2.00 against $10.00 (80% less). The median latency is 500 ms against 2.0 s."
    )


def test_each_extension_needs_more_confidence():
    arms = paired(100, 10, 9)
    found = [verdict(*arms, earlier_sizes=sizes) for sizes in ((), (10,), (50,), (50, 60))]
    assert [one.result for one in found] == ["promote", "promote", "hold", "hold"]
    assert [one.evidence.confidence for one in found] == pytest.approx([0.95, 0.95, 0.995, 1 - 0.01 / 6])


def test_the_cases_that_a_hold_asks_for_decide_about_as_often_as_it_says():
    dice, said, decided = random.Random(0), [], []
    while len(said) < 150:
        loss = dice.uniform(-0.1, 0.15)
        chances = (0.15 + loss / 2, 0.15 - loss / 2, 0.2, 0.5)
        pairs = dice.choices(["x.", ".x", "xx", ".."], chances, k=60)
        if (held := verdict(*zip(*pairs, strict=True))).result == "hold":
            assert held.evidence.usd_needed == pytest.approx(held.evidence.cases_needed * 0.012)
            pairs += dice.choices(["x.", ".x", "xx", ".."], chances, k=held.evidence.cases_needed)
            said.append(int(held.reasons[-1].split("chance of ")[1].split("%")[0]) / 100)
            decided.append(verdict(*zip(*pairs, strict=True), earlier_sizes=[60]).result != "hold")
    assert sum(decided) == pytest.approx(sum(said), rel=0.15)


def test_a_baselines_outage_is_never_the_candidates_win():
    assert verdict("." * 100, "!" * 5 + "." * 95).evidence.difference == 0


def test_outages_alone_never_reject():
    assert verdict("!" * 100 + "." * 1900, "." * 100 + "!" * 100 + "." * 1800).result == "hold"


@given(st.lists(st.sampled_from(["..", "..", "..", "x.", ".x", "xx"]), min_size=1, max_size=60), st.integers(0, 59))
def test_failing_one_more_case_never_helps(pairs, at):
    ours, theirs = ([pair[side] for pair in pairs] for side in (0, 1))
    worse = ["x" if index == at % len(ours) else letter for index, letter in enumerate(ours)]
    assert RANK[verdict(worse, theirs).result] >= RANK[verdict(ours, theirs).result]


@given(st.lists(st.tuples(*[st.sampled_from("......xH!B$OND")] * 2), min_size=1, max_size=40), st.integers(0, 50))
def test_any_trials_give_a_verdict_with_reasons(pairs, critical):
    found = verdict(*zip(*pairs, strict=True), critical=[critical], settings={"min_completion": 0, "min_cases": 2})
    assert found.reasons
    assert found.evidence.low <= found.evidence.high


def stopped(ours, theirs, **options):
    """The verdict with --stop-early, and how many cases each look had."""
    rule, whole = context(len(ours), **options), (trials("new", ours, 1, 1), trials("old", theirs, 1, 1))
    so_far, sizes = (Trials("new", {}), Trials("old", {})), []
    for slots in early_stop.stages(rule, lambda: so_far, rule.design.look_sizes):
        for tried, arm in zip(so_far, whole, strict=True):
            tried.rows.update((slot, arm.rows[slot]) for slot in slots)
        sizes.append(len(so_far[0].rows))
    return compare(*so_far if early_stop.early_result(*so_far, rule) else whole, rule), sizes


def test_the_looks_come_after_50_cases_and_each_half_as_many_again():
    found, sizes = stopped("." * 1000, "." * 1000)
    assert (found.result, sizes) == ("promote", [50, 75, 113, 169, 254, 380])  # until a loss of 1 point is ruled out
    assert stopped("x." * 500, "." * 1000)[1] == [50]
    assert stopped("." * 1000, "x." * 500)[1] == [50]
    assert stopped("." * 1000, "." * 1000, settings={"stop_evidence": 2000})[1][-1] == 570


def test_an_early_promotion_first_tries_each_tag_and_each_critical_case():
    ours, theirs = "." * 990 + "x" * 10, "x." * 495 + "." * 10
    assert stopped(ours, theirs)[0].result == "promote"
    found, sizes = stopped(ours, theirs, tags=first(990))
    assert (found.result, found.evidence.worse_tags, sizes) == ("hold", ("usual",), [50, 60])
    found, sizes = stopped(ours, theirs, critical=[999])
    assert (found.result, sizes) == ("reject", [51])


def test_an_early_look_at_an_extended_run_keeps_old_and_new_cases_in_proportion():
    ours, theirs = "xx.." * 25 + "$" * 1900 + "." * 600, "." * 100 + "$" * 1900 + "x...." * 120
    found = verdict(ours, theirs, extended_at=[2000])
    assert (found.result, found.evidence.difference) == ("reject", pytest.approx((-50 + 6) / 130))


def test_easy_critical_cases_do_not_make_an_early_sample_look_better():
    ours, theirs = "x...." * 20 + "." * 900, "." * 1000
    assert stopped(ours, theirs, critical=range(500, 1000))[0].evidence.difference == pytest.approx(-0.2)


@pytest.mark.parametrize(
    ("worse", "better", "steady", "changed"),
    [(0, 0, True, False), (2, 1, True, False), (0, 3, False, True), (2, 2, True, True), (4, 3, False, False)],
)
def test_when_a_stored_baseline_has_clearly_changed(worse, better, steady, changed):
    pairs = [(True, False)] * worse + [(False, True)] * better + [(True, True)] * (20 - worse - better)
    assert bool(changed_results(pairs, steady)) == changed


def test_rebuild_cases_are_reported_apart_and_hide_no_loss_on_real_commits():
    def tags(at):
        return ("rebuild",) if at >= 8 else (f"kind-{at % 2}",)

    found = verdict(*paired(400, lost=7), tags=tags, settings={"min_margin_points": 5})
    assert (found.result, found.evidence.worse_tags) == ("hold", ("not rebuild",))
    assert (
        "It passes 12.5% against 100% of 8 real commits, and 100% against 100% of 392 rebuild cases." in found.reasons
    )
