"""Tags for kinds of work, and the arm that each goes to."""

import pytest

from pitbird.tasks_lib.mining.tags import tags_for
from pitbird.tasks_lib.rules.routes import CaseResult, routing_table


@pytest.mark.parametrize(
    ("message", "files", "tested", "size", "sensitive", "tags"),
    [
        ("Fix typo", ["a.py"], False, 1, None, ("mechanical",)),
        ("Fix crash", ["src/auth/user.py"], True, 1, None, ("bugfix-with-test", "sensitive")),
        ("Add export", ["author.py"], False, 99_999, None, ("feature-without-tests", "long-context")),
        ("Add export", ["core/pay.py"], True, 1, ["core"], ("feature-with-test", "sensitive")),
    ],
)
def test_tags(message, files, tested, size, sensitive, tags):
    assert tags_for(message, files, tested, size, sensitive) == tags


def test_a_baselines_outage_does_not_make_a_candidate_the_strongest():
    ours, theirs = (
        [CaseResult(f"c{n}", ["sensitive"], 1, int(n >= lost), int(n < lost)) for n in range(30)] for lost in (0, 1)
    )
    assert routing_table({"now": theirs, "new": ours}, "now", {"new"}, False)[0].arm == "now"


def test_each_kind_of_work_has_its_own_policy():
    tags = ("mechanical", "bugfix-with-test", "feature-without-tests", "sensitive", "long-context")

    def arm(cost, failing):
        return [
            CaseResult(f"{tag}{n}", [tag], 1, int(f"{tag}{n}" not in failing), 0, cost)
            for tag in tags
            for n in range(5)
        ]

    hard = {"long-context0", "mechanical0", "mechanical1", "sensitive0"}
    entries = {
        "now": arm(5, hard),
        "cheap": arm(1, hard - {"long-context0"} | {"bugfix-with-test0"}),
        "strong": arm(9, {"long-context0"}),
        "held": arm(0.1, ()),
        "unpriced": arm(None, hard),
    }
    table = routing_table(entries, "now", {"cheap", "strong", "unpriced"}, True)
    assert [(route.arm, route.review) for route in table] == [
        ("cheap", False),
        ("now", False),
        ("strong", False),
        ("strong", True),
        ("cheap", False),
    ]


def test_rebuild_cases_decide_no_route_for_other_work():
    def results(rebuilt):
        real = [CaseResult(f"c{n}", ["sensitive"], 1, 1) for n in range(5)]
        return real + [CaseResult(f"r{n}", ["rebuild", "sensitive"], 1, rebuilt, cost=1) for n in range(50)]

    table = routing_table({"now": results(0), "new": results(1)}, "now", {"new"}, False)
    assert [(route.tag, route.arm, route.cases) for route in table] == [("rebuild", "new", 50), ("sensitive", "now", 5)]


def test_a_promotion_that_rebuild_cases_won_routes_no_real_work():
    def results(cost, lost):
        real = [CaseResult(f"c{n}", [f"kind-{n // 5}"], 1, int(n >= lost), cost=cost) for n in range(10)]
        return real + [CaseResult(f"r{n}", ["rebuild"], 1, 1, cost=cost) for n in range(90)]

    table = routing_table({"now": results(9, 0), "new": results(1, 2)}, "now", {"new"}, False)
    assert [route.arm for route in table] == ["now", "now", "new"]
