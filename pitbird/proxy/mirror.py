"""Comparing the two endpoints in the background, from a bounded queue and within a daily budget."""

import asyncio
import logging
import random
from collections import Counter, defaultdict
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from functools import partial

import aiohttp
from msgspec.structs import replace

from pitbird.proxy.breaker import Breaker
from pitbird.proxy.daily_budget import DailyBudget
from pitbird.proxy.exchange import Exchange
from pitbird.proxy.upstream import Patient, Upstream
from pitbird.tasks_lib.arms.clients import GUARDED_RETRIES, apply_client, guarded
from pitbird.tasks_lib.arms.faults import with_faults
from pitbird.tasks_lib.arms.output_limit import OutputLimit, users_limit
from pitbird.tasks_lib.grading.agreement import grade_against_primary, grade_standalone
from pitbird.tasks_lib.model import Arm, Attempt, Grade, Json, Reason, Trial
from pitbird.tasks_lib.rollout.records import Recorder
from pitbird.tasks_lib.rollout.stages import Rollout, Stage
from pitbird.tasks_lib.rollout.volume import Volume, add_volume
from pitbird.tasks_lib.runs.calls import BudgetedCall, backoff
from pitbird.tasks_lib.runs.ledger import Tally
from pitbird.tasks_lib.runs.rows import trial_row, without_text
from pitbird.tasks_lib.system.secrets import secret_among

QUEUE_BYTES = 64 << 20
SECRET = "it holds a secret"
DROPPED = {"budget": "dropped_budget", "queue": "dropped_queue_full", "primary": "primary_failed"}
PROSE = (Reason.PROSE, Reason.SAME_PROSE)

logger = logging.getLogger("pitbird.proxy")


