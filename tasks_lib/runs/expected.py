"""What one trial of an arm will probably cost: by the suite's earlier runs, or else by its prompts."""

from collections.abc import Iterable, Sequence
from itertools import islice
from pathlib import Path
from statistics import fmean

from pitbird.tasks_lib.arms.estimates import guess_usage
from pitbird.tasks_lib.arms.prices import cost_of
from pitbird.tasks_lib.model import AgentArm, Arm, Case, Expected, PitbirdError, Price, Usage
from pitbird.tasks_lib.model.history import PastArm
from pitbird.tasks_lib.runs.folder import Run

SAMPLE = 2000  # of the shuffled cases
ENOUGH_REPLIES = 20
SHARE_OF_AN_AGENTS_LIMIT = 0.5


def expected_trial(arm: Arm, cases: Iterable[Case], past: Sequence[PastArm], home: Path) -> Expected:
    if not arm.base_url:
        return Expected(0, 0, "history")
    agent, sample = arm.agent if isinstance(arm, AgentArm) else None, islice(cases, SAMPLE)

    def likeness(other: PastArm) -> tuple[object, ...]:
        same = other.model == arm.model
        return same, same and other.settings_hash == arm.settings_hash, other.replies >= ENOUGH_REPLIES, other.run_id

    if alike := [other for other in past if other.agent == agent and other.input_tokens]:
        return _from_history(arm, sample, max(alike, key=likeness), home)
    if isinstance(arm, AgentArm):
        usd, tokens = arm.trial_budget_usd * arm.priced, arm.trial_tokens
        return Expected(SHARE_OF_AN_AGENTS_LIMIT * usd, SHARE_OF_AN_AGENTS_LIMIT * tokens, "prompts")
    guesses = [guess_usage(arm, case) for case in sample]
    return Expected(fmean(cost_of(g, arm.price) or 0 for g in guesses), fmean(g.total for g in guesses), "prompts")


def _from_history(arm: Arm, cases: Iterable[Case], past: PastArm, home: Path) -> Expected:
    """Take that arm's tokens to today's prompts and prices. What caching saved it then is taken to hold now."""
    then = past.input_tokens or 0, past.output_tokens or 0
    growth = (
        fmean(case.asked_by(arm).input_chars for case in cases) / past.input_chars
        if past.input_chars and not past.agent
        else 1
    )
    now = then[0] * growth, then[1]
    usd, listed_then = _mean_cost(*now, arm.price), _mean_cost(*then, _price_then(past, home))
    if usd is None:
        usd = (past.cost or 0) * arm.priced
    elif past.cost and listed_then:
        usd *= past.cost / listed_then
    return Expected(usd, sum(now), "history")


def _mean_cost(input_tokens: float, output_tokens: float, price: Price | None) -> float | None:
    return cost_of(Usage(round(input_tokens), round(output_tokens)), price)


def _price_then(past: PastArm, home: Path) -> Price | None:
    try:
        return next((arm.price for arm in Run(home, past.run_id).plan.arms if arm.name == past.arm), None)
    except PitbirdError:
        return None
