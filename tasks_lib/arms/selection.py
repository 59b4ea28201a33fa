"""Which arms a run has, from its options and its suite."""

import os
from operator import attrgetter

from msgspec.structs import replace

from pitbird.tasks_lib.arms.keys import API_HOST, key_for, url_of
from pitbird.tasks_lib.arms.prices import parse_price
from pitbird.tasks_lib.arms.resolve import resolve_arm
from pitbird.tasks_lib.arms.validation import tidy_url
from pitbird.tasks_lib.config.reading import Config, pick
from pitbird.tasks_lib.config.schema import ArmSettings, SuiteSettings
from pitbird.tasks_lib.model import AgentArm, ApiArm, PitbirdError, Request


def choose_arms(request: Request, suite: SuiteSettings, config: Config, paired: bool) -> list[ApiArm | AgentArm]:
    """Resolve the arms, with the baseline first. With `paired`, a `--model` alone meets the suite's baseline."""
    usual = suite.baseline or next(iter(suite.arms), None)
    names, models = list(request.arms), [model.strip() for model in request.models]
    if not names and not models:
        names = list(dict.fromkeys([usual, *suite.arms])) if usual else []
        models = [os.environ["MODEL_NAME"].strip()] if not names and os.environ.get("MODEL_NAME") else []
        names = names or ([] if models else list(config.arms))
    elif not names and usual and not request.baseline and paired:
        names = [usual]
    if request.baseline in config.arms and request.baseline not in (*names, *models):
        names.insert(0, request.baseline)
    if "" in models:
        raise PitbirdError("--model", "the id is empty", "Give the model's id at its endpoint.")
    if not names and not models:
        raise PitbirdError(request.suite, "no model is named", "Add --model CURRENT --model CANDIDATE --base-url URL.")
    if twice := next((name for name in (*names, *models) if (*names, *models).count(name) > 1), None):
        raise PitbirdError(twice, "this arm is named twice", "Name it once; --repeats tries each case more often.")
    chosen = {name: pick(config.arms, name, "arm") for name in names}
    chosen |= _from_models(models, request, config, next(iter(chosen.values()), None))
    baseline = request.baseline or (usual if usual in chosen else next(iter(chosen)))
    pick(chosen, baseline, "arm in this run")
    if request.max_tokens and all(arm.is_agent for arm in chosen.values()):
        raise PitbirdError("--max-tokens", "it cannot apply to an agent", "Leave it out.")
    arms = [_resolved(name, arm, request, config) for name, arm in chosen.items()]
    return sorted(arms, key=lambda arm: arm.name != baseline)


def _resolved(name: str, settings: ArmSettings, request: Request, config: Config) -> ApiArm | AgentArm:
    limit = settings.max_tokens if settings.is_agent else request.max_tokens or settings.max_tokens
    slots = request.concurrency or settings.concurrency
    arm = resolve_arm(name, replace(settings, concurrency=slots, max_tokens=limit), config)
    usual = config.arms.get(name, settings)
    asked = attrgetter("model", "temperature", "effort", "extra_body")
    moved = tidy_url(url_of(settings) or "") != tidy_url(url_of(usual) or "")
    return replace(arm, overridden=asked(settings) != asked(usual) or moved or limit != usual.max_tokens)


def _from_models(
    models: list[str], request: Request, config: Config, beside: ArmSettings | None
) -> dict[str, ArmSettings]:
    if not models and (request.prices or request.base_url):
        fix = "For a named arm, set them in pitbird.toml."
        raise PitbirdError("--price and --base-url", "they apply to --model only", fix)
    if request.key_env and not request.base_url:
        raise PitbirdError("--key-env", "it names the key for --base-url", "Give that too, or set `api_key_env`.")
    if len(request.prices) not in (0, 1, len(models)):
        fix = "Give one for each --model, in order."
        raise PitbirdError("--price", f"{len(request.prices)} prices for {len(models)} models", fix)
    prices = [parse_price(price) if price is not None else None for price in request.prices or (None,)] * len(models)
    template = ArmSettings()
    if request.base_url:
        template = _at_base_url(request.base_url, request.key_env, config)
    elif beside and (beside.agent or not API_HOST.url) and not beside.command:
        template = replace(beside, extra_body={}, effort=beside.effort if beside.agent else None)
    template = replace(template, case=beside.case if beside else {})  # a new model meets the same prompt
    return {model: replace(template, model=model, price=price) for model, price in zip(models, prices, strict=False)}


def _at_base_url(url: str, key_env: str | None, config: Config) -> ArmSettings:
    """Settings for a URL, with the key, the headers and the API of a configured arm at that URL, if there is one."""
    same = (arm for arm in config.arms.values() if tidy_url(url_of(arm) or "") == tidy_url(url))
    known = next((arm for arm in same if not arm.is_agent), ArmSettings())
    key = known.api_key_env if known.api_key_env and not key_env else key_for(url, key_env, config)
    same_way = {name: getattr(known, name) for name in ("headers", "header_env", "api", "query", "stream")}
    return ArmSettings(base_url=url, api_key_env=key, **same_way)
