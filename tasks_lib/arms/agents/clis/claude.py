"""Claude Code."""

import json

from pitbird.tasks_lib.arms.agents.clis import cli
from pitbird.tasks_lib.arms.wire.usage import read_usage
from pitbird.tasks_lib.config.schema import ArmSettings
from pitbird.tasks_lib.model import AgentArm, Json, PitbirdError, Reason
from pitbird.tasks_lib.system.lenient_json import as_text

EFFORTS = ("low", "medium", "high", "xhigh", "max")
WEB_TOOLS = ("WebSearch", "WebFetch")
PARTS = ("CLAUDE.md", "settings.json", "settings.local.json", "hooks", "agents", "commands", "skills", "rules")
COUNTS = {
    "input_tokens": "inputTokens",
    "output_tokens": "outputTokens",
    "cache_read_input_tokens": "cacheReadInputTokens",
    "cache_creation_input_tokens": "cacheCreationInputTokens",
}
LIMITS = {"error_max_turns": Reason.TURN_LIMIT, "error_max_budget_usd": Reason.BUDGET_LIMIT}


class ClaudeCode(cli.AgentCli):
    name, title = "claude", "Claude Code"
    install = "npm install -g @anthropic-ai/claude-code"
    host = cli.Host("ANTHROPIC_BASE_URL", "https://api.anthropic.com", "ANTHROPIC_API_KEY", serves_chat=False)
    project_files = ("CLAUDE.md", "CLAUDE.local.md", ".mcp.json")
    folder = cli.ConfigFolder(".claude", PARTS)
    counts_turns = reports_cost = True

    def accepted_keys(self, settings: ArmSettings) -> tuple[str, ...]:
        return (*super().accepted_keys(settings), "tools")

    def check(self, place: str, settings: ArmSettings) -> None:
        if settings.effort not in (None, *EFFORTS):
            problem = f"{self.title} has no effort {settings.effort!r}"
            raise PitbirdError(place, problem, f"Use one of: {', '.join(EFFORTS)}.")
        web = next((tool for tool in settings.tools if tool.startswith(WEB_TOOLS)), None)
        if web and not self.has_network(settings):
            fix = "Remove it, or set network = true."
            raise PitbirdError(place, f"`tools` has {web}, which needs the network", fix)

    def launch(self, arm: AgentArm, context: cli.LaunchContext) -> cli.Launch:
        defined = self.mcp_servers(arm, context.tree, context.home)
        servers = {name: defined[name] for name in arm.mcp_servers}
        tools = ",".join([*arm.tools, *(f"mcp__{name}" for name in servers)])
        arguments = ["-p", f"--model={arm.model}", f"--max-turns={arm.max_turns}"]
        arguments += [f"--max-budget-usd={arm.trial_budget_usd}", f"--allowedTools={tools}"]
        arguments += ["--no-session-persistence", "--output-format=stream-json", "--verbose"]
        if arm.tools != ArmSettings().tools:  # --allowedTools only spares a tool the question; others still run unasked
            arguments.append(f"--tools={','.join(dict.fromkeys(tool.partition('(')[0] for tool in arm.tools))}")
        if not arm.network:
            arguments.append(f"--disallowedTools={','.join(WEB_TOOLS)}")
        mcp_config = json.dumps({"mcpServers": servers})
        is_bare = not (arm.config or arm.in_repository)  # then it has three tools, and reads no CLAUDE.md
        arguments += ["--bare"] if is_bare else ["--strict-mcp-config", f"--mcp-config={mcp_config}"]
        env = {
            "ANTHROPIC_BASE_URL": context.url,
            "ANTHROPIC_API_KEY": context.token,
            "CLAUDE_CODE_MAX_RETRIES": str(cli.CLI_RETRIES),
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "DISABLE_AUTOUPDATER": "1",
        }
        return cli.Launch(arguments + ([f"--effort={arm.effort}"] if arm.effort else []), env)

    def read_events(self, events: list[Json]) -> cli.Ending | None:
        """Read the `result` event. It says "success" for an API error too, and a denied tool exits with 0."""
        result = next((event for event in reversed(events) if event.get("type") == "result"), None)
        if result is None:
            return None
        text, refused = as_text(result.get("result")), result.get("stop_reason") == "refusal"
        limit = LIMITS.get(str(result.get("subtype")))
        failed = result.get("is_error") and not limit and not refused
        models = list((result.get("modelUsage") or {}).values())  # unlike `usage`, it has the turn that passed a limit
        guessed = any(model.get("costBasis") == "unknown" for model in models)
        counts = {ours: sum(model.get(theirs, 0) for model in models) for ours, theirs in COUNTS.items()}
        return cli.Ending(
            text,
            error=(text or str(result.get("errors") or result.get("subtype"))) if failed else None,
            status=result.get("api_error_status"),
            refused=refused,
            limit=limit or (Reason.TOOL_DENIED if result.get("permission_denials") else None),
            turns=result.get("num_turns"),
            cost=None if guessed else result.get("total_cost_usd"),
            usage=read_usage(counts),
        )
