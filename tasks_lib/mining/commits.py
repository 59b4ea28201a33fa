"""Making cases of commits."""

import re
import time
from collections.abc import Collection, Iterable, Iterator

from msgspec.structs import replace

from pitbird.tasks_lib.grading import inline_tests
from pitbird.tasks_lib.grading.edits import edits_between
from pitbird.tasks_lib.grading.paths import is_source, is_test, runnable
from pitbird.tasks_lib.grading.syntax import Source
from pitbird.tasks_lib.mining import interface, related
from pitbird.tasks_lib.mining.head import missing_in
from pitbird.tasks_lib.mining.messages import gist_of
from pitbird.tasks_lib.mining.progress import Candidate, Dropped
from pitbird.tasks_lib.mining.selection import Selected, Selector
from pitbird.tasks_lib.mining.validation import MAY_BE_THE_MACHINE, Finding
from pitbird.tasks_lib.mining.workshop import Workshop
from pitbird.tasks_lib.model import digest

GIVE_UP_AFTER = 25  # commits whose tests fail, since the last that was kept
BROKEN_SETUP_SECONDS = 20  # for older commits to show that today's code alone is at fault
DUPLICATE = "it repeats the message or the change of another case"


class CommitMiner:
    def __init__(self, shop: Workshop, existing: Iterable[Candidate]) -> None:
        self.shop, self.result, self.settings = shop, shop.result, shop.settings
        self.known = {case.metadata.commit for case in existing}
        self.seen = {mark for case in existing for mark in _marks(case)}

    def mine(self) -> None:
        selected = self._unseen(Selector(self.shop).selected(self.known))
        failing, started = 0, time.monotonic()
        for (commit, candidate), finding in self.shop.in_order(self._validate, selected):
            is_suspect = finding.dropped in MAY_BE_THE_MACHINE
            if self.settings.test and (self.result.kept or not is_suspect):
                self.shop.cache.put(commit.sha, finding)
            if dropped := finding.dropped or self._add(Selected(commit, candidate), finding):
                self.result.drop(Dropped(commit.sha, commit.subject, dropped, finding.output), is_news=True)
            failing = failing + is_suspect if dropped else 0
            if failing >= GIVE_UP_AFTER:
                stopped = f"Stopped at {commit.sha[:10]}, as the tests of {failing} commits in a row fail here."
                self.result.notes.append(f"{stopped} {missing_in(finding.output) or '--explain says how.'}")
                return
            if is_suspect and not self.result.kept and self._is_broken(started):
                return

    def _is_broken(self, started: float) -> bool:
        return time.monotonic() - started > BROKEN_SETUP_SECONDS and bool(self.shop.head.result().problem)

    def _unseen(self, selected: Iterator[Selected]) -> Iterator[Selected]:
        for one in selected:
            if self.seen.isdisjoint(_marks(one.candidate)):
                yield one
            else:
                self.result.drop(Dropped(one.commit.sha, one.commit.subject, DUPLICATE))

    def _validate(self, selected: Selected) -> Finding:
        shop, commit, metadata = self.shop, selected.commit, selected.candidate.metadata
        if not self.settings.test:
            return Finding()

        def find() -> Finding:
            files = runnable(metadata.tests) or self._suite(selected, ())
            checkouts = shop.checkouts(commit.parents[0], metadata.tests)
            found = shop.validator.validate(checkouts, commit.sha, files, bool(metadata.tests))
            if not (found.expects and found.expects.broken and metadata.tests):
                return found
            # Tests that fail here anyway are seldom alone. Knowing the rest spares a trial a run of the reference.
            with checkouts.of(commit.sha) as space:
                wider = shop.runner.once(space, self._suite(selected, ()), self.settings.suite_seconds)
            broken = {*found.expects.broken, *wider.failed} - set(found.expects.must_pass)
            return replace(found, expects=replace(found.expects, broken=tuple(sorted(broken))))

        return shop.cache.get(commit.sha, Finding, find)

    def _suite(self, selected: Selected, names: Collection[str]) -> list[str]:
        commit, sources = selected.commit, list(filter(is_source, selected.commit.files))
        words = [*names, *map(related.stem, sources)]
        return self.shop.wider_suite(commit.sha, runnable(selected.candidate.metadata.tests), sources, words)

    def _add(self, selected: Selected, finding: Finding) -> str | None:
        """Keep it with all that its tests need, or say why not."""
        candidate = selected.candidate
        if not self.seen.isdisjoint(marks := _marks(candidate)):
            return DUPLICATE
        code, tests = self._changes(selected) if candidate.metadata.tests else ([], [])
        needed, expects = interface.needed(code, tests), finding.expects
        if exposed := self.shop.secret_in(needed.encode(), "", "a string that its tests need"):
            return exposed[0]
        if expects:
            expects = replace(expects, suite=tuple(self._suite(selected, _changed_names(code))))
        self.seen.update(marks)
        metadata = replace(candidate.metadata, proof=finding.proof, expects=expects)
        self.result.keep(candidate._replace(prompt=f"{candidate.prompt}\n\n{needed}".strip(), metadata=metadata))
        return None

    def _changes(self, selected: Selected) -> tuple[list[interface.Change], list[interface.Change]]:
        """The code that the commit changes, and the tests."""
        code, tests = [], []
        for path, edit in edits_between(self.shop.store, selected.commit.parents[0], selected.commit.sha).items():
            if is_test(path):
                tests.append((Source(path, edit.before), Source(path, edit.after)))
            elif is_source(path):
                before, after = (inline_tests.split(path, text) for text in (edit.before, edit.after))
                code.append((Source(path, before[0]), Source(path, after[0])))
                tests += [(Source(path, before[1]), Source(path, after[1]))] * bool(after[1])
        return code, tests


def _changed_names(code: Iterable[interface.Change]) -> set[str]:
    changed = ((found, before) for before, after in code for found in after.definitions())
    return {found.name for found, before in changed if found.name and found.node.text() not in before.text}


def _marks(case: Candidate) -> set[str]:
    """What a duplicate shares with it: its task, or its changed lines."""
    lines = re.findall(rb"(?m)^[-+].*", case.diff)
    return {gist_of(case.prompt.partition(interface.HEADING)[0]), digest([line.rstrip() for line in lines])}
