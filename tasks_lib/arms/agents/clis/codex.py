"""OpenAI's Codex CLI."""

import tomllib
from pathlib import Path

from pitbird.tasks_lib.arms.agents.clis import cli
from pitbird.tasks_lib.arms.wire.usage import read_usage
from pitbird.tasks_lib.model import AgentArm, Json
from pitbird.tasks_lib.system.lenient_json import as_text

PARTS = ("AGENTS.md", "config.toml", "hooks.json", "hooks", "rules", "skills")


class Codex(cli.AgentCli):
    name, title = "codex", "Codex"
    install = "npm install -g @openai/codex"
    host = cli.Host("OPENAI_BASE_URL", "https://api.openai.com/v1", "OPENAI_API_KEY")
    project_files = ("AGENTS.md",)
    folder = cli.ConfigFolder(".codex", PARTS, in_home=True)

    def mcp_servers(self, arm: AgentArm, tree: Path, home: Path) -> Json:
        return cli.read_servers(arm, home / ".codex/config.toml", tomllib.loads, "mcp_servers")

    def launch(self, arm: AgentArm, context: cli.LaunchContext) -> cli.Launch:
        unnamed = [name for name in self.mcp_servers(arm, context.tree, context.home) if name not in arm.mcp_servers]
        (context.home / ".codex").mkdir(exist_ok=True)
        retries = cli.CLI_RETRIES
        provider = f'name="pitbird",base_url="{context.url}/v1",env_key="PITBIRD_RELAY_TOKEN",wire_api="responses"'
        overrides = [
            f"model_providers.pitbird={{{provider},request_max_retries={retries},stream_max_retries={retries}}}",
            'model_provider="pitbird"',
            'shell_environment_policy.exclude=["PITBIRD_RELAY_TOKEN"]',
            "analytics.enabled=false",
            "check_for_update_on_startup=false",
            'web_search="disabled"',  # the provider's search could find the very commit
            *(f"mcp_servers.{name}.enabled=false" for name in unnamed),
            *([f'model_reasoning_effort="{arm.effort}"'] if arm.effort else []),
            *([] if arm.config or arm.in_repository else ["project_doc_max_bytes=0"]),
        ]
        # Its own sandbox cannot start inside another, and then every edit fails in silence.
        access = "danger-full-access" if context.confined else "workspace-write"
        arguments = ["exec", "--json", "--ephemeral", "--skip-git-repo-check", "-s", access, f"--model={arm.model}"]
        arguments += [word for override in overrides for word in ("-c", override)]
        return cli.Launch([*arguments, "-"], {"PITBIRD_RELAY_TOKEN": context.token})

    def read_events(self, events: list[Json]) -> cli.Ending | None:
        """Read how the turn ended. Items of type `error` may be mere warnings, and are ignored."""
        items = [event.get("item") or {} for event in events if event.get("type") == "item.completed"]
        text = next((as_text(item.get("text")) for item in reversed(items) if item.get("type") == "agent_message"), "")
        last = next((e for e in reversed(events) if e.get("type") in ("turn.completed", "turn.failed")), None)
        if last is None:
            return None
        error = str((last.get("error") or {}).get("message")) if last["type"] == "turn.failed" else None
        return cli.Ending(text, error, usage=read_usage(last.get("usage")))
