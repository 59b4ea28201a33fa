"""The programs that can be an agent arm, one to a file."""

from pitbird.tasks_lib.arms.agents.clis.cli import AgentCli
from pitbird.tasks_lib.arms.agents.clis.command import Command
from pitbird.tasks_lib.config.schema import ArmSettings
from pitbird.tasks_lib.model import AgentArm, listed

_LISTED: list[type[AgentCli]] = listed(
    __name__,
    "claude.ClaudeCode",
    "codex.Codex",
    "mini.Mini",
)
NAMED_CLIS = {cli.name: cli() for cli in _LISTED}  # the values of an arm's `agent`
CLIS = NAMED_CLIS | {Command.name: Command()}


def cli_for(settings: ArmSettings) -> AgentCli | None:
    """None for an API arm."""
    return CLIS[settings.agent] if settings.agent else CLIS[Command.name] if settings.command else None


def cli_of(arm: AgentArm) -> AgentCli:
    return CLIS[arm.agent]
