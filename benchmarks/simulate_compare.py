"""The shipped compare rule on real models' results: how often it promotes and rejects, and what it costs."""

import os
from concurrent.futures import ProcessPoolExecutor
from functools import lru_cache, partial
from statistics import fmean

import numpy as np

from benchmarks.real_results import Pair, real_pairs
from pitbird.tasks_lib.model import PromptCase
from pitbird.tasks_lib.rules import early_stop
from pitbird.tasks_lib.rules.compare import compare
from pitbird.tasks_lib.rules.comparison import CompareContext
from pitbird.tasks_lib.rules.looks import Design
from pitbird.tasks_lib.rules.pairing import Row, Trials
from pitbird.tasks_lib.rules.stale_baseline import changed_results, sample

DRAWS = int(os.environ.get("DRAWS", "2000"))
BANDS = {
    "5-10 better": (5, 10),
    "Equal (±1)": (-1, 1),
    "5-7 worse": (-7, -5),
    "7-10 worse": (-10, -7),
    "10-12 worse": (-12, -10),
    "15-30 worse": (-30, -15),
}
ROWS = (Row("soft_fail", "wrong"), Row("pass"), Row("hard_fail", "empty"))
MOST_CASES = 2000
ACCURATE = ((0.005, 0.005), (0.03, 0.03), (0.03, 0.005))


@lru_cache(maxsize=16)
def context(*sizes, tags=0):
    """For a suite that has grown through these sizes."""
    cases = [PromptCase(str(n), (), tags=(str(n % tags),) if tags else (), checks={"a": 1}) for n in range(sizes[-1])]
    return CompareContext(Design(cases, 1, sizes[:-1]), earlier_sizes=sizes[:-1])


def passes(chances, dice):
    return (dice.random(len(chances)) < chances).astype(int)


def trials(outcomes):
    return Trials("arm", {(str(n), 1): ROWS[outcome] for n, outcome in enumerate(outcomes.tolist())})


def whole(cases, pair, dice):
    return compare(*(trials(passes(arm, dice)) for arm in pair.drawn(cases, dice)), context(cases)).result, cases


def tagged(cases, pair, dice):
    """Five tags that mean nothing, and a quarter of each arm's failures hard."""
    arms = (passes(arm, dice) for arm in pair.drawn(cases, dice))
    arms = (np.where((arm == 0) & (dice.random(cases) < 0.25), 2, arm) for arm in arms)
    return compare(*map(trials, arms), context(cases, tags=5)).result, cases


def stopped(ours, theirs):
    """The verdict of a run with --stop-early, and the cases that it tried."""
    known, rule = (ours, theirs), context(len(ours.rows))
    so_far = Trials("new", {}), Trials("old", {})
    for slots in early_stop.stages(rule, lambda: so_far, rule.design.look_sizes):
        for tried, arm in zip(so_far, known, strict=True):
            tried.rows.update((slot, arm.rows[slot]) for slot in slots)
    final = so_far if early_stop.early_result(*so_far, rule) else known
    return compare(*final, rule).result, len(final[0].rows)


def early(cases, pair, dice):
    return stopped(*(trials(passes(arm, dice)) for arm in pair.drawn(cases, dice)))


def checked(stored, today):
    """The baseline's trials as a run would have them, and whether the check objected."""
    again = sample(stored.tolist(), steady=True)
    if changed_results(list(zip(stored[again], today[again], strict=True)), steady=True):
        return today, True
    stored[again] = today[again]
    return stored, False


def reused(cases, pair, dice):
    """As `new-model` runs: it stops early, and the baseline's trials are stored ones unless the check objects."""
    candidate, baseline = pair.drawn(cases, dice)
    used, _ = checked(passes(baseline, dice), passes(baseline, dice))
    return stopped(trials(passes(candidate, dice)), trials(used))


