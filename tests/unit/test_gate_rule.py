"""The gate, on counts of requests."""

from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pitbird.tasks_lib.grading.tools import action
from pitbird.tasks_lib.model import ToolCall
from pitbird.tasks_lib.model.settings import CompareSettings, GateSettings
from pitbird.tasks_lib.rules.criteria import RequestResult
from pitbird.tasks_lib.rules.gate import Cause, ProseReview, gate
from pitbird.tasks_lib.rules.marks import judge_marks

RANK = {"promote": 0, "hold": 1, "reject": 2}
KINDS = ("agree", "disagree", "silent", "incomplete", "prose", "unmatched", "skipped")
COUNTS = st.dictionaries(
    st.builds(RequestResult, st.sampled_from(KINDS), st.sampled_from([None, True, False])),
    st.integers(1, 12),
    max_size=4,
)


def decided(live=False, **kinds):
    return gate(
        "c",
        {RequestResult(kind, primary_prose=kind == "prose"): count for kind, count in kinds.items()},
        GateSettings(),
        live,
        {"rate_limited": Cause(1)},
    )


def test_a_clean_endpoint_is_promoted_at_the_known_counts():
    assert [decided(agree=n).result for n in (3636, 3637)] == ["hold", "promote"]
    assert [decided(True, agree=n).result for n in (361, 362)] == ["hold", "promote"]
    assert [decided(agree=n).evidence.needed for n in (0, 1, 1000, 3636)] == [3637, 3636, 2637, 1]


@pytest.mark.parametrize(
    ("kinds", "result", "words"),
    [
        ({"agree": 50, "silent": 3}, "reject", "Silent fallback"),
        ({"agree": 80, "disagree": 20}, "reject", "Disagreement"),
        ({"agree": 4000, "incomplete": 1000}, "hold", "rate limiting"),
        ({"incomplete": 1000}, "hold", "rate limiting"),
        ({"agree": 4000, "skipped": 1000}, "hold", "no usable reply"),
        ({"agree": 4000, "unmatched": 1000}, "hold", "primary"),
        ({"agree": 4000, "prose": 4001}, "hold", "prose"),
        ({"agree": 1000, "prose": 900, "disagree": 150}, "reject", "150 of 1,150"),
    ],
)
def test_verdicts(kinds, result, words):
    verdict = decided(**kinds)
    assert verdict.result == result
    assert words in " ".join(verdict.reasons)


@given(
    COUNTS,
    st.sampled_from([0, 60, 400, 4000]),
    st.integers(1, 60),
    st.sampled_from([None, True, False]),
    st.sampled_from(
        [
            ("agree", "disagree"),
            ("agree", "incomplete"),
            ("agree", "silent"),
            ("disagree", "silent"),
            ("incomplete", "silent"),
        ]
    ),
)
def test_a_worse_candidate_never_gets_a_better_verdict_or_a_smaller_denominator(rest, clean, moved, repeats, change):
    base = Counter(rest) + Counter({RequestResult("agree"): clean})
    better, worse = (
        gate("c", base + Counter({RequestResult(kind, repeats): moved}), GateSettings(silent_fallback=0.01))
        for kind in change
    )
    assert RANK[worse.result] >= RANK[better.result]
    assert worse.evidence.requests == better.evidence.requests == base.total() + moved
    assert [c.requests for c in worse.evidence.criteria] == [c.requests for c in better.evidence.criteria]


def test_agreement_ignores_form_and_not_meaning():
    def same(ours, theirs, ignore=()):
        return action([ToolCall(*call) for call in ours], ignore) == action(
            [ToolCall(*call) for call in theirs], ignore
        )

    assert same([("a", '{"x":1,"y":[2.0]}'), ("b", "{}")], [("b", "{ }"), ("a", '{ "y": [2], "x": 1 }')])
    assert same([("a", '{"x":1,"id":1}')], [("a", '{"x":1,"id":2}')], ["a.id"])
    assert not same([("a", '{"x":1}')], [("a", '{"x":true}')])
    assert not same([("a", '{"x":[1,2]}')], [("a", '{"x":[2,1]}')])
    assert not same([("a", "{}")], [("a", "{}"), ("a", "{}")])
    assert not same([("a", '{"x":')], [("a", "{}")])


def test_the_limit_that_is_shown_is_the_one_that_was_applied():
    seen = {RequestResult("agree", True): 16_000, RequestResult("agree", False): 1900}
    seen |= {RequestResult("disagree", True): 1000, RequestResult("disagree", False): 1100}
    verdict = gate("c", seen, GateSettings())
    assert (verdict.result, verdict.evidence.criteria[0].limit) == ("promote", pytest.approx(0.1925))
    assert "(10.50%), against a limit of 19.2%, which allows for the primary's own 15%" in verdict.reasons[0]


@pytest.mark.parametrize(
    ("prose", "marks", "result"),
    [
        ({"prose": 200}, [], "promote"),
        ({"prose": 300}, [], "hold"),
        ({"both_fail": 300}, ["same"] * 100, "hold"),
        ({"same_prose": 9000}, [], "promote"),
        ({"prose": 9000}, ["same"] * 100, "promote"),
        ({"prose": 9000}, ["same"] * 10, "hold"),
        ({"prose": 9000}, ["same"] * 10 + [None] * 90, "hold"),
        ({"prose": 9000}, ["same", "worse"] * 50, "reject"),
        ({"prose": 9000, "disagree": 30}, ["same"] * 100, "promote"),
        ({"prose": 500, "disagree": 100}, ["same"] * 100, "reject"),
    ],
)
def test_prose_beside_sound_tool_calls(prose, marks, result):
    seen = {RequestResult("agree"): 4000} | {RequestResult(kind, None, True): n for kind, n in prose.items()}
    assert gate("c", seen, GateSettings(), review=ProseReview(judge_marks(marks, CompareSettings()))).result == result


def test_rejected_requests_are_not_called_an_outage():
    seen = {RequestResult("incomplete"): 100}
    reasons = " ".join(gate("c", seen, GateSettings(), causes={"bad_request": Cause(100, "HTTP 400: no")}).reasons)
    assert ("HTTP 400: no" in reasons, "outage" in reasons) == (True, False)
