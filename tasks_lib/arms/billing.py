"""What one call cost, by the model, the tier and the time that served it. A cost that is in doubt is None."""

from datetime import datetime

from pitbird.tasks_lib.arms.prices import cost_of, listed_cost, listed_id, service_in
from pitbird.tasks_lib.model import AgentArm, ApiArm, Arm, Json, Usage, credible
from pitbird.tasks_lib.system.lenient_json import as_dict, as_list, as_text

US_ONLY = 1.1  # Anthropic's surcharge for inference that stays in the US
TICKS_PER_DOLLAR = 1e10


def cost_of_call(arm: Arm, request: Json, response: Json, usage: Usage | None, at: datetime | None) -> float | None:
    reported = as_dict(response.get("usage"))
    if "cost_in_usd_ticks" in reported:
        ticks = _amount(reported["cost_in_usd_ticks"])
        return None if ticks is None else credible(ticks / TICKS_PER_DOLLAR)
    if "is_byok" in reported or ("cost" in reported and (arm.base_url or "").startswith("https://openrouter.ai/")):
        return credible(_charged_by_openrouter(reported))
    if usage is None or any("model" in as_dict(step) for step in as_list(reported.get("iterations"))):
        return None
    return credible(_by_price(arm, request, response, usage, at))


def _amount(value: object) -> float | None:
    return float(value) if isinstance(value, int | float) and 0 <= value < 1e18 else None


def _charged_by_openrouter(reported: Json) -> float | None:
    """The router's whole charge. With the user's own provider key, `cost` is only its fee."""
    fee = _amount(reported.get("cost"))
    upstream = _amount(as_dict(reported.get("cost_details")).get("upstream_inference_cost"))
    if not reported.get("is_byok"):
        return fee
    return None if fee is None or upstream is None else fee + upstream


def _by_price(arm: Arm, request: Json, response: Json, usage: Usage, at: datetime | None) -> float | None:
    reported, url = as_dict(response.get("usage")), arm.base_url or ""
    asked, served = as_text(request.get("model")) or arm.model, as_text(response.get("model"))
    service = service_in(request, response, reported)
    searches = int(_amount(as_dict(reported.get("server_tool_use")).get("web_search_requests")) or 0)
    host: str | None = url
    if arm.price and not arm.list_priced:
        if not (arm.price.input or arm.price.output):
            return 0.0
        if _is_the_arms_model(arm, asked, served):
            priced_for = service_in(arm.extra_body) if isinstance(arm, ApiArm) else {}
            return cost_of(usage, arm.price) if service == priced_for and not searches else None
    if isinstance(arm, AgentArm) and arm.priced and not listed_id(asked, url):
        host = None  # an agent's other models, behind a gateway, are taken at their maker's price
    model = served if listed_id(served, host) else asked
    cost = listed_cost(usage, model, host, service, at, searches)
    return cost and cost * (US_ONLY if reported.get("inference_geo") == "us" else 1)


def _is_the_arms_model(arm: Arm, asked: str, served: str) -> bool:
    """Whether the arm's price applies. An alias or a dated name is the same model, unless it is listed apart."""
    url = arm.base_url or ""
    if asked != arm.model:  # an agent chose it
        ours = listed_id(arm.model, None)
        return served == arm.model or (ours is not None and ours == listed_id(asked, None))
    ours, theirs = listed_id(asked, url), listed_id(served, url)
    return not (ours and theirs) or ours == theirs
