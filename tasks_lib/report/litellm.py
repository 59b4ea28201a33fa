"""Routes and rollout stages as the config of a LiteLLM proxy."""

from collections.abc import Iterable, Mapping, Sequence

import yaml

from pitbird.tasks_lib.model import ApiArm, Arm, Json, PitbirdError
from pitbird.tasks_lib.rules.routes import Route

PREFIXES = {"chat": "openai", "responses": "openai/responses", "messages": "anthropic"}


def _deployment(name: str, arm: Arm, **more: object) -> Json:
    if not isinstance(arm, ApiArm):
        fix = "Export as Markdown or JSON instead."
        raise PitbirdError(f"arm {arm.name}", "LiteLLM can route only to API arms", fix)
    parameters: Json = {"model": f"{PREFIXES[arm.api]}/{arm.model}", "api_base": arm.base_url}
    if arm.api == "messages":
        parameters["api_base"] = (arm.base_url or "").removesuffix("/v1")
    # With none, LiteLLM would send OPENAI_API_KEY.
    parameters["api_key"] = f"os.environ/{arm.api_key_env}" if arm.api_key_env else "none"
    headers = arm.headers | {header: f"os.environ/{variable}" for header, variable in arm.header_env.items()}
    extras = {
        key: dict(value)
        for key, value in (("extra_headers", headers), ("extra_body", arm.extra_body), ("extra_query", arm.query))
        if value
    }
    return {"model_name": name, "litellm_params": parameters | extras | more}


def _config(deployments: list[Json], fallback: str, names: Iterable[str]) -> str:
    fallbacks = [{name: [fallback]} for name in names]
    return yaml.safe_dump({"model_list": deployments, "router_settings": {"fallbacks": fallbacks}}, sort_keys=False)


def routes_config(routes: Sequence[Route], arms: Mapping[str, Arm], baseline: str) -> str:
    """Write a config in which callers ask for a tag as their model."""
    named = [_deployment(r.tag, arms[r.arm]) | {"model_info": {"needs_review": r.review}} for r in routes]
    fallback = "pitbird-baseline"
    return _config([*named, _deployment(fallback, arms[baseline])], fallback, (route.tag for route in routes))


def stage_config(name: str, primary: Arm, candidate: Arm, share: float) -> str:
    """Write a config that sends `share` of the requests to the candidate."""
    weights = ((primary, round(1000 * (1 - share))), (candidate, round(1000 * share)))
    split = [_deployment(name, arm, weight=weight) for arm, weight in weights if weight]
    return _config([*split, _deployment(f"{name}-fallback", primary)], f"{name}-fallback", [name])
