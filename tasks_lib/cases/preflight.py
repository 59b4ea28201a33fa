"""Checks of a suite against its arms and this machine, before any money is spent."""

from collections.abc import Collection, Iterable, Iterator, MutableMapping, Sequence

from msgspec.structs import replace

from pitbird.tasks_lib.cases.installed_copies import installed_answers
from pitbird.tasks_lib.cases.prompts import MAX_PROMPT_BYTES
from pitbird.tasks_lib.config.reading import Config
from pitbird.tasks_lib.grading.functions import CheckFunctions
from pitbird.tasks_lib.grading.replies import grade
from pitbird.tasks_lib.model import AgentArm, Arm, Case, CodeCase, CommitCase, PitbirdError, PromptCase
from pitbird.tasks_lib.system.figures import some
from pitbird.tasks_lib.system.sandbox.run import working_kind
from pitbird.tasks_lib.system.secrets import find_secret
from pitbird.tasks_lib.system.workspace import FILE_MODES, workspace


def preflight(by_id: MutableMapping[str, Case], arms: Sequence[Arm], config: Config) -> list[str]:
    """Prove that the cases can be asked and graded here, and withhold their secret files. Returns notes."""
    cases, agents = by_id.values(), [arm for arm in arms if isinstance(arm, AgentArm)]
    if agents and (odd := next((case for case in cases if case.tools or case.response_format), None)):
        field = "tools" if odd.tools else "response_format"
        raise PitbirdError(f"case {odd.id}", f"an agent cannot be given `{field}`", "Run it on API arms only.")
    for case in cases if len(agents) < len(arms) else ():
        if isinstance(case, CodeCase) and len(case.messages[0]["content"]) > 2 * MAX_PROMPT_BYTES:
            fix = "Trim the fixture, or run it on agents only."
            raise PitbirdError(f"case {case.id}", "its files are too large for a prompt", fix)
    prove_gradable(cases, arms, config)
    mined = [case for case in cases if isinstance(case, CommitCase)] if agents else []
    can_hide = not mined or working_kind(config.sandbox.kind) != "landlock"
    if not can_hide and (copies := next(filter(None, map(installed_answers, mined)), None)):
        fix = "Install bubblewrap, which can hide it, or install the project with `pip install -e .` in its place."
        raise PitbirdError(copies[0], "this installed copy holds a case's answer, and an agent could read it", fix)
    guarded = {case.id: case for case in _with_secrets_withheld(mined, config)}
    names = sorted({name for case in guarded.values() for name in case.withheld})
    by_id.update(guarded)
    return [f"Withheld from agents, as they seem to hold secrets: {some(names, 10)}."] if names else []


def prove_gradable(cases: Collection[Case], arms: Iterable[Arm], config: Config) -> None:
    """Check that each `python` check loads, that a sandbox works, and that one case's reference passes in it."""
    for function in {case.python for case in cases if isinstance(case, PromptCase) and case.python}:
        CheckFunctions(config.root, config.sandbox, arms).prove(function)
    tested = [case for case in cases if isinstance(case, CodeCase) and case.runs_code]
    if tested:
        working_kind(config.sandbox.kind)
    if case := next((case for case in tested if case.reference), None):
        theirs = grade(case, case.reference_reply, config.sandbox)
        if theirs.outcome != "pass":
            fix = f"Install what its tests need on this machine, or mine again. They ended with:\n{theirs.detail}"
            raise PitbirdError(f"case {case.id}", "its own reference fails here, so every model would", fix)


def _with_secrets_withheld(cases: list[CommitCase], config: Config) -> Iterator[CommitCase]:
    """Mark the files that an agent must not see. It can read the whole tree, and not only the prompt."""
    secret: dict[tuple[str, str], bool] = {}
    for case in cases:
        with workspace(case.start, case.objects) as space:
            files = [(name, entry.sha) for name, entry in space.entries(case.start).items() if entry.mode in FILE_MODES]
            fresh = [file for file in files if file not in secret]
            for at in range(0, len(fresh), 500):
                batch = fresh[at : at + 500]
                for file, content in zip(batch, space.blobs(sha for _, sha in batch), strict=True):
                    secret[file] = bool(find_secret(content, config.secrets.allow, file[0]))
        yield replace(case, withheld=tuple(name for name, sha in files if secret[name, sha]))
