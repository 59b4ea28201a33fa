"""Planning a regrade: a run of its own, with an old one's replies and today's checks."""

import dataclasses
from collections.abc import Sequence
from datetime import UTC, datetime
from itertools import islice

from msgspec.structs import replace

from pitbird.tasks_lib.cases.preflight import prove_gradable
from pitbird.tasks_lib.config.case_table import rooted
from pitbird.tasks_lib.config.reading import Config
from pitbird.tasks_lib.jobs import job_of
from pitbird.tasks_lib.model import PitbirdError
from pitbird.tasks_lib.runs.folder import Run
from pitbird.tasks_lib.runs.ledger import Graded
from pitbird.tasks_lib.runs.lookup import new_run_id


def regraded(old: Run, config: Config, case: Sequence[str] = ()) -> Run:
    """Write the new run's folder. A case that now asks something else is left out."""
    request = dataclasses.replace(old.plan.request, case=old.plan.request.case + rooted(case, config.root))
    plan = replace(old.plan, request=request)
    job, suite = job_of(plan), config.suites.get(plan.suite)
    cases = job.cases_to_regrade(old.cases, config)
    if not cases:
        fix = "Start a new run."
        raise PitbirdError(plan.suite, "every case has changed or gone, so no stored reply answers one", fix)
    kept = set(cases)
    left_out = plan.case_count - len(cases)
    notes = (f"Left out {left_out} cases whose input has changed or gone.",) if left_out else ()
    fresh = replace(
        plan,
        run_id=new_run_id(config.home),
        started_at=datetime.now(UTC),
        kind="regrade",
        parents_night=None,
        rule=job.regrade_rule,
        parent=plan.parent if plan.kind == "regrade" else old.id,
        planned=dict.fromkeys(plan.planned, len(cases) * plan.repeats),
        notes=notes,
        extended_at=tuple(len(kept.intersection(islice(old.cases, size))) for size in plan.extended_at),
        compare=suite.compare if suite else plan.compare,
        gate=config.gate,
        sandbox=config.sandbox,
    )
    prove_gradable(cases.values(), plan.arms, config)
    run = Run(config.home, fresh.run_id)
    with old.locked(), old.journal() as source:
        old.require_whole_journal(source)
        run.folder.mkdir(parents=True)
        with run.journal() as journal:
            for _, event in source.events():
                if event.key.case_id in kept and not (isinstance(event, Graded) and source.reply(event.key)):
                    journal.write(event)
    run.save_reviews([review for review in old.reviews if review.case_id in kept])
    return Run.create(config.home, fresh, cases.values())
