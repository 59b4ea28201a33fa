"""Choosing an arm's kind from its settings."""

from typing import Any, TypeVar

from msgspec.structs import asdict, replace

from pitbird.tasks_lib.arms.agents.clis import cli_for
from pitbird.tasks_lib.config.schema import ArmSettings
from pitbird.tasks_lib.model import AgentArm, ApiArm, Arm, Json, RecordedArm, digest

Kind = TypeVar("Kind", bound=Arm)
USUAL_LIMITS = {"max_turns": 8, "trial_budget_usd": 0.5, "trial_tokens": 200_000, "timeout": 600}


def arm_from(name: str, settings: ArmSettings, cli_version: str, **settled: Any) -> ApiArm | AgentArm:
    """Build the arm. Nothing is looked up: `settled` holds any fields that were."""
    if cli := cli_for(settings):
        agent = {"agent": cli.name, "network": cli.has_network(settings), "reports_cost": cli.reports_cost}
        return _build(AgentArm, name, settings, cli_version, agent | settled)
    return _build(ApiArm, name, settings, cli_version, settled)


def recorded_arm() -> RecordedArm:
    return _build(RecordedArm, "recorded", ArmSettings("recorded", concurrency=64), "recorded traffic", {})


def _build(kind: type[Kind], name: str, settings: ArmSettings, cli_version: str, settled: Json) -> Kind:
    unset = {limit: usual for limit, usual in USUAL_LIMITS.items() if getattr(settings, limit) is None}
    settings = replace(settings, **unset)
    own = {
        "name": name,
        "cli_version": cli_version,
        "settings_hash": settings_hash(settings),
        "unset_limits": (*unset,),
    }
    fields: Json = asdict(settings) | own | settled
    return kind(**{key: value for key, value in fields.items() if key in kind.__struct_fields__})


def settings_hash(settings: ArmSettings) -> str:
    """Hash the settings that can change an outcome. A change here restarts users' drift baselines."""
    temperature = settings.temperature if settings.temperature == "default" else float(settings.temperature)
    asking = (settings.base_url, temperature, settings.max_tokens, settings.extra_body, settings.effort)
    working = (settings.max_turns, settings.trial_budget_usd, settings.tools, settings.env, settings.mcp_servers)
    reached = (settings.api, settings.query) if settings.api != "chat" or settings.query else None
    return digest(asking, *working, *filter(None, [settings.case, reached]))
