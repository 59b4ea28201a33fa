"""What a plan may spend."""

from collections.abc import Collection, Iterable, Mapping
from itertools import islice

from pitbird.tasks_lib.arms.estimates import estimate_call
from pitbird.tasks_lib.config.reading import Config
from pitbird.tasks_lib.model import Arm, Caps, Case, PitbirdError, Plan, Reservation

DEFAULT_USD, DEFAULT_TOKENS = 10.0, 2_000_000
SAMPLE, OVERSIZED = 25, 4


def caps_for(arms: Iterable[Arm], usd: float | None, tokens: int | None, config: Config) -> Caps:
    """Set the caps. Tokens cap the unpriced arms, and the priced ones too if no other budget was asked for."""
    tokens_alone, dollars_alone = tokens and usd is None, usd is not None and not tokens
    usd = config.run.budget_usd if usd is None else usd
    tokens = tokens or config.run.budget_tokens
    calling = [arm for arm in arms if arm.base_url]
    unpriced = [arm for arm in calling if not arm.priced]
    if unpriced and (dollars_alone or (usd is not None and not tokens)):
        problem = "it has no known price, so a budget in dollars cannot cap it"
        fix = "Give its price (--price IN/OUT, or `price`), or cap its tokens too (--budget-tokens, `budget_tokens`)."
        raise PitbirdError(f"arm {unpriced[0].name}", problem, fix)
    capped = [arm.name for arm in (calling if tokens_alone else unpriced)]
    return Caps(DEFAULT_USD if usd is None else usd, dict.fromkeys(capped, tokens or DEFAULT_TOKENS))


def _typical(arm: Arm, cases: Iterable[Case]) -> Reservation:
    sample = [estimate_call(arm, case).worst_case for case in islice(cases, SAMPLE)]
    return sorted(sample, key=lambda call: call.tokens)[(len(sample) - 1) // 2]


def is_oversized(arm: Arm, case: Case, cases: Mapping[str, Case]) -> bool:
    """Whether a budget that cannot cover this case may well cover the usual one."""
    return estimate_call(arm, case).worst_case.tokens > OVERSIZED * _typical(arm, cases.values()).tokens


def check_affordable(plan: Plan, cases: Collection[Case]) -> None:
    """Refuse a budget that is too small for the usual call, and so would store a run of nothing."""
    for arm in plan.arms:
        call = _typical(arm, cases)
        fix = "Give a larger {}; it is the total for the run."
        if call.usd > plan.caps.usd:
            problem = f"one call may cost ${call.usd:.4f}, and ${plan.caps.usd:.4f} is left"
            raise PitbirdError(f"arm {arm.name}", problem, fix.format("--budget"))
        if call.tokens > plan.caps.tokens.get(arm.name, call.tokens):
            problem = f"one call may use {call.tokens:,} tokens, more than it has left"
            raise PitbirdError(f"arm {arm.name}", problem, fix.format("--budget-tokens"))
