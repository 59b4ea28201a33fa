"""How an agent is set to work on mined cases: as people use it, and not as narrowly as a canary does."""

from msgspec.structs import replace

from pitbird.tasks_lib.model import AgentArm, Case, CommitCase, digest

LIMITS = {"max_turns": 60, "trial_budget_usd": 2.0, "trial_tokens": 750_000, "timeout": 1800}
TASK = """Make this change to the repository in the current folder.

{instruction}

Edit the files yourself, and change only what is needed. Nobody can answer questions.{testing}"""
TESTING = """

Run tests with `{command}`{files}. They need no network. Your change is graded by the existing tests, and by ones that \
you may not see."""


def for_a_repository(arm: AgentArm) -> AgentArm:
    """A limit that the user set stays."""
    limits = {name: LIMITS[name] for name in arm.unset_limits}
    return replace(arm, in_repository=True, settings_hash=digest(arm.settings_hash, limits), **limits)


def task_for(arm: AgentArm, case: Case) -> str:
    if not (arm.in_repository and isinstance(case, CommitCase)):
        return case.asked_by(arm).prompt
    files = ", where {tests} stands for the files or packages to test" * ("{tests}" in (case.test or ""))
    testing = TESTING.format(command=case.test, files=files) if case.test else ""
    return TASK.format(instruction=case.instruction, testing=testing)
