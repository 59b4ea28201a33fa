"""A shadow run: recorded requests, replayed to a candidate under faults and gated against the primary's replies."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import msgspec
from msgspec.structs import replace

from pitbird.tasks_lib.arms.clients import GUARDED_RETRIES, apply_client, load_client
from pitbird.tasks_lib.arms.faults import with_faults
from pitbird.tasks_lib.arms.kinds import recorded_arm
from pitbird.tasks_lib.arms.wire.parts import given
from pitbird.tasks_lib.cases.store import CaseStore
from pitbird.tasks_lib.config.reading import Config
from pitbird.tasks_lib.config.suites import Suite
from pitbird.tasks_lib.grading.agreement import grade_against_primary, grade_standalone
from pitbird.tasks_lib.grading.checks.json_schema import json_in
from pitbird.tasks_lib.grading.checks.tool_call import CallsTools, ExpectedCall
from pitbird.tasks_lib.grading.tools import arguments_of
from pitbird.tasks_lib.jobs.job import Job, Tables, Work
from pitbird.tasks_lib.jobs.replay import read_traffic
from pitbird.tasks_lib.model.arm import AnyArm, ApiArm, Arm
from pitbird.tasks_lib.model.case import Case
from pitbird.tasks_lib.model.errors import PitbirdError
from pitbird.tasks_lib.model.plan import Request
from pitbird.tasks_lib.model.record import Json
from pitbird.tasks_lib.model.trial import Attempt, Grade, Key, Reply
from pitbird.tasks_lib.model.verdict import Result, Verdict
from pitbird.tasks_lib.rules.gate import GateArms, ProseReview, gate
from pitbird.tasks_lib.rules.marks import SAME, Pair, judge_marks
from pitbird.tasks_lib.runs.engine import Runner
from pitbird.tasks_lib.runs.folder import Run
from pitbird.tasks_lib.runs.lane import Call
from pitbird.tasks_lib.runs.ledger import Graded
from pitbird.tasks_lib.runs.machine import Machine
from pitbird.tasks_lib.system.lenient_json import as_dict


class ShadowJob(Job):
    rule = regrade_rule = "gate"
    shows_consistency = False
    replays_traffic = True

    @classmethod
    def plan_work(cls, request: Request, suite: Suite, arms: Sequence[AnyArm], config: Config) -> Work:
        """Read the traffic. The first arm is the primary or, if there is only one, the recorded replies are."""
        load_client(request.client or "", config.root)
        if agent := next((arm for arm in arms if not isinstance(arm, ApiArm)), None):
            raise PitbirdError(f"arm {agent.name}", "an agent cannot answer recorded requests", "Use API arms.")
        if worded := next((arm for arm in arms if arm.case), None):
            problem = "its `case` table cannot apply to recorded requests"
            raise PitbirdError(f"arm {worded.name}", problem, "Use an arm that has none.")
        if (request.repeats or 1) > 1:
            raise PitbirdError("--repeats", "a replayed request counts once", "Leave it out, and record more requests.")
        traffic = read_traffic(suite.path, config.secrets.allow)
        again = [arms[0].as_second_opinion()] if arms[1:] and not request.primary_once else []
        if not arms[1:]:
            why = "no reply is recorded; name the primary too, as the first --arm or --model"
            traffic.leave_out(lambda case: not case.recorded, why)
            arms = [recorded_arm(), *arms]
        if not traffic.cases:
            fix = " ".join(traffic.notes) or "The file is empty."
            raise PitbirdError(suite.path, "no request here can be replayed", fix)
        candidates = [replace(arm, retries=_client_retries(request)) for arm in arms[1:]]
        return Work([arms[0], *candidates, *again], arms[0].name, traffic.cases.shuffled(), 1, traffic.notes)

    def arms_on_resume(self, today: Sequence[Arm]) -> Sequence[Arm]:
        retries = _client_retries(self.plan.request)
        return [replace(arm, retries=retries) if arm.name in self.plan.candidates else arm for arm in today]

    def cases_to_regrade(self, cases: CaseStore, config: Config) -> CaseStore:
        return cases

    def wrap_call(self, arm: Arm, call: Call, root: Path) -> Call:
        if arm.name not in self.plan.candidates:
            return call
        client, faults = load_client(self.plan.request.client or "", root), self.plan.faults

        async def shadowed(case: Case, number: int, limit: int) -> Attempt:
            attempt = await with_faults(lambda: call(case, number, limit), case.id, number, faults, arm.timeout)
            return apply_client(client, attempt, case)

        return shadowed

    def keeps_errors(self, arm: str) -> bool:
        return arm in self.plan.candidates

    def grades_later(self, arm: str) -> bool:
        return arm != self.plan.baseline

    async def grade(self, machine: Machine, case: Case, reply: Reply) -> Grade:
        return grade_standalone(reply, case)

    async def after_stage(self, runner: Runner) -> None:
        """Grade the other arms' trials, now that the primary's replies are in."""
        journal, ignore = runner.journal, self.plan.gate.ignore_arguments
        for key in [key for key in journal.ledger.trials if self.grades_later(key.arm)]:
            reply, before, case = journal.reply(key), journal.grade(key), runner.cases[key.case_id]
            if own := grade_standalone(reply, case) if reply else before:
                primary = journal.reply(key._replace(arm=self.plan.baseline or ""))
                final = grade_against_primary(own, reply, primary, case, ignore)
                if final != before:
                    journal.write(Graded(key, final))

    def judge(self, run: Run, tables: Tables) -> list[Verdict]:
        plan, verdicts = self.plan, []
        for arms in (GateArms.of(plan, name) for name in plan.candidates):
            seen, causes = tables.requests(arms)
            marked = {review.case_id: review.mark for review in run.reviews if review.arm == arms.candidate}
            pairs = self.review_pairs(run, tables, arms.candidate)
            marks = judge_marks(
                [marked.get(pair.case.id) if pair.needs_a_mark else SAME for pair in pairs], plan.compare
            )
            verdict = gate(arms.candidate, seen, plan.gate, causes=causes, review=ProseReview(marks))
            evidence = replace(verdict.evidence, client=plan.request.client, faults=tables.faults(arms))
            verdicts.append(replace(verdict, evidence=evidence))
        return verdicts

    def review_pairs(self, run: Run, tables: Tables, arm: str) -> list[Pair]:
        return self._pairs(run.cases.only(tables.prose_cases(arm)).values(), tables, arm)

    def resume_could_matter(self, results: Iterable[Result]) -> bool:
        return "hold" in results

    def checks_to_keep(self, run: Run, case: Case) -> Json:
        """The calls that the primary made, or the fields of its JSON."""
        with run.journal() as journal:
            reply = journal.reply(Key(self.plan.baseline or "", case.id, 1))
        if reply and not reply.tool_calls and (fields := as_dict(json_in(reply.text))):
            return {"fields": fields} | given(case.request_options or {}, "response_format")
        if not case.tools:
            return {}
        calls = tuple(ExpectedCall(call.name, arguments_of(call)) for call in reply.tool_calls) if reply else ()
        return dict(msgspec.to_builtins(CallsTools(calls)))


def _client_retries(request: Request) -> int:
    return 0 if request.client == "blind" else GUARDED_RETRIES
