"""Making cases of functions: a body is removed, and the tests that it had to pass grade the new one."""

import re
import threading
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from functools import cache
from textwrap import dedent

from msgspec.structs import replace

from pitbird.tasks_lib.cases.folders import CaseMetadata
from pitbird.tasks_lib.cases.prompts import fenced
from pitbird.tasks_lib.config.project import slug
from pitbird.tasks_lib.grading.checkouts import SetupError
from pitbird.tasks_lib.grading.suite_runs import Report
from pitbird.tasks_lib.grading.syntax import Source, with_wrappers
from pitbird.tasks_lib.mining import interface, related, validation
from pitbird.tasks_lib.mining.functions import Function, recent_functions
from pitbird.tasks_lib.mining.progress import Candidate, Dropped
from pitbird.tasks_lib.mining.validation import Finding
from pitbird.tasks_lib.mining.workshop import Workshop
from pitbird.tasks_lib.model import Record, digest
from pitbird.tasks_lib.model.case import REBUILD

FILES_TRIED, GIVE_UP_AFTER = 2, 60
MAX_SHOWN_TEST_CHARS = 12_000
UNTESTED = "no test near the function fails without it"
VACUOUS = "the function's tests pass with an empty body"
UNPINNED = "the function has no docs, and its tests do not show what it does"
ASK = """Write the body of `{name}` in `{path}` again. It has been removed, and the rest of the code is as it was.

{heading}

The repository's tests grade it."""


class Probe(Record, frozen=True):
    """What came of running one test file without the function."""

    finding: Finding
    file: str = ""
    failed: tuple[str, ...] = ()


class FunctionMiner:
    def __init__(self, shop: Workshop, known: Collection[str]) -> None:
        self.shop, self.known, self.entries = shop, set(known), shop.store.entries(shop.today)
        self._mentions = cache(lambda word: related.mentions(shop.store, shop.today, shop.tests, [word]))
        self._today: dict[str, list[Report]] = {}
        self._locks: defaultdict[str, threading.Lock] = defaultdict(threading.Lock)

    def mine(self) -> None:
        shop, failing = self.shop, 0
        for function, probe in shop.in_order(self._cached_probe, self._unknown()):
            shop.cache.put(self._key(function), probe)
            made = (
                (probe.finding.dropped, probe.finding.output) if probe.finding.dropped else self._case(function, probe)
            )
            failing = 0 if isinstance(made, Candidate) else failing + bool(probe.file)
            if isinstance(made, Candidate):
                shop.result.keep(made)
            else:
                shop.result.drop(Dropped(shop.today, _subject(function), *made), is_news=True)
            if failing >= GIVE_UP_AFTER:
                shop.result.notes.append(f"Stopped filling: {failing} functions in a row made no case.")
                return

    def _unknown(self) -> Iterator[Function]:
        for function in recent_functions(self.shop):
            if _name(function) not in self.known:
                self.known.add(_name(function))
                yield function

    def _key(self, function: Function) -> str:
        return f"{self.shop.today}-{digest(function.path, function.start)}"

    def _cached_probe(self, function: Function) -> Probe:
        try:
            return self.shop.cache.get(self._key(function), Probe, lambda: self._probe(function))
        except SetupError as error:
            return Probe(Finding(validation.SETUP_FAILS, str(error)), function.path)

    def _probe(self, function: Function) -> Probe:
        probe, tried = Probe(Finding(UNTESTED)), []
        for file in self._likely_tests(function)[:FILES_TRIED]:
            after = self._run_today(file)
            if after[0].passing and after[0].files.keys() not in tried:  # a command may run the same tests for any file
                tried.append(after[0].files.keys())
                if (probe := self._probe_with(function, file, after)).finding.dropped not in (UNTESTED, VACUOUS):
                    break
        return probe

    def _likely_tests(self, function: Function) -> list[str]:
        shop, language = self.shop, related.language_of(function.path)
        tests = [test for test in shop.tests if related.language_of(test) == language]
        named = self._mentions(_called(function))
        owner = related.mentions(shop.store, shop.today, tests, function.name.split(".")[:-1] if not named else ())
        near = [test for test in tests if named[test] or owner[test] or related.is_named_after(test, function.path)]
        return related.by_relation(near, [function.path], named or owner)

    def _run_today(self, file: str) -> list[Report]:
        shop = self.shop
        with self._locks[file]:
            if file not in self._today:
                with shop.checkouts(shop.today).of(shop.today) as space:
                    self._today[file] = list(shop.runner.repeat(space, [file], shop.settings.stability_runs))
        return self._today[file]

    def _probe_with(self, function: Function, file: str, after: list[Report]) -> Probe:
        shop, stubs = self.shop, function.stubs
        timeout = shop.validator.patience(after[0].process.seconds)
        with shop.checkouts(shop.today).of(self._tree(function, function.cut_short(stubs.missing))) as space:
            missing = shop.runner.once(space, [file], timeout)
            if (finding := validation.finding_from(after, [missing], UNTESTED)).dropped:
                return Probe(finding, file)
            space.move_to(self._tree(function, function.cut_short(stubs.empty)))
            empty = shop.runner.once(space, [file], timeout)
        if not empty.process.limit and validation.finding_from(after, [missing, empty]).dropped:
            return Probe(Finding(VACUOUS), file)
        return Probe(finding, file, tuple(sorted(missing.failed.keys() & after[0].passed)))

    def _tree(self, function: Function, text: str) -> str:
        return self.shop.store.with_text(self.shop.today, function.path, text)

    def _case(self, function: Function, probe: Probe) -> Candidate | tuple[str, str]:
        shop, path, expects = self.shop, function.path, probe.finding.expects
        named = self._mentions(_called(function))
        files = list(dict.fromkeys([probe.file, *related.by_relation(list(named), [path], named)[:3]]))
        texts = shop.store.blobs(self.entries[file].sha for file in files)
        tests = [Source(file, text.decode(errors="replace")) for file, text in zip(files, texts, strict=True)]
        shown, is_pinned = _excerpts(function, tests, probe.failed)
        if not is_pinned:
            return UNPINNED, ""
        change = Source(path, function.removed()), Source(path, function.text)
        strings = interface.needed([change], [(Source(test.path, ""), test) for test in tests], strings_alone=True)
        ask = ASK.format(name=function.name, path=path, heading=fenced(dedent(function.heading)))
        prompt = "\n\n".join(filter(None, (ask, *shown, strings)))
        if exposed := shop.secret_in(function.text.encode(), path, path) or shop.secret_in(
            prompt.encode(), "", "a test"
        ):
            return exposed
        suite = shop.wider_suite(shop.today, [probe.file], [path], [_called(function)]) if expects else ()
        metadata = CaseMetadata(shop.today, "", REBUILD, (path,), (probe.file,), (REBUILD,), proof=probe.finding.proof)
        metadata = replace(metadata, test=shop.settings.test, setup=shop.settings.setup)
        metadata = replace(metadata, expects=expects and replace(expects, suite=tuple(suite)))
        diff = shop.store.diff(self._tree(function, function.removed()), shop.today)
        return Candidate(_name(function), _subject(function), prompt, diff, metadata)


