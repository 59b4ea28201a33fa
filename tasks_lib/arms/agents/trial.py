"""One attempt by an agent: a fresh workspace, the CLI in a sandbox, and its edits as a patch."""

import asyncio
import dataclasses

from msgspec.structs import replace

from pitbird.tasks_lib.arms.agents.clis import cli_of
from pitbird.tasks_lib.arms.agents.clis.cli import Ending, LaunchContext
from pitbird.tasks_lib.arms.agents.install import needed_files, program
from pitbird.tasks_lib.arms.agents.own_project import lend_project
from pitbird.tasks_lib.arms.agents.relay import Relay, relay_for
from pitbird.tasks_lib.arms.agents.repository_work import task_for
from pitbird.tasks_lib.arms.credentials import credentials, from_env
from pitbird.tasks_lib.arms.prices import UNKNOWN_PREMIUM, cost_of
from pitbird.tasks_lib.cases.installed_copies import installed_answers
from pitbird.tasks_lib.grading.applying import MAX_PATCH_BYTES
from pitbird.tasks_lib.grading.checkouts import SetupError, set_up
from pitbird.tasks_lib.model.arm import AgentArm
from pitbird.tasks_lib.model.case import Case, CodeCase, CommitCase
from pitbird.tasks_lib.model.reasons import Reason
from pitbird.tasks_lib.model.settings import SandboxSettings
from pitbird.tasks_lib.model.trial import Attempt, Failure, Reply, Usage, credible, unbilled
from pitbird.tasks_lib.system.sandbox.run import ProcessResult, SandboxCommand, SandboxError, run_confined
from pitbird.tasks_lib.system.secrets import redact
from pitbird.tasks_lib.system.workspace import GitError, Workspace, workspace

RAW_CHARS = 2_000_000


def attempt(arm: AgentArm, case: Case, sandbox: SandboxSettings) -> Attempt:
    """Make one attempt. It blocks, and runs an event loop of its own for the relay."""
    code = case if isinstance(case, CodeCase) else None
    start, objects = (code.start, code.objects) if code else ("", None)
    try:
        with workspace(start, *filter(None, (objects, arm.config_objects))) as space:
            _lay_out(space, arm, code, sandbox)
            return asyncio.run(_run(space, arm, task_for(arm, case), code, sandbox))
    except SandboxError as error:
        return unbilled(Failure(Reason.SANDBOX, str(error), "stop_arm"))
    except (SetupError, GitError) as error:
        reason = Reason.SETUP_FAILED if isinstance(error, SetupError) else Reason.WORKSPACE
        return unbilled(Failure(reason, str(error), "give_up"))


def _lay_out(space: Workspace, arm: AgentArm, code: CodeCase | None, sandbox: SandboxSettings) -> None:
    config = space.entries(arm.config_tree) if arm.config_tree else {}
    overlay = {path.removeprefix("work/"): entry for path, entry in config.items() if path.startswith("work/")}
    if code:
        set_up(space, code, space.replace(code.start, dict.fromkeys(code.withheld) | overlay), sandbox)
    else:
        space.check_out(space.replace(space.sha("mktree"), overlay))
        lend_project(space, arm)
    if len(overlay) < len(config):
        space.git("read-tree", "--reset", "-u", f"{arm.config_tree}:home", tree=space.home, index=space.folder / "home")


async def _run(
    space: Workspace, arm: AgentArm, prompt: str, code: CodeCase | None, sandbox: SandboxSettings
) -> Attempt:
    before = space.snapshot() if code else None
    async with relay_for(arm, space.root / "relay") as relay:
        assert relay.address
        url = f"http://127.0.0.1:{relay.address.port}"
        context = LaunchContext(url, relay.token, space.tree, space.home, sandbox.kind != "none", prompt)
        how = cli_of(arm).launch(arm, context)
        argv = (str(program(arm)), *how.arguments)
        command = SandboxCommand(
            argv,
            space,
            repo=code.repository if code else arm.project,
            read=needed_files(argv),
            env=arm.env | {name: from_env(arm, name) for name in arm.pass_env} | how.env,
            stdin=prompt.encode(),
            network=arm.network,
            relay=relay.address if arm.base_url else None,
            timeout=arm.timeout,
            hide=installed_answers(code) if isinstance(code, CommitCase) else (),
        )
        result = await asyncio.to_thread(run_confined, command, sandbox)
        # A CLI may exit on a stream's last event, just before the stream ends.
        for _ in range(0 if result.limit else 20):
            await asyncio.sleep(0.05 * bool(relay.silence))
        return _attempt_of(result, relay, space, before)


