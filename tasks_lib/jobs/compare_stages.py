"""Which trials a comparison buys, stage by stage, and which it turns out not to need."""

from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property, partial
from itertools import chain, islice

from pitbird.tasks_lib.jobs.reuse import Reuse
from pitbird.tasks_lib.model import Case, Grade, Key, Plan, Reason
from pitbird.tasks_lib.rules import early_stop
from pitbird.tasks_lib.rules.comparison import CompareContext
from pitbird.tasks_lib.rules.looks import PASSED_OVER, Design, in_parts
from pitbird.tasks_lib.rules.marks import is_review_due, review_sample
from pitbird.tasks_lib.rules.pairing import Row, Slot, Trials
from pitbird.tasks_lib.runs.engine import Runner
from pitbird.tasks_lib.runs.ledger import Graded

UNNEEDED = Grade("skipped", Reason.STOPPED_EARLY, "the verdict was already clear")
NO_PARTNER = Grade("skipped", Reason.NOT_STARTED, "no arm was left to compare it with")


def context_of(plan: Plan, cases: Mapping[str, Case]) -> CompareContext:
    return CompareContext(Design(cases.values(), plan.repeats, plan.extended_at), plan.compare, plan.earlier_sizes)


class CompareStages:
    """Nothing is bought past a look until that look is taken, so a verdict rests on just what was paid for."""

    def __init__(self, runner: Runner) -> None:
        self.runner, self.plan, self.tallies = runner, runner.plan, runner.ledger.trials
        self.baseline, self.undecided = runner.plan.baseline or "", runner.plan.candidates
        self.staged: set[Key] = set()
        self.for_review: set[Key] = set()  # a promotion waits for their marks

    @cached_property
    def context(self) -> CompareContext:
        return context_of(self.plan, self.runner.cases)

    @cached_property
    def reuse(self) -> Reuse:
        return Reuse(self.runner)

    def __iter__(self) -> Iterator[list[Key]]:
        if self.plan.kind == "regrade":
            self.runner.done += sum(tally.outcome == "skipped" for tally in self.tallies.values())
            yield [key for key in self._in_order() if self.tallies[key].outcome != "skipped"]  # a skip keeps its reason
            return
        looks = {name: self._looks_of(name) for name in self.undecided if self.plan.request.stop_early}
        if check := self.reuse.to_check:
            first = (key for key in self._in_order() if key.arm != self.baseline)
            yield self._stage(chain(islice(first, len(check) * len(self.undecided)), check))
            self.reuse.check()
        if looks:
            yield from self._early_looks(looks)
        yield self._stage(self._in_order())
        if self.baseline and any(tally.reason == Reason.BUDGET for tally in self.tallies.values()):
            for name in list(self.undecided):
                self._end_if_decided(name)

    @cached_property
    def _critical(self) -> dict[str, None]:
        return dict.fromkeys(case.id for case in self.runner.cases.values() if case.critical)

    def _in_order(self) -> Iterator[Key]:
        """Every trial: the critical cases first, and those that the suite gained last."""
        parts = in_parts(list(self.runner.cases), self.plan.extended_at)
        rest = ([case_id for case_id in part if case_id not in self._critical] for part in parts)
        return chain.from_iterable(map(self.plan.order, [list(self._critical), *rest]))

    def _stage(self, keys: Iterable[Key]) -> list[Key]:
        """The trials that no stage has had yet, less those that are settled without a call or a grade."""
        new = [key for key in dict.fromkeys(keys) if key not in self.staged]
        self.staged.update(new)
        return self.reuse.apply(new)

    def _looks_of(self, name: str) -> Iterator[list[Slot]]:
        sizes = early_stop.looks_left(self.context.design, *self._pair(name, as_stored=True))
        return early_stop.stages(self.context, partial(self._pair, name), sizes)

    def _early_looks(self, looks: dict[str, Iterator[list[Slot]]]) -> Iterator[list[Key]]:
        lanes = self.runner.lanes
        unfinished = [key for key, tally in self.tallies.items() if tally.begun and not tally.finished]
        while looks and not lanes[self.baseline].stopped:
            wanted: dict[Slot, list[str]] = {}
            for name in list(looks):
                slots = None if lanes[name].stopped else next(looks[name], None)
                for slot in slots or ():
                    wanted.setdefault(slot, [self.baseline]).append(name)
                if slots is None:
                    del looks[name]
                    if not lanes[name].stopped:
                        self._end_if_decided(name)
            yield self._stage(chain(unfinished, (Key(arm, *slot) for slot, arms in wanted.items() for arm in arms)))
        if lanes[self.baseline].stopped or (self.undecided and all(lanes[name].stopped for name in self.undecided)):
            self.runner.stop_all(NO_PARTNER)

    def _pair(self, name: str, as_stored: bool = False) -> tuple[Trials, Trials]:
        """A candidate's trials so far, and the baseline's. What an earlier try at this run skipped is yet to come."""
        rows: dict[str, dict[Slot, Row]] = {name: {}, self.baseline: {}}
        for key, tally in self.tallies.items():
            if key.arm in rows and tally.outcome and (tally.outcome != "skipped" or as_stored or key in self.staged):
                rows[key.arm][key.case_id, key.repeat] = Row(tally.outcome, tally.reason, strayed=tally.strayed)
        return Trials(name, rows[name]), Trials(self.baseline, rows[self.baseline])

    def _end_if_decided(self, name: str) -> None:
        if not (result := early_stop.early_result(*self._pair(name), self.context)):
            return
        cases = self.runner.cases.values()
        if result == "promote" and is_review_due(cases, self.plan.compare):
            sample = review_sample(cases, self.plan.compare)
            self.for_review.update(Key(arm, case.id, 1) for case in sample for arm in (name, self.baseline))
        self.undecided.remove(name)
        ended = {name} if self.undecided else {name, self.baseline}
        for key in (key for key in self._in_order() if key.arm in ended and key not in self.for_review):
            tally = self.tallies[key]
            if not tally.begun and tally.reason not in (*PASSED_OVER, UNNEEDED.reason):
                self.runner.journal.write(Graded(key, UNNEEDED))
            self.runner.done += key not in self.staged and not tally.finished
            self.staged.add(key)
