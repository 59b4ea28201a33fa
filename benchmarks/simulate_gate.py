"""The shipped gate on simulated endpoints, read after every request."""

import random
import statistics
from collections import Counter
from functools import cache

import numpy as np

from pitbird.tasks_lib.arms.clients import apply_client, guarded
from pitbird.tasks_lib.arms.wire.chat import read_reply, request_case
from pitbird.tasks_lib.grading.agreement import grade_against_primary, grade_standalone
from pitbird.tasks_lib.model import Attempt, Grade
from pitbird.tasks_lib.model.settings import CompareSettings, GateSettings
from pitbird.tasks_lib.rules.criteria import FAIL_AT, RequestResult, criteria, kind_of
from pitbird.tasks_lib.rules.gate import ProseReview, gate
from pitbird.tasks_lib.rules.marks import judge_marks
from tests.endpoint import TOOL, completion

SETTINGS = GateSettings()
TRIES, REQUESTS = 4000, 50_000
ASKED = {"tools": {"tools": [TOOL]}, "json": {"response_format": {"type": "json_object"}}, "prose": {}}
REPLIES = {
    "tools": completion(calls=[("refund", '{"order": 1}')]),
    "other call": completion(calls=[("refund", '{"order": 2}')]),
    "json": completion('{"a": 1}'),
    "other json": completion('{"a": 2}'),
    "prose": completion("Hello"),
    "other prose": completion("Hi"),
    "refusal": completion("I'm sorry, but I can't help with that."),
}
MIXED = {  # each but the first is exactly at one limit
    "that is equal": ({}, 0),
    "with 5% other calls and values": ({"tools": ("other call", 0.05), "json": ("other json", 0.05)}, 0),
    "with that many, all in its JSON": ({"json": ("other json", 0.05 * 0.7 / 0.3)}, 0),
    "that answers JSON in prose, in 1% of all requests": ({"json": ("prose", 0.01 / 0.3)}, 0),
    "that refuses 5% of the prose": ({"prose": ("refusal", 0.05)}, 0),
    "whose prose is 10 points worse in review": ({}, 0.1),
}


@cache
def promoted_at(kind, events):
    """The fewest requests at which this many bad ones are promoted. More clean ones can only help."""
    low, high = events, 4 * REQUESTS
    while high - low > 1:
        middle = (low + high) // 2
        disagreement, *others = criteria(
            {RequestResult("agree"): middle - events, RequestResult(kind): events}, SETTINGS
        )
        promoted = all(criterion.passed for criterion in (*disagreement, *others))
        low, high = (low, middle) if promoted else (middle, high)
    return high


def wrong_promotions(kind, rate):
    """A look can promote only in the clean stretch before each bad request, and best at its end."""
    dice, events = np.random.default_rng(0), int(REQUESTS * rate * 1.2) + 30
    needed = np.array([promoted_at(kind, count) for count in range(events)])
    return np.mean(
        [(np.minimum(dice.geometric(rate, events).cumsum() - 1, REQUESTS) >= needed).any() for _ in range(TRIES)]
    )


def first(draw, decided, tries):
    dice, lengths = random.Random(0), []
    for _ in range(tries):
        seen = Counter([draw(dice)])
        while not decided(seen) and seen.total() < 5000:
            seen[draw(dice)] += 1
        lengths.append(seen.total())
    return statistics.median(lengths)


def three_calls(dice):
    """One model, called thrice, that gives its usual answer often enough to agree with itself 80% of the time."""
    primary, again, candidate = (dice.random() < 0.8873 for _ in range(3))
    return RequestResult("agree" if candidate == primary else "disagree", again == primary)


@cache
def result_of(asked, primary, candidate):
    """By the shipped client and grader."""
    case = request_case({"messages": [{"role": "user", "content": "Go"}]} | ASKED[asked])
    theirs, attempt = read_reply(REPLIES[primary]), apply_client(guarded, Attempt(read_reply(REPLIES[candidate])), case)
    own = grade_standalone(attempt.reply, case) if attempt.reply else Grade("error", attempt.failure.reason)
    grade = grade_against_primary(own, attempt.reply, theirs, case, ())
    return RequestResult(kind_of(grade.outcome, grade.reason), None, asked == "prose")


def promoted_on_mixed_traffic(faults, worse_prose, dice):
    """Live traffic of 40% tools, 30% JSON and 30% prose, read after each 100 of 10,000 requests, and up to 400 marks.

    `faults` has a bad reply and its rate, for each kind of request.
    """
    shares = Counter()
    for asked, share in (("tools", 0.4), ("json", 0.3), ("prose", 0.3)):
        bad, rate = faults.get(asked, (asked, 0))
        shares[result_of(asked, asked, "other prose" if asked == "prose" else asked)] += share * (1 - rate)
        shares[result_of(asked, asked, bad)] += share * rate
    marks = dice.choice(["better", "worse", "same"], 400, p=[0.05, 0.05 + worse_prose, 0.9 - worse_prose]).tolist()
    reviews = (judge_marks(marks[:size], CompareSettings()) for size in (100, 200, 300, 400))
    review = ProseReview(next((review for review in reviews if review.result != "hold"), None))
    for counts in dice.multinomial(100, list(shares.values()), 100).cumsum(axis=0).tolist():
        seen = dict(zip(shares, counts, strict=True))
        disagreement, _, incomplete = criteria(seen, SETTINGS)
        if any(c.failing >= FAIL_AT for c in disagreement) or all(c.passed for c in (*disagreement, incomplete)):
            return gate("c", seen, SETTINGS, live=True, review=review).result == "promote"
    return False


def main():
    for name, (faults, worse_prose) in MIXED.items():
        dice = np.random.default_rng(0)
        promoted = np.mean([promoted_on_mixed_traffic(faults, worse_prose, dice) for _ in range(TRIES // 2)])
        print(f"On mixed traffic, a candidate {name} is promoted {promoted:.1%} of the time")
    for kind, limit in (
        ("disagree", SETTINGS.disagreement),
        ("silent", SETTINGS.silent_fallback),
        ("incomplete", SETTINGS.incomplete),
    ):
        print(
            f"An endpoint exactly at its limit ({kind}, {limit:.1%}) is promoted within {REQUESTS:,} requests "
            f"{wrong_promotions(kind, limit):.1%} of the time"
        )
    silent = first(
        lambda dice: RequestResult("silent" if dice.random() < 0.05 else "agree"),
        lambda seen: criteria(seen, SETTINGS).silent.failing >= FAIL_AT,
        TRIES,
    )
    print(f"5% silent failures are rejected in a median of {silent:.0f} requests")
    clean = promoted_at("disagree", 0)
    assert [gate("c", {RequestResult("agree"): n}, SETTINGS).result for n in (clean - 1, clean)] == ["hold", "promote"]
    print(f"A clean endpoint is promoted at {clean:,} requests")
    equal = first(three_calls, lambda seen: criteria(seen, SETTINGS).disagreement[0].passed, 300)
    print(
        "The equal of a primary that agrees with itself 80% of the time passes on disagreement in a median "
        f"of {equal:.0f} requests"
    )


if __name__ == "__main__":
    main()
