"""What a rule decides about an arm."""

from collections.abc import Iterable
from typing import Literal, get_args

import msgspec

from pitbird.tasks_lib.model.evidence import EVIDENCE, Evidence
from pitbird.tasks_lib.model.record import Json, Record

Result = Literal["promote", "steady", "warming up", "hold", "inconclusive", "reject", "drifted"]
BEST_TO_WORST: tuple[Result, ...] = get_args(Result)


class Verdict(Record, frozen=True):
    arm: str
    rule: str
    result: Result
    reasons: tuple[str, ...]
    evidence: Evidence


def worst(results: Iterable[Result]) -> Result:
    return max(results, key=BEST_TO_WORST.index)


def read_verdict(stored: Json) -> Verdict:
    evidence = msgspec.convert(stored["evidence"], EVIDENCE[stored["rule"]] if stored["evidence"] else Evidence)
    return Verdict(stored["arm"], stored["rule"], stored["result"], tuple(stored["reasons"]), evidence)
