"""The drift rule, on simulated nights."""

from datetime import timedelta
from math import exp, log

import numpy as np
import pytest

from pitbird.tasks_lib.model.settings import DriftSettings
from pitbird.tasks_lib.rules.detector import Detector, Night
from pitbird.tasks_lib.rules.drift import drift
from pitbird.tasks_lib.rules.series import DriftSeries, NightFacts
from tests.nights import RELIABLE, TODAY, broken


def watch(spells, seed=0, twin=None, **settings):
    """`spells` are pairs of a number of nights and each case's pass rate; None for a case that is not run."""
    dice, nights = np.random.default_rng(seed), []
    for count, rates in spells:
        trials = np.array([0.0 if rate is None else 3.0 for rate in rates])
        nights += [
            Night(trials, dice.binomial(trials.astype(int), [1 - (rate or 0) for rate in rates]).astype(float))
            for _ in range(count)
        ]
    days = [TODAY + timedelta(n) for n in range(len(nights))]
    columns = [f"c{n}" for n in range(len(spells[0][1]))]
    facts = [NightFacts("1") for _ in nights]
    return DriftSeries("arm", "m", columns, days, nights, facts, DriftSettings(**settings), configured=bool(twin))


def test_the_detector_follows_its_formula():
    failures = np.random.default_rng(1).binomial(3, 0.2, (30, 4))
    detector, ratios = Detector(4, 30, DriftSettings()), [0.0] * 7
    for t, x in enumerate(failures, 1):
        detector.add(Night(np.full(4, 3.0), x.astype(float)))
        if t < 15:
            continue
        m = max(14, t - 8)
        f, totals = failures[:m].sum(0), failures[:m].sum(1)
        r, q = (f + (f.sum() + 0.5) / (m * 12 + 1)) / (m * 3 + 1), (f + 0.5) / (m * 3 + 1)
        phi = max(1, (12.5 + ((totals - totals.mean()) ** 2).sum() / (3 * (r * (1 - r)).sum())) / (m + 9))
        dies, breaks = ((3 - x) * log(1 - e) + x * np.log(1 + e * (1 - q) / q) for e in (0.08, 0.9))
        stories = [(d * x.sum() - 3 * np.log(1 + r * (exp(d) - 1)).sum()) / phi for d in (0.5, 1)] + [
            dies.sum() / phi,
            *breaks,
        ]
        ratios = [(1 + ratio) * exp(story) for ratio, story in zip(ratios, stories, strict=True)]
        assert exp(detector.score) == pytest.approx(np.dot(ratios, [0.3, 0.3, 0.2] + [0.05] * 4))


@pytest.mark.parametrize(
    ("spells", "settings", "result"),
    [
        ([(14, RELIABLE)], {}, "warming up"),
        ([(15, RELIABLE)], {}, "steady"),
        ([(30, RELIABLE), (200, broken(RELIABLE))], {}, "drifted"),
        ([(30, RELIABLE), (3, broken(RELIABLE)), (3, RELIABLE)], {}, "drifted"),
        ([(30, RELIABLE), (3, broken(RELIABLE)), (9, RELIABLE)], {}, "steady"),
        ([(30, RELIABLE), (40, broken(RELIABLE)), (20, RELIABLE), (3, broken(RELIABLE))], {}, "drifted"),
        ([(30, [*RELIABLE, None]), (30, [*RELIABLE, 0.0])], {}, "steady"),
        ([(30, [*RELIABLE, None]), (15, [*RELIABLE, 1.0]), (3, [*RELIABLE, 0.0])], {}, "drifted"),
        ([(30, [1.0, None]), (3, [None, 0.0])], {}, "warming up"),
        ([(14, [1.0] * 10), (3, broken([1.0] * 10))], {"method": "fixed"}, "drifted"),
        ([(14, [1.0] * 20), (3, broken([1.0] * 20))], {"method": "fixed"}, "steady"),
        ([(14, [1.0, None]), (5, [1.0, 0.0])], {"method": "fixed"}, "steady"),
    ],
)
def test_a_series_reads_as_it_should(spells, settings, result):
    assert drift(watch(spells, **settings)).result == result


def test_the_verdict_names_the_onset_poor_sensors_and_what_can_be_detected():
    evidence = drift(watch([(60, [1.0] * 10 + [0.5, 0.0]), (5, [0.0] + [1.0] * 9 + [0.5, 0.0])])).evidence
    assert evidence.onset == TODAY + timedelta(60)
    assert [case.case_id for case in evidence.moved] == ["c0"]
    assert set(evidence.poor_sensors) == {"c10", "c11"}
    large, small = (drift(watch([(20, RELIABLE * times)])).evidence.detectable_drop for times in (5, 1))
    assert 0 < large < small < 0.15


@pytest.mark.parametrize(
    ("bare", "configured", "cause"), [(1, 1, "model or CLI"), (0, 1, "your configuration"), (1, 0, "bare only")]
)
def test_the_cause(bare, configured, cause):
    plain, ours = (
        watch([(30, RELIABLE), (3, broken(RELIABLE) if hit else RELIABLE)], seed, twin=seed)
        for seed, hit in enumerate((bare, configured))
    )
    assert (drift(ours, plain) if configured else drift(plain, ours)).evidence.cause == cause


def test_a_suite_that_never_fails_is_neither_retested_nor_said_to_be_getting_worse():
    series = watch([(200, [1.0] * 30)])
    assert series.detector.score > log(30)
    assert not series.wants_retest
    assert "getting worse" not in " ".join(drift(series).reasons)
