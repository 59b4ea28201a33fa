"""What the rest of a run is expected to cost, beside its worst case and its caps."""

from collections import Counter
from collections.abc import Iterator, Mapping
from math import ceil, inf
from operator import mul
from statistics import fmean
from typing import NamedTuple

from pitbird.tasks_lib.arms.estimates import estimate_call
from pitbird.tasks_lib.model import Arm, Case, Expected, Json, Key, Plan, Reason
from pitbird.tasks_lib.rules.stale_baseline import CHECKED_AGAIN
from pitbird.tasks_lib.runs.budget import Spending
from pitbird.tasks_lib.runs.ledger import Ledger, Tally
from pitbird.tasks_lib.system.figures import counted, dollars, rounded_up

ROOM = {"replies": 1.25, "history": 1.25, "prompts": 2}  # over the expected cost, in the cap that is advised
ENOUGH_REPLIES = 5
BASES = {
    "prompts": "a guess from the prompts",
    "history": "by this suite's history",
    "replies": "by its replies so far",
}


class Demand(NamedTuple):
    """On one cap, in dollars or in tokens."""

    expected: float
    with_room: float
    largest_call: float  # which must find room for its reservation, however late it goes
    worst: float

    def cap_needed(self, spent: float, cap: float) -> float | None:
        """The cap to advise, if this one is likely to fall short."""
        least, advised = (
            min(amount + self.largest_call, max(self.worst, self.expected))
            for amount in (self.expected, self.with_room)
        )
        return rounded_up(spent + advised) if least and spent + least > cap else None


def forecast(plan: Plan, cases: Mapping[str, Case], ledger: Ledger, spent: Spending) -> Json:
    """The figures of `--dry-run`. The worst case has every call use all that it may, once, and reuses nothing."""
    arms, demands = zip(*(_of_arm(plan, arm, cases, ledger, spent) for arm in plan.arms), strict=True)
    together = Demand(*map(sum, zip(*demands, strict=True)))._replace(largest_call=max(d.largest_call for d in demands))
    priced = all(arm.priced for arm in plan.arms)
    return {
        "trials": sum(arm["trials"] for arm in arms),
        "expected_usd": together.expected if priced else None,
        "worst_case_usd": together.worst if priced else None,
        "budget_usd": plan.caps.usd,
        "budget_needed_usd": together.cap_needed(spent.usd, plan.caps.usd),
        "budget_tokens": plan.caps.tokens,
        "stop_early": plan.request.stop_early,
        "arms": arms,
    }


def _of_arm(plan: Plan, arm: Arm, cases: Mapping[str, Case], ledger: Ledger, spent: Spending) -> tuple[Json, Demand]:
    tallies = {key: tally for key, tally in ledger.trials.items() if key.arm == arm.name}
    waiting = Counter(dict.fromkeys(cases, plan.repeats))
    waiting -= Counter(key.case_id for key, tally in tallies.items() if _needs_no_call(plan, tally))
    calls = [estimate_call(arm, cases[case_id]).worst_case for case_id in waiting]
    trials, reused = waiting.total(), _reusable(plan, arm, tallies)
    each = _seen_so_far(tallies) or plan.expected.get(arm.name) or Expected(0, 0, "prompts")

    def demand(per_trial: float, worst_cases: list[float]) -> Demand:
        expected, worst = (trials - reused) * per_trial, sum(map(mul, worst_cases, waiting.values()))
        expected = min(expected, worst) if each.basis == "prompts" else expected
        return Demand(expected, ROOM[each.basis] * expected, max(worst_cases, default=0), worst)

    usd, tokens = demand(each.usd, [c.usd for c in calls]), demand(each.tokens, [c.tokens for c in calls])
    tokens_needed = tokens.cap_needed(spent.tokens[arm.name], plan.caps.tokens.get(arm.name, inf))
    return {
        "arm": arm.name,
        "model": arm.model,
        "trials": trials,
        "reused": reused,
        "expected_usd": usd.expected if arm.priced else None,
        "expected_tokens": round(tokens.expected),
        "expected_from": each.basis,
        "worst_case_usd": usd.worst if arm.priced else None,
        "worst_case_tokens": tokens.worst,
        "budget_needed_tokens": tokens_needed and ceil(tokens_needed),
    }, usd


def _needs_no_call(plan: Plan, tally: Tally) -> bool:
    unneeded = plan.request.stop_early and tally.reason == Reason.STOPPED_EARLY
    return tally.reply_at is not None or unneeded or tally.reason == Reason.NOT_IN_RUN


def _reusable(plan: Plan, arm: Arm, tallies: Mapping[Key, Tally]) -> int:
    offered = [tally for tally in tallies.values() if tally.offer_at is not None]
    to_check = max(CHECKED_AGAIN - sum(tally.attempts > 0 for tally in offered), 0) if arm.base_url else 0
    left = sum(not (tally.begun or _needs_no_call(plan, tally)) for tally in offered)
    return 0 if plan.baseline_changed else max(left - to_check, 0)


def _seen_so_far(tallies: Mapping[Key, Tally]) -> Expected | None:
    bought = [t for t in tallies.values() if t.attempts and t.reply_at is not None and t.input_tokens is not None]
    if len(bought) < ENOUGH_REPLIES:
        return None
    tokens = fmean((tally.input_tokens or 0) + (tally.output_tokens or 0) for tally in bought)
    return Expected(fmean([tally.cost for tally in bought if tally.cost is not None] or [0]), tokens, "replies")


def in_words(found: Json) -> Iterator[str]:
    arms = [arm for arm in found["arms"] if arm["worst_case_tokens"]]
    if priced := [arm for arm in arms if arm["expected_usd"] is not None]:
        expected, worst = (dollars(sum(arm[name] for arm in priced)) for name in ("expected_usd", "worst_case_usd"))
        cap = dollars(found["budget_usd"])
        yield f"Expected cost: {expected} ({_basis(priced)}), and at worst {worst}. The run stops at {cap}."
    for arm in (arm for arm in arms if arm["arm"] in found["budget_tokens"]):
        used = f"{arm['expected_tokens']:,} tokens ({_basis([arm])}), and at worst {arm['worst_case_tokens']:,}"
        yield f"Expected for {arm['arm']}: {used}. It stops at {found['budget_tokens'][arm['arm']]:,}."
    for arm in (arm for arm in arms if arm["reused"]):
        reused = counted(arm["reused"], "stored trial")
        yield f"That reuses {reused} of {arm['arm']}, unless a check finds that it has changed; --fresh buys them all."
    if arms and found["stop_early"]:
        yield "Those figures are for the whole suite, and a verdict that is clear sooner costs less."
    if options := caps_needed(found):
        yield f"The cap is unlikely to cover it, so the run may end in a hold. {options} would."


def caps_needed(found: Json) -> str:
    """The options that would raise the caps enough, if they fall short. --budget-tokens alone would cap every arm."""
    tokens = max(arm["budget_needed_tokens"] or 0 for arm in found["arms"])
    priced = any(arm["expected_usd"] for arm in found["arms"])
    usd = found["budget_needed_usd"] or (found["budget_usd"] if tokens and priced else None)
    if usd and found["budget_tokens"]:  # and --budget alone is refused beside an unpriced arm
        tokens = tokens or max(found["budget_tokens"].values())
    options = [f"--budget {usd:.10f}".rstrip("0").rstrip(".")] if usd else []
    return " ".join([*options, f"--budget-tokens {tokens}"] if tokens else options)


def _basis(arms: list[Json]) -> str:
    """The weakest of them."""
    return next(words for basis, words in BASES.items() if any(arm["expected_from"] == basis for arm in arms))
