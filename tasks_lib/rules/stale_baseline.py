"""Has the baseline clearly changed since its trials were stored?"""

from collections.abc import Collection, Sequence
from itertools import chain, islice

from pitbird.tasks_lib.rules.pairing import sign_test
from pitbird.tasks_lib.system.figures import some

CHECKED_AGAIN, OF_EACH_OUTCOME = 20, 6
# Both are lenient, since a false alarm costs only money.
ONE_WAY = 0.125  # for a sign test, which three flips in one direction reach
FLIPS_WHEN_STEADY, FLIPS = 0.2, 0.5  # in any direction: another model differs on more cases than it is worse on


def sample(passed: Sequence[bool], steady: bool) -> list[int]:
    """Which stored trials to buy again: the first, with some of each outcome, as only a failure can show a gain.

    An arm that varies gets just the first. Its failures would pass by chance, and so flatter it.
    """
    of_each = [
        islice((at for at, p in enumerate(passed) if p == outcome), OF_EACH_OUTCOME) for outcome in (True, False)
    ]
    wanted = dict.fromkeys(chain(*of_each if steady else (), range(min(len(passed), CHECKED_AGAIN))))
    return sorted(islice(wanted, CHECKED_AGAIN))


def changed_results(then_and_now: Sequence[tuple[bool, bool]], steady: bool) -> str | None:
    """How the trials that were bought again differ, if they clearly do. Each pair says whether it passed."""
    worse = sum(then and not now for then, now in then_and_now)
    better = sum(now and not then for then, now in then_and_now)
    flips, one_way = (worse + better) / len(then_and_now), sign_test(max(worse, better), min(worse, better))
    if one_way > ONE_WAY and flips < (FLIPS_WHEN_STEADY if steady else FLIPS):
        return None
    return f"of {len(then_and_now)} trials that were bought again, {worse} now fail and {better} now pass"


def changed_model(then: Collection[str], now: Collection[str]) -> str | None:
    new = [model for model in now if model not in then]
    return f"it is now served by {some(new)}, and was by {some(then)}" if new else None
