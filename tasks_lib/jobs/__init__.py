"""The jobs that a run can do, one to a file, and planning a run for one. No other code tells them apart."""

from pitbird.tasks_lib.config.schema import SuiteSettings
from pitbird.tasks_lib.jobs.job import Job
from pitbird.tasks_lib.model import Plan, Request, listed

JOBS = {"compare": "compare.CompareJob", "drift": "drift.DriftJob", "gate": "shadow.ShadowJob"}  # by their rules


def job_for_rule(rule: str) -> type[Job]:
    kind: type[Job] = listed(__name__, JOBS[rule])[0]
    return kind


def job_for_request(request: Request, suite: SuiteSettings) -> type[Job]:
    return job_for_rule("gate" if request.client else request.rule or suite.rule)


def job_of(plan: Plan) -> Job:
    return job_for_rule(plan.rule)(plan)
