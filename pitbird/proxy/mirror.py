"""Comparing the two endpoints in the background, from a bounded queue and within a daily budget."""

import asyncio
import logging
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial

from msgspec.structs import replace

from pitbird.proxy.daily_budget import DailyBudget
from pitbird.proxy.upstream import Upstream
from pitbird.tasks_lib.arms.clients import GUARDED_RETRIES, apply_client, guarded
from pitbird.tasks_lib.arms.faults import with_faults
from pitbird.tasks_lib.arms.output_limit import users_limit
from pitbird.tasks_lib.arms.responses import SentRequest, read_response
from pitbird.tasks_lib.arms.wire.chat import from_events, request_case
from pitbird.tasks_lib.cases.traffic.format import UnusableError
from pitbird.tasks_lib.grading.agreement import grade_against_primary, grade_standalone
from pitbird.tasks_lib.model import Arm, Attempt, Case, Grade, Json, Reason, Trial
from pitbird.tasks_lib.rollout.records import Recorder
from pitbird.tasks_lib.rollout.stages import Rollout, Stage
from pitbird.tasks_lib.runs.calls import BudgetedCall, backoff
from pitbird.tasks_lib.runs.ledger import Tally
from pitbird.tasks_lib.runs.rows import trial_row, without_text
from pitbird.tasks_lib.system.secrets import secret_among

QUEUE_BYTES = 64 << 20
NO_LIMIT = {"max_tokens": None}  # the caller got this reply as it was, so it is the reference even at its limit

logger = logging.getLogger("pitbird.proxy")


@dataclass
class Exchange:
    """One live request, and what each side has said to it so far."""

    stage: Stage
    at: datetime
    request: Json
    size: int
    candidate: list[Attempt] = field(default_factory=list)
    primary: list[Attempt] = field(default_factory=list)
    second_opinion: list[Attempt] = field(default_factory=list)
    primary_bytes: tuple[bytes, bool, float] | None = None  # as the caller got them, whether streamed, and the seconds