def _attempt_of(result: ProcessResult, relay: Relay, space: Workspace, before: str | None) -> Attempt:
    arm = relay.arm
    waiting = bool(arm.base_url) and (not relay.turns or relay.silence > arm.timeout / 3)
    stalled = result.limit == Reason.TIME_LIMIT and waiting
    keys = credentials(arm)
    stdout, stderr = (redact(stream.encode(), keys).decode() for stream in (result.stdout, result.stderr))
    result = dataclasses.replace(result, stdout=stdout, stderr=stderr)
    ending = cli_of(arm).read_ending(result)
    edits = _edits(space, before, keys) if before else None
    outcome = _outcome(result, ending, relay, stalled, bool(edits))
    usage, cost = _bill(relay, ending)
    at_most = UNKNOWN_PREMIUM * relay.charged if usage and cost is None and relay.charged else None
    made = Attempt(usage=usage, cost=cost, at_most=at_most, seconds=result.seconds, raw=result.output[-RAW_CHARS:])
    if isinstance(outcome, Failure):
        return replace(made, failure=outcome)
    turns = ending.turns or relay.turns or None
    outcome = outcome if before else replace(outcome, text=outcome.text.removesuffix("\n"))  # print() adds it
    reply = replace(outcome, edits=edits, turns=turns, served_model=relay.served_model, cli_version=arm.cli_version)
    return replace(made, reply=reply)


def _bill(relay: Relay, ending: Ending) -> tuple[Usage | None, float | None]:
    """Take usage and cost from the relay, or from the CLI if it went round the relay, as it does to reach Bedrock."""
    arm = relay.arm
    if not relay.turns and (ending.usage or ending.cost):
        own = None if arm.list_priced and ending.cost else cost_of(ending.usage, arm.price)
        return ending.usage, credible(own or ending.cost)
    metered = bool(arm.base_url) and not relay.unmetered and not relay.silence
    cost = relay.cost if metered else None
    return relay.usage if metered else None, credible(ending.cost if cost is None and not arm.price else cost)


def _edits(space: Workspace, before: str, keys: list[str]) -> bytes:
    try:
        return redact(space.diff(before, space.snapshot(), "--binary")[: MAX_PATCH_BYTES + 1], keys)
    except GitError as error:  # it left something that git cannot read; the grader will find that this does not apply
        return str(error).encode()


def _outcome(result: ProcessResult, ending: Ending, relay: Relay, stalled: bool, edited: bool) -> Reply | Failure:
    """A reply for what the model or its CLI did, limits included; a failure for what the service did."""
    cli = cli_of(relay.arm)
    if ending.refused:
        return Reply(ending.text, finish="refused")
    if relay.limit or (ending.limit and not ending.error):
        return Reply(ending.text, limit=relay.limit or ending.limit)
    if relay.last_error and (ending.error or result.limit or not relay.turns or not cli.reports_errors):
        return relay.last_error
    if stalled:
        return Failure(Reason.TIMEOUT, f"the endpoint left the agent waiting until its {relay.arm.timeout:g} s were up")
    if result.limit:
        return Reply(ending.text, limit=result.limit)
    if not ending.error:
        return Reply(ending.text)
    if found := cli.explain(relay.arm, ending, result, edited):
        return found
    return Failure(Reason.AGENT_FAILED, ending.error[-600:], "retry" if relay.turns else "give_up")