def extended(cases, pair, dice, times, advised=False, stop_early=False):
    """After each hold the suite gains as many cases as it began with, or as many as the hold asks for."""
    arms, sizes = [passes(arm, dice) for arm in pair.drawn(MOST_CASES, dice)], (cases,)
    if stop_early and (first := stopped(*(trials(arm[:cases]) for arm in arms)))[0] != "hold":
        return first
    while True:
        verdict = compare(*(trials(arm[: sizes[-1]]) for arm in arms), context(*sizes))
        if verdict.result != "hold" or len(sizes) > times:
            return verdict.result, sizes[-1]
        more = (verdict.evidence.cases_needed or cases) if advised else cases
        sizes = (*sizes, min(sizes[-1] + more, MOST_CASES))


def cell(method, pairs, seed):
    dice = np.random.default_rng(seed)
    results, cases = zip(*(method(pairs[dice.integers(len(pairs))], dice) for _ in range(DRAWS)), strict=True)
    return [100 * results.count(result) / DRAWS for result in ("promote", "reject")], fmean(cases)


def table(title, methods, bands, pool, with_cases=False):
    print(f"\n{title}\n\n| | {' | '.join(bands)} |\n{'|---' * (len(bands) + 1)}|")
    for name, method in methods.items():
        cells = pool.map(partial(cell, method), bands.values(), range(len(bands)))
        shown = (f"{p:.1f} / {r:.1f}" + (f" ({cases:,.0f})" if with_cases else "") for (p, r), cases in cells)
        print(f"| {name} | {' | '.join(shown)} |", flush=True)


def accurate(failures, baseline_failures):
    """Made-up models that fail this share of any suite, independently."""
    return [Pair(np.array([1 - failures]), np.array([1 - baseline_failures]))]


def check_power(bands):
    """How often the check objects, when the baseline is the same and when another model has taken its name."""
    dice = np.random.default_rng(0)

    def share(pairs, swapped):
        drawn = (pairs[dice.integers(len(pairs))].drawn(100, dice) for _ in range(DRAWS))
        return fmean(checked(passes(old, dice), passes(new if swapped else old, dice))[1] for new, old in drawn)

    swaps = ", ".join(f"{name} {share(pairs, True):.0%}" for name, pairs in bands.items())
    same = share([pair for pairs in bands.values() for pair in pairs], False)
    print(f"\nThe check of a stored baseline objects to the same model {same:.1%} of the time, and to another: {swaps}")


def main():
    if not (pairs := real_pairs()):
        return
    bands = {name: [pair for pair in pairs if low <= pair.points <= high] for name, (low, high) in BANDS.items()}
    bands = {name: pairs for name, pairs in bands.items() if pairs}
    print(f"% promoted / % rejected, of {DRAWS:,} draws. Pairs:", {name: len(pairs) for name, pairs in bands.items()})
    with ProcessPoolExecutor() as pool:
        sizes = {f"{n:,} cases": partial(whole, n) for n in (5, 10, 20, 30, 50, 100, 300, 1000)}
        table("The whole suite, once", sizes, bands, pool)
        table("With tags and hard fails", {f"{n} cases": partial(tagged, n) for n in (100, 300)}, bands, pool)
        more_looks = {f"{n:,}, stopped early": partial(early, n) for n in (100, 300, 2000)}
        more_looks |= {f"{n:,}, and the baseline reused": partial(reused, n) for n in (100, 2000)}
        for cases, times in ((30, 1), (100, 1), (100, 5)):
            more_looks[f"{cases}, extended by {cases} up to {times}×"] = partial(extended, cases, times=times)
        more_looks["100, extended as advised"] = partial(extended, 100, times=1, advised=True)
        more_looks["100, stopped early and extended"] = partial(extended, 100, times=1, stop_early=True)
        table("More than one look (mean cases tried)", more_looks, bands, pool, with_cases=True)
        made_up = {f"{ours:.1%} against {theirs:.1%}": accurate(ours, theirs) for ours, theirs in ACCURATE}
        table("Made-up accurate models, by failure rate", {"300 cases": partial(whole, 300)}, made_up, pool)
    check_power(bands)


if __name__ == "__main__":
    main()