class Mirror:
    def __init__(self, rollout: Rollout, session: aiohttp.ClientSession, clock: Callable[[], datetime]) -> None:
        self.rollout, self.breaker = rollout, Breaker()
        self.primary = Upstream(rollout.primary, "primary", session)
        self.candidate = Upstream(rollout.candidate, "candidate", session, self.breaker)
        self.limits = {side: OutputLimit(side.arm) for side in (self.primary, self.candidate)}
        self.recorder, self.budget = Recorder(rollout), DailyBudget(rollout, clock)
        self.counts, self.volumes = (
            Counter[str](),
            defaultdict[str, Volume](Volume),
        )  # the latter by stage, until synced
        self.queue: asyncio.Queue[Exchange] = asyncio.Queue(rollout.settings.queue)
        self._queued_bytes, self._syncing = 0, asyncio.Lock()
        self._judged = Counter[tuple[bool, bool]]()  # by whether the primary wrote prose, and whether they disagreed
        self._workers = [asyncio.create_task(self._work()) for _ in range(rollout.candidate.slots)]

    async def sync(self) -> None:
        """Share the counts and the spending with the rollout's other proxies, and with its commands."""

        async def share() -> None:
            async with self._syncing:
                for stage_id in list(self.volumes):
                    await asyncio.to_thread(add_volume, self.rollout.folder, stage_id, self.volumes.pop(stage_id))
                await self.budget.sync()

        await asyncio.shield(share())  # or what was added to a file could be added again

    async def aclose(self) -> None:
        with suppress(TimeoutError):
            await asyncio.wait_for(self.queue.join(), 2)
        for worker in self._workers:
            worker.cancel()
        await asyncio.wait(self._workers)
        await self.sync()
        self.recorder.close()

    def leave_out(self, stage: Stage, why: str) -> None:
        self.counts["secrets" if why == SECRET else "not_comparable"] += 1
        self.volumes[stage.id].count_outside(why)

    def miss(self, exchange: Exchange, why: str) -> None:
        self.counts[DROPPED[why]] += 1
        self.volumes[exchange.stage.id].count_missed(exchange.at, why)

    def miss_for_want_of_a_key(self, stage: Stage, at: datetime) -> None:
        self.volumes[stage.id].count(at)
        self.volumes[stage.id].count_missed(at, "key")

    def is_due(self, exchange: Exchange) -> bool:
        """Whether to compare this request: by the stage's sample, and the pace of the budget."""
        if exchange.stage.stage == "promoted" and random.random() >= self.rollout.settings.promoted_sample:
            return False
        with suppress(OSError):
            if random.random() < self.budget.share_to_compare():
                return True
        self.miss(exchange, "budget")
        return False

    def offer(self, exchange: Exchange) -> None:
        if self.queue.full() or self._queued_bytes + exchange.size > QUEUE_BYTES:
            self.miss(exchange, "queue")
            exchange.sampled = False
            self.record(exchange)
        else:
            self._queued_bytes += exchange.size
            self.queue.put_nowait(exchange)

    async def _work(self) -> None:
        while True:
            exchange = await self.queue.get()
            try:
                await self._compare(exchange)
            except Exception as error:
                logger.error("A comparison failed: %s", type(error).__name__)  # its text could quote the request
            finally:
                self._queued_bytes -= exchange.size
                self.queue.task_done()

    async def _compare(self, exchange: Exchange) -> None:
        if not exchange.candidate:
            if secret_among(exchange.request, self.rollout.config.secrets.allow):
                return self.leave_out(exchange.stage, SECRET)
            await self._shadow(exchange)
        if not exchange.primary:
            await self._ask_primary(exchange, exchange.primary)
        if not (exchange.candidate and exchange.primary):
            self.miss(exchange, "budget")
        elif not exchange.primary[-1].reply:
            self.miss(exchange, "primary")
        else:
            self.volumes[exchange.stage.id].count_compared()
            if self._is_doubtful(exchange):
                await self._ask_primary(exchange, exchange.second_opinion)
        return self.record(exchange)

    def _is_doubtful(self, exchange: Exchange) -> bool:
        """A second call costs money, so it is made only while disagreement on this kind of reply could matter."""
        is_prose = _own_grade(exchange.primary[-1], exchange).reason == Reason.PROSE
        disagreed, agreed = self._judged[is_prose, True], self._judged[is_prose, False]
        return disagreed > self.rollout.gate.disagreement / 4 * (agreed + disagreed)

    async def _shadow(self, exchange: Exchange) -> None:
        """Ask the candidate under seeded faults, as in `pitbird shadow`, and with the guarded client's retries."""
        faults, timeout, case = self.rollout.config.faults, self.rollout.settings.candidate_timeout, exchange.case
        call = partial(self._ask, self.candidate, exchange, timeout, exchange.candidate)
        for number in range(1, GUARDED_RETRIES + 2):
            if not (attempt := await with_faults(call, case.id, number, faults, timeout)):
                exchange.candidate.clear()
                return
            exchange.candidate.append(apply_client(guarded, attempt, case))
            failure = exchange.candidate[-1].failure
            if not failure or failure.then != "retry" or number > GUARDED_RETRIES:
                return
            await asyncio.sleep(min(backoff(failure, number), 2))

    async def _ask_primary(self, exchange: Exchange, attempts: list[Attempt]) -> None:
        if attempt := await self._ask(self.primary, exchange, self.primary.arm.timeout, attempts):
            attempts.append(attempt)
        else:
            attempts.clear()

    async def _ask(self, side: Upstream, exchange: Exchange, timeout: float, cut: list[Attempt]) -> Attempt | None:
        """Call within today's budget. Attempts that ran into pitbird's own output limit are added to `cut`."""
        call = BudgetedCall(self.budget.today(), self.limits[side], exchange.case)
        changed, own_limit = _for_a_copy(exchange), not users_limit(side.arm, exchange.case)
        while attempt := await call.attempt(
            lambda limit, _: side.ask(exchange, changed, limit, own_limit, Patient(timeout))
        ):
            if not attempt.needs_more_tokens:
                return attempt
            cut.append(attempt)
        return None

    def record(self, exchange: Exchange) -> None:
        """Write the rows of a request that the candidate was asked. No text of a request or a reply goes into them."""
        if not exchange.candidate:
            return
        rollout, case, own = self.rollout, exchange.case, partial(_own_grade, exchange=exchange)
        reference = exchange.primary[-1].reply if exchange.primary else None

        def compared(attempt: Attempt) -> Grade:
            grade = own(attempt)
            if not exchange.primary and grade.outcome in ("pass", "unchecked"):
                return Grade("unchecked", Reason.NOT_COMPARED)
            return grade_against_primary(grade, attempt.reply, reference, case, rollout.gate.ignore_arguments)

        def row(arm: Arm, attempts: list[Attempt], grade: Callable[[Attempt], Grade]) -> Trial:
            tally, last = Tally.of(attempts, exchange.at), attempts[-1]
            return without_text(trial_row("", rollout.name, arm, case, 0, tally, last, grade(last)))

        trials = [row(rollout.candidate, exchange.candidate, compared)]
        trials += [row(rollout.primary, exchange.primary, own)] if exchange.primary else []
        trials += [row(rollout.second_opinion, exchange.second_opinion, compared)] if exchange.second_opinion else []
        trials[0] = replace(trials[0], sampled=exchange.sampled and trials[0].reason != Reason.NOT_COMPARED)
        self.counts[trials[0].outcome] += 1
        if reference and exchange.sampled:
            self._judged[trials[1].reason == Reason.PROSE, trials[0].outcome == "soft_fail"] += 1
        try:
            self.recorder.write(exchange.stage, trials, exchange.at)
            if rollout.settings.keep_bodies_days:
                reply = exchange.candidate[-1].reply
                self.recorder.keep_body(case, reference, exchange.at, reply if trials[0].reason in PROSE else None)
        except OSError as error:
            self.counts["unrecorded"] += 1
            logger.error("A request was not recorded: %s", error)


def _for_a_copy(exchange: Exchange) -> Json:
    """A copy must say what it cost, and leave nothing stored at the provider."""
    streams_chat = exchange.api.NAME == "chat" and exchange.request.get("stream")
    is_stored = exchange.request.get("store", exchange.api.NAME == "responses")
    return ({"stream_options": {"include_usage": True}} if streams_chat else {}) | (
        {"store": False} if is_stored else {}
    )


def _own_grade(attempt: Attempt, exchange: Exchange) -> Grade:
    reason = attempt.failure.reason if attempt.failure else Reason.NO_REPLY
    return grade_standalone(attempt.reply, exchange.case) if attempt.reply else Grade("error", reason)