def _name(function: Function) -> str:
    return f"{REBUILD}-{slug(function.name).strip('-_')[:40]}-{digest(function.path, function.heading)[:6]}"


def _subject(function: Function) -> str:
    return f"{function.name} in {function.path}"


def _called(function: Function) -> str:
    """The word by which a test would use it."""
    owner, _, name = function.name.rpartition(".")
    return owner if owner and interface.IMPLICIT.fullmatch(name) else name.rstrip("?!=")


def _excerpts(function: Function, files: Sequence[Source], failed: Sequence[str]) -> tuple[list[str], bool]:
    """The tests that use it, as many as fit, and whether they and its docs are enough to go by."""
    uses, found = re.compile(rf"(?<!\w){re.escape(_called(function))}(?!\w)"), []
    failing = "\n".join(failed)
    for source in files:
        for test in source.tests():
            text = with_wrappers(source, test.node)
            fails = source is files[0] and bool(re.search(rf"(?<![^\W_]){re.escape(test.name)}(?!\w)", failing))
            if (names_it := bool(uses.search(text))) or fails:
                found.append((not (fails and names_it), not fails, len(text), source.path, dedent(text), names_it))
    by_file: defaultdict[str, list[str]] = defaultdict(list)
    room, left_out, is_named = MAX_SHOWN_TEST_CHARS, False, False
    for _, passes, size, path, text, names_it in sorted(found):
        if size <= room or not by_file:
            room, is_named = room - size, is_named or names_it
            by_file[path].append(text)
        else:
            left_out = left_out or not passes
    texts = {path: "\n\n".join(tests) for path, tests in by_file.items() if path != function.path}
    shown = [f"Tests that use it, from `{path}`:\n\n{fenced(text)}" for path, text in texts.items()]
    return shown, bool(by_file) and (is_named or function.is_documented or not left_out)