class Mirror:
    def __init__(self, rollout: Rollout, primary: Upstream, candidate: Upstream, clock: Callable[[], datetime]) -> None:
        self.rollout, self.primary, self.candidate, self.clock = rollout, primary, candidate, clock
        self.recorder, self.counts = Recorder(rollout), Counter[str]()
        self.queue: asyncio.Queue[Exchange] = asyncio.Queue(rollout.settings.queue)
        self._queued_bytes = 0
        self.budget = DailyBudget(rollout, clock)

    def offer(self, exchange: Exchange) -> None:
        if self.queue.full() or self._queued_bytes + exchange.size > QUEUE_BYTES:
            self.counts["dropped_queue_full"] += 1
            self.record(exchange)
        else:
            self._queued_bytes += exchange.size
            self.queue.put_nowait(exchange)

    async def work(self) -> None:
        while True:
            exchange = await self.queue.get()
            try:
                await self._compare(exchange)
            except UnusableError:
                self.counts["not_comparable"] += 1
            except Exception as error:
                logger.error("A comparison failed: %s", type(error).__name__)  # its text could quote the request
            finally:
                self._queued_bytes -= exchange.size
                self.queue.task_done()

    async def _compare(self, exchange: Exchange) -> None:
        if not exchange.candidate and secret_among(exchange.request, self.rollout.config.secrets.allow):
            self.counts["secrets"] += 1
            return
        case = request_case(exchange.request)
        if not exchange.candidate:
            await self._shadow(exchange, case)
        if exchange.primary_bytes:
            body, streamed, seconds = exchange.primary_bytes
            sent = SentRequest(exchange.request | {"model": self.primary.arm.model} | NO_LIMIT, at=exchange.at)
            answered = read_response(self.primary.arm, sent, 200, {}, from_events(body) if streamed else body)[0]
            exchange.primary.append(replace(answered, seconds=seconds))
        if not exchange.primary:
            await self._ask_primary(exchange, case, exchange.primary)
        # A second call costs money, so it is made only while disagreement is high enough for it to matter.
        disagreed, agreed = self.counts["soft_fail"], self.counts["pass"]
        doubtful = disagreed > self.rollout.gate.disagreement / 4 * (agreed + disagreed)
        if doubtful and case.tools and exchange.primary and exchange.candidate:
            await self._ask_primary(exchange, case, exchange.second_opinion)
        self.record(exchange, case)

    async def _shadow(self, exchange: Exchange, case: Case) -> None:
        """Ask the candidate under seeded faults, as in `pitbird shadow`, and with the guarded client's retries."""
        faults, timeout = self.rollout.config.faults, self.rollout.settings.candidate_timeout
        call = partial(self._ask, self.candidate, exchange, case, timeout, exchange.candidate)
        for number in range(1, GUARDED_RETRIES + 2):
            if not (attempt := await with_faults(call, case.id, number, faults, timeout)):
                exchange.candidate.clear()
                return
            exchange.candidate.append(apply_client(guarded, attempt, case.tools))
            failure = exchange.candidate[-1].failure
            if not failure or failure.then != "retry" or number > GUARDED_RETRIES:
                return
            await asyncio.sleep(min(backoff(failure, number), 2))

    async def _ask_primary(self, exchange: Exchange, case: Case, attempts: list[Attempt]) -> None:
        if attempt := await self._ask(self.primary, exchange, case, self.primary.arm.timeout, attempts):
            attempts.append(attempt)
        else:
            attempts.clear()

    async def _ask(
        self, side: Upstream, exchange: Exchange, case: Case, timeout: float, cut: list[Attempt]
    ) -> Attempt | None:
        """Call within today's budget. Attempts that ran into pitbird's own output limit are added to `cut`."""
        call, own_limit = BudgetedCall(self.budget.today(), side.limit, case), not users_limit(side.arm, case)
        while attempt := await call.attempt(lambda limit, _: side.ask(exchange.request, limit, own_limit, timeout)):
            if not attempt.needs_more_tokens:
                return attempt
            cut.append(attempt)
        self.counts["dropped_budget"] += 1
        return None

    def record(self, exchange: Exchange, case: Case | None = None) -> None:
        """Write the rows of a request that the candidate was asked. No text of a request or a reply goes into them."""
        if not exchange.candidate:
            return
        rollout, ignore = self.rollout, self.rollout.gate.ignore_arguments
        reference = exchange.primary[-1].reply if exchange.primary else None
        case = case or request_case(exchange.request)

        def compared(attempt: Attempt) -> Grade:
            own = _own_grade(attempt)
            if not exchange.primary and own.outcome in ("pass", "unchecked"):
                return Grade("unchecked", Reason.NOT_COMPARED)
            return grade_against_primary(own, attempt.reply, reference, ignore, case.tools)

        def row(arm: Arm, attempts: list[Attempt], grade: Callable[[Attempt], Grade]) -> Trial:
            tally, last = Tally.of(attempts, exchange.at), attempts[-1]
            return without_text(trial_row("", rollout.name, arm, case, 0, tally, last, grade(last)))

        trials = [row(rollout.candidate, exchange.candidate, compared)]
        trials += [row(rollout.primary, exchange.primary, _own_grade)] if exchange.primary else []
        trials += [row(rollout.second_opinion, exchange.second_opinion, compared)] if exchange.second_opinion else []
        self.counts[trials[0].outcome] += 1
        try:
            self.recorder.write(exchange.stage, trials, exchange.at)
            if rollout.settings.keep_bodies_days:
                self.recorder.keep_body(exchange.request, reference, exchange.at)
        except OSError as error:
            self.counts["unrecorded"] += 1
            logger.error("A request was not recorded: %s", error)


def _own_grade(attempt: Attempt) -> Grade:
    reason = attempt.failure.reason if attempt.failure else Reason.NO_REPLY
    return grade_standalone(attempt.reply) if attempt.reply else Grade("error", reason)
