"""A user's own program, given by an arm's `command`. Its output is its reply, and its exit status says if it failed."""

from pitbird.tasks_lib.arms.agents.clis.cli import RELAY_KEYS, SANDBOX_KEYS, AgentCli, Ending, Launch, LaunchContext
from pitbird.tasks_lib.arms.failures import AUTH, QUOTA, RATE, cause_of
from pitbird.tasks_lib.arms.wire.errors import ApiError
from pitbird.tasks_lib.config.schema import ArmSettings
from pitbird.tasks_lib.model import AgentArm, Failure, Reason, Reply
from pitbird.tasks_lib.system.sandbox.run import ProcessResult


class Command(AgentCli):
    name, title = "command", "a `command`"
    reports_errors = False

    def describe(self, settings: ArmSettings) -> str:
        return self.title if settings.base_url else f"{self.title} with no `base_url`"

    def accepted_keys(self, settings: ArmSettings) -> tuple[str, ...]:
        return (*SANDBOX_KEYS, *RELAY_KEYS) if settings.base_url else SANDBOX_KEYS

    def has_network(self, settings: ArmSettings) -> bool:
        return super().has_network(settings) or (settings.network is None and not settings.base_url)

    def launch(self, arm: AgentArm, context: LaunchContext) -> Launch:
        env = {"MODEL_NAME": arm.model}
        for prefix in ("MODEL", "OPENAI", "ANTHROPIC") if arm.base_url else ():
            url = context.url if prefix == "ANTHROPIC" else f"{context.url}/v1"
            env |= {f"{prefix}_BASE_URL": url, f"{prefix}_API_KEY": context.token}
        return Launch([word.replace("{model}", arm.model) for word in arm.command[1:]], env)

    def read_ending(self, result: ProcessResult) -> Ending:
        error = (result.tail or f"exit status {result.status}") if result.status else None
        return Ending(result.stdout[-200_000:], error)

    def explain(self, arm: AgentArm, ending: Ending, result: ProcessResult, edited: bool) -> Reply | Failure | None:
        """Classify its last line of stderr. That may quote the model, so it never stops the arm."""
        last = result.stderr.strip().rpartition("\n")[2][-600:]
        if not arm.base_url and (reason := cause_of(ApiError(400, last), (QUOTA, AUTH, RATE))):
            return Failure(Reason.AGENT_FAILED, last, "retry" if reason == RATE.reason else "give_up")
        return Reply(ending.text, limit=Reason.AGENT_FAILED) if edited else None
