"""The budget and the ledger, driven through any order of calls, retries, crashes, retests and resumes."""

from pathlib import Path

import msgspec
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from pitbird.tasks_lib.arms.estimates import UNBOUNDED_TOKENS, estimate_call
from pitbird.tasks_lib.arms.prices import cost_of
from pitbird.tasks_lib.model import Attempt, Caps, Case, Failure, Key, Price, Reply, Usage, unbilled
from pitbird.tasks_lib.runs.budget import Budget
from pitbird.tasks_lib.runs.journal import Journal
from pitbird.tasks_lib.runs.ledger import Event, Got, Ledger, Sent
from tests.helpers import make_arm

PRICE, LIMIT, HIDDEN = Price(2, 10), 4096, 30_000
# Three kinds of endpoint: one keeps to the limit, one adds a hidden prompt, and one lets reasoning run on.
ARMS = {name: make_arm(name=name, base_url="http://x", price=PRICE) for name in ("honest", "padded", "runs on")}
BOUNDS = {"honest": "assumed", "padded": "doubtful", "runs on": "broken"}
CASE = Case("c", ({"role": "user", "content": "x" * 500},))


class Spend(RuleBasedStateMachine):
    """`bill` is the provider's own account, which pitbird never sees whole."""

    @initialize(cap=st.floats(0.05, 6))
    def start(self, cap):
        self.caps, self.journals = Caps(cap, {}), {"night": [], "retest": []}
        self.bill, self.largest, self.trials = 0.0, 0.0, 0
        self.open("night")

    def fold(self, name):
        ledger = Ledger()
        for line in self.journals[name]:
            ledger.add(msgspec.json.decode(line, type=Event), 0)
        ledger.write_off_lost_calls()
        return ledger

    def open(self, name):
        self.name, self.in_flight, self.to_retry = name, [], []
        self.budget = Budget(self.caps, [self.fold(journal).spent for journal in self.journals])

    def write(self, event):
        self.journals[self.name].append(msgspec.json.encode(event))

    def send(self, key, share):
        """As a lane does, it keeps to one call of an arm until that arm has run."""
        if not self.budget.spent.has_run(key.arm) and any(key.arm == other.arm for other, *_ in self.in_flight):
            return
        if reservation := self.budget.try_reserve(key.arm, estimate_call(ARMS[key.arm], CASE, LIMIT)):
            self.write(Sent(key, reservation.reserved, 1))
            most = LIMIT + UNBOUNDED_TOKENS * (key.arm == "runs on")
            self.in_flight.append((key, reservation, Usage(200 + HIDDEN * (key.arm == "padded"), int(most * share))))

    def charge(self, usage):
        self.bill += cost_of(usage, PRICE)
        self.largest = max(self.largest, cost_of(usage, PRICE))

    def can_be_lost(self, key):
        """Nothing can bound an endpoint that overbills and has never yet said what it billed."""
        return key.arm == "honest" or self.budget.spent.has_run(key.arm)

    @rule(arm=st.sampled_from(list(ARMS)), times=st.integers(1, 4))
    def time_out_again_and_again(self, arm, times):
        for ending in ("reply", *["timeout"] * times):
            self.reserve(arm, 0.001 if ending == "reply" else 1, 1)
            if self.in_flight:
                self.settle(len(self.in_flight) - 1, ending)

    @rule(arm=st.sampled_from(list(ARMS)), share=st.sampled_from([0.001, 0.3, 1]), calls=st.integers(1, 16))
    def reserve(self, arm, share, calls):
        for _ in range(calls):
            self.trials += 1
            self.send(Key(arm, f"c{self.trials}", 1), share)

    @precondition(lambda self: self.in_flight)
    @rule(which=st.integers(0, 99), ending=st.sampled_from(["reply", "reply", "no usage", "timeout", "429"]))
    def settle(self, which, ending):
        key, reservation, usage = self.in_flight.pop(which % len(self.in_flight))
        attempt = Attempt(Reply("ok"), usage=usage, cost=cost_of(usage, PRICE), bound=BOUNDS[key.arm])
        if ending == "429":
            attempt, usage = unbilled(Failure("rate_limited")), Usage()
        elif ending != "reply" and self.can_be_lost(key):
            attempt = Attempt(Reply("ok")) if ending == "no usage" else Attempt(failure=Failure("timeout"))
        self.charge(usage)
        self.write(Got(key, attempt))
        self.budget.settle(reservation, attempt)
        self.to_retry += [key] * bool(attempt.failure)

    @precondition(lambda self: self.to_retry)
    @rule(share=st.sampled_from([0.001, 1]))
    def retry(self, share):
        self.send(self.to_retry.pop(), share)

    @precondition(lambda self: all(self.can_be_lost(key) for key, *_ in self.in_flight))
    @rule(then=st.sampled_from(["night", "retest"]))
    def crash_and_resume(self, then):
        lost = self.in_flight
        for *_, usage in lost:
            self.charge(usage)
        same_run = then == self.name
        self.open(then)
        self.to_retry = [key for key, *_ in lost if same_run]

    @precondition(lambda self: not self.in_flight)
    @rule()
    def retest(self):
        self.open("retest")

    @precondition(lambda self: not self.in_flight)
    @rule(more=st.sampled_from([0, 0, 1]))
    def resume(self, more):
        self.caps = Caps(self.caps.usd + more, {})
        self.open("night")

    @invariant()
    def the_bill_stays_within_the_cap_plus_one_call(self):
        coming = [cost_of(usage, PRICE) for *_, usage in self.in_flight]
        assert self.bill + sum(coming) <= self.caps.usd + max([self.largest, *coming]) + 1e-9

    @invariant()
    def the_journals_say_what_the_budget_does_and_never_less_than_the_bill(self):
        journalled = sum(self.fold(name).spent.usd for name in self.journals)
        assert journalled == pytest.approx(
            self.budget.spent.usd + sum(held.reserved.usd for _, held, _ in self.in_flight)
        )
        assert self.budget.spent.usd >= self.bill - 1e-9


TestSpend = Spend.TestCase
TestSpend.settings = settings(max_examples=150, stateful_step_count=40)


def test_a_journal_that_holds_a_nonsense_count_can_be_read():
    key = Key("m", "c", 1)
    nonsense = Got(key, Attempt(Reply("ok"), usage=Usage(1, 4_294_967_295), cost=128_849.0))
    Path("journal.jsonl").write_bytes(msgspec.json.encode(nonsense) + b"\n")
    with Journal(Path("journal.jsonl")) as journal:
        assert (journal.ledger.trials[key].cost, journal.ledger.spent.usd) == (None, 0)
