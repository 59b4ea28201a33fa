"""mini-swe-agent, which lets a model on any Chat Completions endpoint work as an agent."""

import json

from pitbird.tasks_lib.arms.agents.clis import cli
from pitbird.tasks_lib.config.schema import ArmSettings
from pitbird.tasks_lib.model import AgentArm
from pitbird.tasks_lib.system.sandbox.run import ProcessResult
from pitbird.tasks_lib.system.workspace import python_path

INSTRUCTION_FILES = ("AGENTS.md", "CLAUDE.md")
MAX_INSTRUCTION_BYTES = 32 << 10
COMMAND_SECONDS = 300  # its own 30 s would cut a test suite short
CONTEXT = {"context_window": 128_000}  # it needs one to compact by, and knows none for most endpoints' models


class Mini(cli.AgentCli):
    name, title = "mini", "mini-swe-agent"
    install = "pipx install mini-swe-agent"
    host = cli.Host("MODEL_BASE_URL", None, "MODEL_API_KEY")
    version_arguments = ("--help",)  # its first line has the version
    project_files = ("AGENTS.md",)

    def accepted_keys(self, settings: ArmSettings) -> tuple[str, ...]:
        return tuple(key for key in super().accepted_keys(settings) if key != "mcp_servers")

    def launch(self, arm: AgentArm, context: cli.LaunchContext) -> cli.Launch:
        request = {"api_base": f"{context.url}/v1", "api_key": context.token, "max_retries": 0}
        effort = {"extra_body": {"reasoning_effort": arm.effort}} if arm.effort else {}
        settings = {
            "run": {"task": "\n\n".join([context.prompt, *self._instructions(arm, context)])},
            "model": {"model_name": f"openai/{arm.model}", "model_kwargs": request | effort} | CONTEXT,
            "environment": {"timeout": COMMAND_SECONDS, "env": {"PYTHONPATH": python_path(context.tree)}},
        }
        path = context.home / "pitbird-mini.yaml"
        path.write_text(json.dumps(settings, ensure_ascii=False), encoding="utf-8")
        env = {
            "PYTHONPATH": "",  # the workspace could hold a package that mini itself imports
            "MSWEA_CONFIGURED": "true",
            "MSWEA_SILENT_STARTUP": "1",
            "MSWEA_COST_TRACKING": "ignore_errors",
            "MSWEA_MODEL_RETRY_STOP_AFTER_ATTEMPT": str(1 + cli.CLI_RETRIES),
            "LITELLM_LOCAL_MODEL_COST_MAP": "True",
            "TYPER_STANDARD_TRACEBACK": "1",
        }
        return cli.Launch(["--yolo", "--exit-immediately", "--cost-limit=0", "-c", "mini.yaml", "-c", str(path)], env)

    def _instructions(self, arm: AgentArm, context: cli.LaunchContext) -> list[str]:
        """It reads no instruction file by itself."""
        files = (context.tree / name for name in INSTRUCTION_FILES if arm.config or arm.in_repository)
        found = (file for file in files if file.is_file() and file.resolve().is_relative_to(context.tree))
        texts = ((file.name, file.read_bytes()[:MAX_INSTRUCTION_BYTES].decode(errors="replace")) for file in found)
        return [f"The repository's {name} says:\n\n{text}" for name, text in texts][:1]

    def read_ending(self, result: ProcessResult) -> cli.Ending:
        if result.status:
            return cli.Ending(error=f"mini ended with: {result.stderr[-500:].strip() or result.tail}", reported=False)
        return cli.Ending()
