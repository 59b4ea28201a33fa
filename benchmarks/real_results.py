"""Real models' published results, case by case: each file of a folder has rows of `model`, `example_id` and `pass1`."""

import gzip
import json
import os
from collections import defaultdict
from itertools import permutations
from pathlib import Path
from typing import NamedTuple

import numpy as np

FEWEST_PASSES = 0.3  # of a baseline
HOW = "Set RESULTS to a folder of per-case results; docs/methods.md says where to get them."


class Pair(NamedTuple):
    """Each model's chance of passing each case of one benchmark."""

    candidate: np.ndarray
    baseline: np.ndarray

    @property
    def points(self):
        return round(100 * float(self.candidate.mean() - self.baseline.mean()), 6)

    def drawn(self, cases, dice):
        """The same models on a suite that is drawn from the benchmark, with replacement."""
        chosen = dice.integers(len(self.baseline), size=cases)
        return Pair(self.candidate[chosen], self.baseline[chosen])


def read_benchmarks(path):
    """Yield each benchmark's models, on the cases that all of them have."""
    found = defaultdict(lambda: defaultdict(dict))
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding="utf-8-sig") as lines:
        for row in map(json.loads, filter(str.strip, lines)):
            found[row.get("benchmark_id")][row["model"]][row["example_id"]] = row["pass1"]
    for by_model in found.values():
        if cases := sorted(set.intersection(*map(set, by_model.values()))):
            yield [np.array([results[case] for case in cases], float) for results in by_model.values()]


def real_pairs():
    """Each ordered pair of models on one benchmark. None, if RESULTS names no folder."""
    if not (folder := os.environ.get("RESULTS")):
        print(f"Skipped. {HOW}")
        return []
    files = sorted([*Path(folder).glob("*.jsonl"), *Path(folder).glob("*.jsonl.gz")])
    if not files:
        raise SystemExit(f"{folder} has no .jsonl or .jsonl.gz file. {HOW}")
    benchmarks = (models for path in files for models in read_benchmarks(path))
    pairs = (Pair(*two) for models in benchmarks for two in permutations(models, 2))
    return [pair for pair in pairs if pair.baseline.mean() >= FEWEST_PASSES]
