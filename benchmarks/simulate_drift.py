"""The shipped drift detector, with its retests, beside the fixed rule, on a simulated canary of 20 cases x 3 trials."""

from functools import partial
from multiprocessing import Pool

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit, logit

from pitbird.tasks_lib.model.settings import DriftSettings
from pitbird.tasks_lib.rules.cause import CAUSES, blame
from pitbird.tasks_lib.rules.detector import Detector, Night
from pitbird.tasks_lib.rules.drift import fixed_rule

SETTINGS = DriftSettings()
HEALTHY = np.array([0.99] * 10 + list(np.linspace(0.54, 0.95, 10)))
TRIALS = np.full(20, 3.0)
ONSET = 30
YEARS, DROPS = 2000, 3000


def harder(points, rates=HEALTHY):
    return expit(logit(rates) - brentq(lambda shift: (rates - expit(logit(rates) - shift)).mean() - points / 100, 0, 9))


WORSE = {
    "logit": harder(8),
    "small": harder(4),
    "uniform": HEALTHY * (1 - 0.08 / HEALTHY.mean()),
    "broken": np.array([1e-9, *HEALTHY[1:]]),
    "none": HEALTHY,
}


def night_of(dice, rates, retest):
    def failures(times):
        return dice.binomial(3 * times, 1 - rates).astype(float)

    night = Night(TRIALS, failures(1))
    return night, Night(TRIALS, night.failures, (2 * TRIALS, failures(2))) if retest else None


def series(seed, kind, length, noise=0.0):
    """The night (from 1) of the detector's first alarm and of the fixed rule's, and the detector's retests."""
    dice, detector = np.random.default_rng(seed), Detector(20, length, SETTINGS)
    nights, raised, retests = [], np.inf, 0
    for at in range(length):
        rates = expit(logit(WORSE[kind] if at >= ONSET else HEALTHY) + dice.normal(0, noise))
        night, retested = night_of(dice, rates, raised == np.inf)
        nights.append(night)
        if retested:
            doubt = detector.wants_retest(night)
            detector.add(retested if doubt else night)
            retests += doubt
            raised = at + 1 if detector.alarm else raised
    first = max(17, ONSET + 1) if kind != "none" else 17
    ends = (end for end in range(first, length + 1) if fixed_rule(nights[:14] + nights[end - 3 : end], SETTINGS).alarm)
    return raised, next(ends, np.inf), retests / min(raised, length)


def cause(seed, kind, truth):
    """What is named on the night of the first alarm, with both arms retested when either is in doubt."""
    dice, detectors = np.random.default_rng(seed), [Detector(20, 90, SETTINGS) for _ in range(2)]
    for at in range(90):
        rates = [
            WORSE[kind] if at >= ONSET and hit else HEALTHY
            for hit in (truth != "your configuration", truth != "bare only")
        ]
        nights = [night_of(dice, rate, True) for rate in rates]
        doubt = any(detector.wants_retest(night[0]) for detector, night in zip(detectors, nights, strict=True))
        for detector, night in zip(detectors, nights, strict=True):
            detector.add(night[doubt])
        if any(detector.alarm for detector in detectors):
            return blame(*((range(at + 1), range(20), detector) for detector in detectors))[0]
    return "undecided"


def main():
    with Pool() as pool:

        def many(count, kind, length, noise=0.0):
            return np.array(pool.map(partial(series, kind=kind, length=length, noise=noise), range(count)))

        def row(title, values, form, target=""):
            print(f"| {title} | {values[1]:{form}} | {values[0]:{form}} | {target} |", flush=True)

        def delays(kind, length, noise=0.0):
            found = many(DROPS, kind, ONSET + length, noise)[:, :2] - ONSET
            return found[found[:, 0] > 0]

        print("| | fixed rule | detector with retest | target |\n|---|---|---|---|")
        healthy = many(YEARS, "none", 365)
        row("any false alarm in a year", np.isfinite(healthy).mean(0), ".1%", "≤ 1%")
        row("the same, night noise (logit sd 0.3)", np.isfinite(many(YEARS, "none", 365, 0.3)).mean(0), ".1%", "≤ 8%")
        row("8-point logit drop, caught in 7 nights", np.isfinite(delays("logit", 7)).mean(0), ".0%", "≥ 90%")
        row("8-point uniform loss, caught in 3 nights", np.isfinite(delays("uniform", 3)).mean(0), ".0%", "≥ 85%")
        row(
            "one reliable case breaks: mean nights, counted up to 60",
            np.minimum(delays("broken", 60), 60).mean(0),
            ".2f",
            "≤ 1.2",
        )
        row("extra trials on a healthy suite", (2 * healthy[:, 2].mean(), 0), ".1%", "≤ 6%")
        row(
            "8-point logit drop under night noise, caught in 7 nights",
            np.isfinite(delays("logit", 7, 0.3)).mean(0),
            ".0%",
        )
        row("4-point logit drop, caught in 7 nights", np.isfinite(delays("small", 7)).mean(0), ".0%")
        for kind in ("logit", "uniform", "broken"):
            for truth in CAUSES:
                named = pool.map(partial(cause, kind=kind, truth=truth), range(1000))
                right, undecided = named.count(truth) / 1000, named.count("undecided") / 1000
                print(
                    f"{kind} drop, {truth}: right {right:.1%}, undecided {undecided:.1%}, wrong "
                    f"{1 - right - undecided:.1%}",
                    flush=True,
                )


if __name__ == "__main__":
    main()
