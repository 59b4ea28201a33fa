"""The compare rule: promote, hold or reject."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pitbird.tasks_lib.rules.compare import CompareContext, Row, Side, compare, interval

OUTCOMES = {".": ("pass", ""), "x": ("soft_fail", "wrong"), "H": ("hard_fail", "empty"), "!": ("error", "timeout")}
RANK = {"promote": 0, "hold": 1, "reject": 2}


def side(name, letters):
    return Side(name, (Row(f"c{at}", *OUTCOMES[letter]) for at, letter in enumerate(letters)))


def verdict(ours, theirs, **context):
    return compare(side("new", ours), side("old", theirs) if theirs else None, CompareContext(**context))


def test_the_interval_is_the_padded_t_interval():
    # n = 32, centre = -3/32, variance = (3 + 2 - 32 centre^2) / 31, t(0.975, 29) = 2.04523
    assert interval([-1] * 3 + [0] * 27, 0.95) == pytest.approx((-0.23481, 0.04731), abs=1e-5)


@pytest.mark.parametrize(
    ("ours", "theirs", "context", "result", "words"),
    [
        ("." * 30, "." * 30, {}, "promote", "at most 9 points worse, with 95% confidence"),
        ("x" * 12 + "." * 18, "." * 30, {}, "reject", "more than 5 points worse"),
        ("xxx" + "." * 27, "." * 30, {}, "hold", "more cases would decide"),
        ("!!" + "." * 28, "." * 30, {}, "hold", "new completed 28 of 30"),
        ("x" * 30, "!!" + "." * 28, {}, "hold", "old completed 28 of 30"),
        ("x" + "." * 99, "x" + "." * 99, {"critical": ["c0"]}, "reject", "critical case: c0"),
        ("!" + "." * 99, "." * 100, {"critical": ["c0"]}, "hold", "went ungraded"),
        ("xx...", ".....", {}, "reject", "smoke test"),
        ("x....", ".x...", {}, "hold", "smoke test"),
        (".....", ".x...", {}, "promote", "smoke test"),
        (".", ".", {}, "promote", "smoke test"),
        ("x" * 25 + "." * 5, "x" * 25 + "." * 5, {}, "hold", "tells nothing"),
        ("HHHH" + "." * 96, "xxxx" + "." * 96, {}, "hold", "hard-fails as 'empty' on 4"),
        ("HHH" + "." * 97, "xxx" + "." * 97, {}, "promote", "level with the baseline"),
        ("." * 30, "." * 30, {"to_review": 10, "marks": ["fine"] * 9}, "hold", "pitbird review"),
        (
            "." * 30,
            "." * 30,
            {"to_review": 10, "marks": ["fine"] * 8 + ["other", "needless reformatting"]},
            "promote",
            "points",
        ),
        ("." * 30, "." * 30, {"marks": ["dropped error handling"] * 2}, "reject", "dropped error handling"),
        ("xxx" + "." * 17, None, {}, "promote", "17 of 20"),
        ("xxxx" + "." * 16, None, {}, "hold", "85% are needed"),
        ("HH" + "." * 18, None, {}, "hold", "hard-fails"),
    ],
)
def test_each_step_of_the_rule(ours, theirs, context, result, words):
    found = verdict(ours, theirs, **context)
    assert found.result == result
    assert words in " ".join(found.reasons)


def test_a_baselines_outage_is_never_the_candidates_win():
    assert verdict("." * 100, "!" * 5 + "." * 95).evidence.difference == 0


def test_outages_alone_never_reject():
    assert verdict("!" * 100 + "x" * 100 + "." * 1800, "." * 100 + "!" * 100 + "." * 1800).result == "hold"


@given(st.lists(st.sampled_from(["..", "..", "..", "x.", ".x", "xx"]), min_size=1, max_size=60), st.integers(0, 59))
def test_failing_one_more_case_never_helps(pairs, at):
    ours, theirs = ([pair[side] for pair in pairs] for side in (0, 1))
    worse = ["x" if index == at % len(ours) else letter for index, letter in enumerate(ours)]
    assert RANK[verdict(worse, theirs).result] >= RANK[verdict(ours, theirs).result]
