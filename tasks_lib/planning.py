"""From a request to a plan. All that can be refused is refused here, before any money is spent."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from pitbird.tasks_lib.arms.arm import Arm
from pitbird.tasks_lib.arms.requests import worst_case
from pitbird.tasks_lib.arms.resolve import check_url, choose_arms
from pitbird.tasks_lib.cases.case import Case
from pitbird.tasks_lib.cases.rows import SheetReader
from pitbird.tasks_lib.cases.suite import read_suite
from pitbird.tasks_lib.config import Config
from pitbird.tasks_lib.errors import PitbirdError, suggest
from pitbird.tasks_lib.files import slug
from pitbird.tasks_lib.plan import Caps, Plan, Request
from pitbird.tasks_lib.records import Json, Reply, digest
from pitbird.tasks_lib.settings import Amount, Concurrency, Count, MineSettings, Repeats, SuiteSettings
from pitbird.tasks_lib.validate import convert

DEFAULT_USD, DEFAULT_TOKENS = 10.0, 2_000_000
MAX_TRIALS = 2_000_000
NUMBERS = {
    "budget": Amount,
    "budget_tokens": Count,
    "repeats": Repeats,
    "concurrency": Concurrency,
    "max_tokens": Count,
}


class Suite(NamedTuple):
    name: str
    path: Path
    settings: SuiteSettings

    @property
    def needs_mining(self) -> bool:
        return bool(self.settings.mine) and not (self.path.is_file() or any(self.path.glob("*/prompt.txt")))


def check_numbers(options: Json) -> None:
    for name, kind in NUMBERS.items():
        if options.get(name) is not None:
            convert(options[name], kind, f"--{name.replace('_', '-')}")


def find_suite(request: Request, config: Config) -> Suite:
    """A configured name, a case file, a folder of cases, or a git repository to mine."""
    check_numbers(asdict(request))
    if request.base_url:
        check_url("--base-url", request.base_url)
    if settings := config.suites.get(request.suite):
        suite = Suite(request.suite, config.path(settings.cases), settings)
    else:
        path = Path(request.suite).expanduser().resolve()
        if not path.exists():
            fix = suggest(request.suite, config.suites) if config.suites else "Check the path."
            raise PitbirdError(request.suite, "this is no configured suite, file or folder", fix)
        suite = Suite(path.stem if path.is_file() else path.name, path, SuiteSettings(str(path)))
        if (path / ".git").exists() and not any(path.glob("*/prompt.txt")):
            mined = config.home / "mined" / f"{slug(path.name)}-{digest(str(path), request.test)[:6]}"
            return Suite(path.name, mined, SuiteSettings(str(mined), MineSettings(str(path), test=request.test)))
    if request.test:
        raise PitbirdError(
            "--test", "it applies only when SUITE is a git repository", "Give it to `pitbird mine` instead."
        )
    return suite


def make_plan(run_id: str, request: Request, config: Config, read_sheet: SheetReader) -> tuple[Plan, list[Case]]:
    suite = find_suite(request, config)
    arms, baseline = choose_arms(request, suite.settings, config)
    if request.client:
        from pitbird.tasks_lib.traffic.planning import shadow_parts

        arms, baseline, cases, notes = shadow_parts(request, suite.path, arms, config, read_sheet)
        repeats = 1
    else:
        cases, notes = prepared(read_suite(suite.path, config, read_sheet), arms, config)
        repeats = (
            request.repeats
            or suite.settings.repeats
            or config.run.repeats
            or (3 if any(case.code for case in cases) else 1)
        )
    if request.stop_early and (request.client or not baseline):
        raise PitbirdError("--stop-early", "it needs a comparison of two arms", "Add a baseline, or leave it out.")
    if len(cases) * repeats * len(arms) > MAX_TRIALS:
        raise PitbirdError(
            suite.name, f"this makes more than {MAX_TRIALS:,} trials", "Use fewer cases, arms or repeats."
        )
    plan = Plan(
        run_id,
        suite.name,
        datetime.now(UTC),
        "gate" if request.client else suite.settings.rule,
        tuple(arms),
        {arm.name: len(cases) * repeats for arm in arms},
        request,
        caps_for(arms, request.budget, request.budget_tokens, config),
        baseline=baseline,
        repeats=repeats,
        source=os.path.relpath(suite.path, config.root),
        notes=tuple(notes),
        compare=suite.settings.compare,
        drift=suite.settings.drift,
        gate=config.gate,
        faults=config.faults,
        sandbox=config.sandbox,
    )
    return plan, cases


def caps_for(arms: Iterable[Arm], usd: float | None, tokens: int | None, config: Config) -> Caps:
    """Tokens cap the unpriced arms; and the priced ones too, if a token budget is the only one that was asked for."""
    tokens_alone = tokens and usd is None
    usd = config.run.budget_usd if usd is None else usd
    tokens = tokens or config.run.budget_tokens
    calling = [arm for arm in arms if arm.base_url and not arm.recorded]
    unpriced = [arm for arm in calling if not arm.priced]
    if unpriced and usd is not None and not tokens:
        raise PitbirdError(
            f"arm {unpriced[0].name}",
            "it has no known price, so a budget in dollars cannot cap it",
            "Give its price (--price IN/OUT, or `price`), or cap its tokens (--budget-tokens N, or `budget_tokens`).",
        )
    return Caps(
        DEFAULT_USD if usd is None else usd,
        {arm.name: tokens or DEFAULT_TOKENS for arm in (calling if tokens_alone else unpriced)},
    )


def prepared(cases: list[Case], arms: Sequence[Arm], config: Config) -> tuple[list[Case], list[str]]:
    """Proves that the cases can be graded on this machine, and withholds secret files from agents."""
    agents = any(arm.is_agent for arm in arms)
    if agents and (odd := next((case for case in cases if case.tools), None)):
        raise PitbirdError(f"case {odd.id}", "an agent cannot be given `tools`", "Run it on API arms only.")
    coded = [case for case in cases if case.code]
    if not coded:
        return cases, []
    from pitbird.tasks_lib.cases.folders import with_secrets_withheld
    from pitbird.tasks_lib.cases.prompts import MAX_PROMPT_BYTES

    if not all(arm.is_agent for arm in arms) and (
        big := next((c for c in coded if len(c.messages[0]["content"]) > 2 * MAX_PROMPT_BYTES), None)
    ):
        raise PitbirdError(
            f"case {big.id}", "its files are too large for a prompt", "Trim the fixture, or run it on agents only."
        )
    _prove_gradable(coded, config)
    mined = [case.code for case in coded if agents and case.code and case.code.repo]
    withheld = dict(zip(mined, with_secrets_withheld(mined, config), strict=True))
    names = sorted({name for files in withheld.values() for name in files})
    notes = [f"Withheld from agents, as they seem to hold secrets: {', '.join(names[:10])}."] if names else []
    return [
        replace(c, code=replace(c.code, withheld=withheld[c.code])) if c.code in withheld and c.code else c
        for c in cases
    ], notes


def _prove_gradable(cases: Sequence[Case], config: Config) -> None:
    from pitbird.tasks_lib.grading.changes import grade_change
    from pitbird.tasks_lib.sandbox.run import working_kind

    codes = {case.id: case.code for case in cases if case.code and case.code.command}
    if codes:
        working_kind(config.sandbox.kind)
    for case_id, code in [(case_id, code) for case_id, code in codes.items() if code.reference][:1]:
        grade = grade_change(code, Reply(edits=(code.reference or "").encode()), config.sandbox)
        if grade.outcome != "pass":
            fix = f"Install what its tests need on this machine, or mine again. They ended with:\n{grade.detail}"
            raise PitbirdError(f"case {case_id}", "its own reference fails here, so every model would", fix)


def estimate(plan: Plan, cases: Sequence[Case]) -> Json:
    """What `--dry-run` shows: the cost if every call used all that it may, once."""
    arms = []
    for arm in plan.arms:
        holds = [worst_case(arm, case) for case in cases]
        usd = sum(hold.usd for hold in holds) * plan.repeats if arm.priced or arm.recorded else None
        tokens = sum(hold.tokens for hold in holds) * plan.repeats
        arms.append(
            {
                "arm": arm.name,
                "model": arm.model,
                "trials": plan.planned[arm.name],
                "worst_case_usd": usd,
                "worst_case_tokens": tokens,
            }
        )
    known = [arm["worst_case_usd"] for arm in arms if arm["worst_case_usd"] is not None]
    return {
        "suite": plan.suite,
        "cases": len(cases),
        "repeats": plan.repeats,
        "trials": sum(plan.planned.values()),
        "worst_case_usd": sum(known) if len(known) == len(arms) else None,
        "budget_usd": plan.caps.usd,
        "budget_tokens": plan.caps.tokens,
        "arms": arms,
        "notes": plan.notes,
    }


def check_affordable(plan: Plan, cases: Iterable[Case]) -> None:
    """A budget too small for even the first call would store a run of nothing."""
    first = next(iter(cases))
    for arm in plan.arms:
        hold = worst_case(arm, first)
        fix = "Give a larger {}; it is the total for the run."
        if hold.usd > plan.caps.usd:
            raise PitbirdError(
                f"arm {arm.name}",
                f"one call may cost ${hold.usd:.4f}, and ${plan.caps.usd:.4f} is left",
                fix.format("--budget"),
            )
        if hold.tokens > plan.caps.tokens.get(arm.name, hold.tokens):
            raise PitbirdError(
                f"arm {arm.name}",
                f"one call may use {hold.tokens:,} tokens, more than it has left",
                fix.format("--budget-tokens"),
            )
