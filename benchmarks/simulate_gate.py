"""The shipped gate on simulated endpoints, read after every request."""

import random
import statistics
from collections import Counter
from functools import cache

import numpy as np

from pitbird.tasks_lib.model.settings import GateSettings
from pitbird.tasks_lib.rules.gate import FAIL_AT, RequestResult, criteria, gate

SETTINGS = GateSettings()
TRIES, REQUESTS = 4000, 50_000


@cache
def promoted_at(kind, events):
    """The fewest requests at which this many bad ones are promoted. More clean ones can only help."""
    low, high = events, 4 * REQUESTS
    while high - low > 1:
        middle = (low + high) // 2
        promoted = all(
            c.passed for c in criteria({RequestResult("agree"): middle - events, RequestResult(kind): events}, SETTINGS)
        )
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


def main():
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
        lambda seen: criteria(seen, SETTINGS)[1].failing >= FAIL_AT,
        TRIES,
    )
    print(f"5% silent failures are rejected in a median of {silent:.0f} requests")
    clean = promoted_at("disagree", 0)
    assert [gate("c", {RequestResult("agree"): n}, SETTINGS).result for n in (clean - 1, clean)] == ["hold", "promote"]
    print(f"A clean endpoint is promoted at {clean:,} requests")
    equal = first(three_calls, lambda seen: criteria(seen, SETTINGS)[0].passed, 300)
    print(
        "The equal of a primary that agrees with itself 80% of the time passes on disagreement in a median "
        f"of {equal:.0f} requests"
    )


if __name__ == "__main__":
    main()
