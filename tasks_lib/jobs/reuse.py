"""Using the stored replies that a run was offered, once a sample bought again shows that they still hold."""

import time
from collections import Counter

from msgspec.structs import replace

from pitbird.tasks_lib.jobs.stored_baseline import REUSED_FOR
from pitbird.tasks_lib.model import Grade, Key, Reason, Reply
from pitbird.tasks_lib.rules.stale_baseline import changed_model, changed_results, sample
from pitbird.tasks_lib.runs.engine import Runner
from pitbird.tasks_lib.runs.ledger import Graded, Offered, Reused
from pitbird.tasks_lib.system.status import print_status

UNNAMED = "a model that gives no name"


def _served(reply: Reply | None) -> str:
    return (reply and reply.served_model) or UNNAMED


class Reuse:
    """A baseline that `--against` names is taken as it is, since what made it may be gone."""

    def __init__(self, runner: Runner) -> None:
        self.runner, self.plan, self.tallies = runner, runner.plan, runner.ledger.trials
        self.named = self.plan.request.against
        self.models: set[str] = set()  # whose stored replies may be used
        self.to_check: list[Key] = []
        self._stored_models: set[str] = set()
        if not (self.named or self.plan.baseline_changed):
            self._choose_sample()

    def _choose_sample(self) -> None:
        """Choose in the run's order, and from each source in proportion to what it offers."""
        places: list[tuple[int, str, Key, bool]] = []
        offered = Counter[str]()
        for key in [key for key, tally in self.tallies.items() if tally.offer_at is not None]:
            offer = self._offer(key)
            places.append((offered[offer.source], offer.source, key, offer.passed))
            offered[offer.source] += 1
            self._stored_models.add(_served(offer.attempt.reply))
        places.sort(key=lambda place: place[0] / offered[place[1]])
        self.to_check = [places[at][2] for at in sample([place[3] for place in places], self.plan.arms[0].is_steady)]

    def _offer(self, key: Key) -> Offered:
        offer = self.runner.journal.offer(key)
        assert offer
        return offer

    def check(self) -> None:
        """Compare the sample with its stored trials. If most of it got no reply, none is used."""
        graded = [key for key in self.to_check if self.tallies[key].finished]
        if 2 * len(graded) < len(self.to_check):
            return
        models = {_served(self.runner.journal.reply(key)) for key in graded}
        results = [(self._offer(key).passed, self.tallies[key].outcome == "pass") for key in graded]
        change = changed_model(self._stored_models, models) or changed_results(results, self.plan.arms[0].is_steady)
        if not change:
            self.models = models
        elif not any(tally.reused for tally in self.tallies.values()):
            note = f"{self.plan.baseline} has changed since its trials were stored, so all are bought again: {change}."
            self.runner.save_plan(replace(self.plan, baseline_changed=True, notes=(*self.plan.notes, note)))
            print_status(note)

    def apply(self, keys: list[Key]) -> list[Key]:
        """Give these trials their stored replies. Returns those that are left to try or to grade."""
        if not (self.named or self.models):
            return keys
        oldest, journal, unanswered = time.time() - REUSED_FOR.total_seconds(), self.runner.journal, set()
        for key in keys:
            if key.arm != self.plan.baseline or self.tallies[key].begun:
                continue
            offer = journal.offer(key)
            if offer and (self.named or (offer.at > oldest and _served(offer.attempt.reply) in self.models)):
                journal.write(Reused(key))
            elif self.named:
                journal.write(Graded(key, Grade("skipped", Reason.NOT_IN_RUN, f"run {self.named} did not answer it")))
                unanswered.add(key)
        self.runner.done += len(unanswered)
        return [key for key in keys if key not in unanswered]
