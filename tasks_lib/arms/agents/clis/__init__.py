"""The programs that can be an agent arm, one to a file."""

from pitbird.tasks_lib.arms.agents.clis.cli import AgentCli
from pitbird.tasks_lib.arms.agents.clis.command import Command
from pitbird.tasks_lib.config.schema import ArmSettings
from pitbird.tasks_lib.model import AgentArm, listed

# The values of an arm's `agent`.
NAMED_CLIS: dict[str, AgentCli] = {cli.name: cli() for cli in listed(__name__, "claude.ClaudeCode", "codex.Codex")}
CLIS = NAMED_CLIS | {Command.name: Command()}


def cli_for(settings: ArmSettings) -> AgentCli | None:
    """None for an API arm."""
    return CLIS[settings.agent] if settings.agent else CLIS[Command.name] if settings.command else None


def cli_of(arm: AgentArm) -> AgentCli:
    return CLIS[arm.agent]
