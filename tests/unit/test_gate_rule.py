"""The gate, on counts of requests."""

from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pitbird.tasks_lib.grading.tools import action
from pitbird.tasks_lib.model import ToolCall
from pitbird.tasks_lib.model.settings import GateSettings
from pitbird.tasks_lib.rules.gate import RequestResult, gate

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
        "429s",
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
