"""What the rest of a run is expected to cost, beside its worst case and its caps."""

from collections import Counter
from collections.abc import Iterator, Mapping
from math import ceil
from statistics import fmean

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


def forecast(plan: Plan, cases: Mapping[str, Case], ledger: Ledger, spent: Spending) -> Json:
    """The figures of `--dry-run`. The worst case has every call use all that it may, once, and reuses nothing."""
    arms = [_of_arm(plan, arm, cases, ledger, spent) for arm in plan.arms]
    usd = {name: [arm[name] for arm in arms] for name in ("expected_usd", "worst_case_usd")}
    wanted = [arm.pop("wants_usd") for arm in arms]
    least, advised = (spent.usd + sum(amounts) for amounts in zip(*wanted, strict=True))
    return {
        "trials": sum(arm["trials"] for arm in arms),
        **{name: None if None in amounts else sum(amounts) for name, amounts in usd.items()},
        "budget_usd": plan.caps.usd,
        "budget_needed_usd": rounded_up(advised) if least > max(plan.caps.usd, spent.usd) else None,
        "budget_tokens": plan.caps.tokens,
        "stop_early": plan.request.stop_early,
        "arms": arms,
    }


def _of_arm(plan: Plan, arm: Arm, cases: Mapping[str, Case], ledger: Ledger, spent: Spending) -> Json:
    tallies = {key: tally for key, tally in ledger.trials.items() if key.arm == arm.name}
    waiting = Counter(dict.fromkeys(cases, plan.repeats))
    waiting -= Counter(key.case_id for key, tally in tallies.items() if _needs_no_call(plan, tally))
    calls = [(estimate_call(arm, cases[case_id]).worst_case, count) for case_id, count in waiting.items()]
    worst_usd, worst_tokens = sum(call.usd * n for call, n in calls), sum(call.tokens * n for call, n in calls)
    trials, reused = waiting.total(), _reusable(plan, arm, tallies)
    each = _seen_so_far(tallies) or plan.expected.get(arm.name) or Expected(0, 0, "prompts")
    usd, tokens = (trials - reused) * each.usd, round((trials - reused) * each.tokens)
    if each.basis == "prompts":
        usd, tokens = min(usd, worst_usd), min(tokens, worst_tokens)

    def wants(expected: float, worst: float) -> tuple[float, float]:
        """The least cap that would do, and the one to advise. The last call must find room for its reservation."""
        last = worst / (trials or 1)
        return min(expected + last, max(worst, expected)), min(ROOM[each.basis] * expected + last, max(worst, expected))

    least, advised = (spent.tokens[arm.name] + amount for amount in wants(tokens, worst_tokens))
    is_short = trials and least > plan.caps.tokens.get(arm.name, least)
    return {
        "arm": arm.name,
        "model": arm.model,
        "trials": trials,
        "reused": reused,
        "expected_usd": usd if arm.priced else None,
        "expected_tokens": tokens,
        "expected_from": each.basis,
        "worst_case_usd": worst_usd if arm.priced else None,
        "worst_case_tokens": worst_tokens,
        "budget_needed_tokens": ceil(rounded_up(advised)) if is_short else None,
        "wants_usd": wants(usd, worst_usd),
    }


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
