"""The compare rule on simulated models: how often it promotes and rejects, and what --stop-early saves."""

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit
from scipy.stats import norm

from pitbird.tasks_lib.model.settings import CompareSettings
from pitbird.tasks_lib.rules.compare import CompareContext, Row, Side, compare
from pitbird.tasks_lib.rules.early_stop import SequentialTest

TRIES = 4000
SPREAD = 2 * norm.ppf((np.arange(4000) + 0.5) / 4000)
dice = np.random.default_rng(0)


def logit_for(rate):
    return brentq(lambda centre: expit(centre + SPREAD).mean() - rate, -9, 9)


def suites(cases, repeats, drop):
    """Passes of the candidate and of the baseline. Difficulty is normal on the logit scale, with sd 2."""
    centres = np.array([logit_for(0.75 - drop), logit_for(0.75)])[:, None, None]
    for _ in range(TRIES):
        yield dice.random((2, repeats, cases)) < expit(centres + dice.normal(0, 2, cases))


def side(passes, hard):
    """A share `hard` of the failures are hard ones, with one reason, on either arm alike."""
    kinds = np.where(passes, "pass", np.where(dice.random(passes.shape) < hard, "hard_fail", "soft_fail")).tolist()
    return Side("arm", (Row(str(case), outcome, "failed") for repeat in kinds for case, outcome in enumerate(repeat)))


def main():
    for title, hard, sizes in (
        ("The interval steps alone (no hard fails)", 0, ((30, 1), (30, 3), (100, 3))),
        ("The whole rule, with a quarter of the failures hard", 0.25, ((10, 1), (30, 1), (30, 3), (100, 3))),
    ):
        print(
            f"\n{title}: % promoted / % rejected\n\n"
            "| cases x repeats | equal | 8 points worse | 15 worse | 30 worse |\n|---|---|---|---|---|"
        )
        for cases, repeats in sizes:
            cells = []
            for drop in (0, 0.08, 0.15, 0.3):
                results = [
                    compare(side(ours, hard), side(theirs, hard), CompareContext()).result
                    for ours, theirs in suites(cases, repeats, drop)
                ]
                cells.append(
                    " / ".join(f"{100 * results.count(result) / TRIES:.0f}" for result in ("promote", "reject"))
                )
            print(f"| {cases} x {repeats} | {' | '.join(cells)} |", flush=True)
    for cases, drop in ((30, 0.3), (100, 0.3), (100, 0)):
        used = []
        for ours, theirs in suites(cases, 3, drop):
            test = SequentialTest(CompareSettings())
            gaps = (ours.astype(int) - theirs).ravel().tolist()
            used.append(
                next((n for n, gap in enumerate(gaps, 1) if test.add(gap) or test.significant), len(gaps)) / len(gaps)
            )
        print(
            f"--stop-early at {cases} x 3, {drop * 100:.0f} points worse: "
            f"stops {np.mean(np.array(used) < 1):.1%}, saves {1 - np.mean(used):.0%} of trials"
        )


if __name__ == "__main__":
    main()
