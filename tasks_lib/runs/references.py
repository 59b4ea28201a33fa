"""Telling a case that is broken on this machine, by its reference, from one that every arm fails."""

import asyncio
from collections import defaultdict

from pitbird.tasks_lib.model import FAILED, CodeCase, Grade, Key, Reason
from pitbird.tasks_lib.runs.engine import Runner
from pitbird.tasks_lib.runs.ledger import Graded

LIMITS = (Reason.TIME_LIMIT, Reason.MEMORY_LIMIT, Reason.OUTPUT_LIMIT, Reason.PROCESS_LIMIT)
OF_AN_AGENT = (Reason.TURN_LIMIT, Reason.BUDGET_LIMIT, Reason.TOOL_DENIED, Reason.AGENT_FAILED)  # in a test's place
FROM_RUNNING_IT = (Reason.TESTS_FAILED, Reason.CHECK_FAILED, Reason.TAMPERED, *LIMITS, *OF_AN_AGENT)


async def excuse_broken_cases(runner: Runner, references: dict[str, Grade]) -> None:
    """Make failures errors where the reference fails too. The replies stay, for a resume to grade again.

    `references` keeps their grades, so that each is tried once.
    """
    testable = {c.id: c for c in runner.cases.values() if isinstance(c, CodeCase) and c.reference and c.runs_code}
    failed: defaultdict[str, list[Key]] = defaultdict(list)
    for key, tally in runner.ledger.trials.items() if testable else ():
        if tally.outcome == "pass":
            testable.pop(key.case_id, None)
        elif tally.outcome in FAILED and tally.reason in FROM_RUNNING_IT:
            failed[key.case_id].append(key)
    new = [case for case in testable.values() if case.id in failed and case.id not in references]
    grades = await asyncio.gather(*(runner.grade(case, case.reference_reply) for case in new))
    references.update(zip((case.id for case in new), grades, strict=True))
    for case_id in testable.keys() & failed.keys():
        if references[case_id].outcome != "pass":
            _excuse(runner, references[case_id], failed[case_id])


def _excuse(runner: Runner, theirs: Grade, keys: list[Key]) -> None:
    detail = f"every arm fails this case, and so does its reference ({theirs.reason}): {theirs.detail}"
    for key in keys:
        ours = runner.journal.grade(key)
        assert ours
        runner.journal.write(Graded(key, Grade("error", Reason.BROKEN_CASE, detail, ours.patch, ours.diff)))
