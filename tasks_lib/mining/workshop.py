"""What the miners of commits and of functions share: the repository, its tests, and workers to run them."""

import re
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cached_property
from queue import SimpleQueue
from typing import TypeVar

import git

from pitbird.tasks_lib.cases.folders import objects_of
from pitbird.tasks_lib.config.project import make_home
from pitbird.tasks_lib.config.reading import Config
from pitbird.tasks_lib.config.schema import MineSettings
from pitbird.tasks_lib.grading.checkouts import Checkouts
from pitbird.tasks_lib.grading.suite_runs import SuiteRunner, needs_files
from pitbird.tasks_lib.mining import related
from pitbird.tasks_lib.mining.head import Head, language_tested, try_head
from pitbird.tasks_lib.mining.progress import Mined
from pitbird.tasks_lib.mining.validation import Cache, Validator
from pitbird.tasks_lib.model import CommitCase, Json
from pitbird.tasks_lib.system.resources import usable_cpus
from pitbird.tasks_lib.system.secrets import find_secret, scanner
from pitbird.tasks_lib.system.workspace import Store

EXPOSES_A_SECRET = "it would expose a secret"
LONG_WORD = re.compile(r"\S{16}|[=:] *\S*\d")  # spares most subjects a scan

Item = TypeVar("Item")
Found = TypeVar("Found")


class Workshop:
    head: Future[Head]
    validator: Validator

    def __init__(self, repo: git.Repo, store: Store, settings: MineSettings, config: Config, result: Mined) -> None:
        self.repo, self.store, self.settings, self.config, self.result = repo, store, settings, config, result
        self.today, self.root, self.objects = repo.head.commit.hexsha, str(repo.working_dir), objects_of(repo)
        self.runner = SuiteRunner(settings.test or "", self.root, config.sandbox)
        self.workers = usable_cpus() + 1  # one spare, for while another waits on git
        self.pool = ThreadPoolExecutor(self.workers)

    @cached_property
    def cache(self) -> Cache:
        return Cache(make_home(self.config.root), self.root, self.settings, self.config.sandbox)

    @cached_property
    def tests(self) -> list[str]:
        """Today's test files, in the language that the command tests."""
        found = related.test_files(self.store, self.today)
        return found.get(language_tested(self.runner.command, found) or "", [])

    def try_head(self) -> None:
        """Return once the first tests have filled the build caches. The whole suite is timed beside other work."""
        name, tests, seconds = f"head-{self.today}", self.tests, self.settings.suite_seconds
        warm: SimpleQueue[float] = SimpleQueue()

        def tried() -> Head:
            head = try_head(self.checkouts(self.today), self.runner, tests, seconds, warm.put)
            if not head.problem:
                self.cache.put(name, head)
            return head

        self.head = self.pool.submit(self.cache.get, name, Head, tried)
        self.head.add_done_callback(lambda done: warm.put(0 if done.exception() else done.result().file_seconds))
        scanner()  # it takes as long to load
        self.validator = Validator(self.runner, self.settings.stability_runs, warm.get())

    def checkouts(self, start: str, tests: tuple[str, ...] = ()) -> Checkouts:
        where: Json = {"objects": self.objects, "start": start, "repo": self.root}
        case = CommitCase(
            "", (), instruction="", test=self.settings.test, setup=self.settings.setup, tests=tests, **where
        )
        return Checkouts(self.store, case, self.config.sandbox)

    def wider_suite(self, commit: str, own: Sequence[str], sources: Sequence[str], names: Sequence[str]) -> list[str]:
        """The test files that a trial runs, or none for the whole suite. `names` are those that the change defines."""
        head, language = self.head.result(), related.language_of(next(iter([*own, *self.tests]), ""))
        if (room := head.room) is None and not (head.needs_files or needs_files(self.runner.command, self.tests)):
            return []
        others = related.test_files(self.store, commit).get(language, [])
        others = [test for test in others if test not in own and test not in head.fatal]
        if room is not None:
            named = related.mentions(self.store, commit, others, names)
            others = related.by_relation(others, sources, named)[: max(room - len(own), 1)]
        return sorted([*own, *others])

    def secret_in(self, text: bytes, path: str, place: str) -> tuple[str, str] | None:
        hit = find_secret(text, self.config.secrets.allow, path)
        return hit and (EXPOSES_A_SECRET, f"{place}, line {hit.line} ({hit.kind}; allow with {hit.mark})")

    def printable(self, subject: str) -> str:
        is_suspect = LONG_WORD.search(subject) and self.secret_in(subject.encode(), "", "")
        return "(a subject that holds a secret)" if is_suspect else subject

    def in_order(self, work: Callable[[Item], Found], items: Iterator[Item]) -> Iterator[tuple[Item, Found]]:
        """Work in parallel until there are enough cases. The order is kept, so timing never changes which come out."""
        queue: deque[tuple[Item, Future[Found]]] = deque()
        try:
            while (wanted := self.settings.count - self.result.count) > 0:
                ahead = min(4 * self.workers, max(wanted, self.workers - 1))
                while len(queue) < ahead and (item := next(items, None)):
                    queue.append((item, self.pool.submit(work, item)))
                if not queue:
                    return
                item, future = queue.popleft()
                yield item, future.result()
        finally:
            for _, future in queue:
                future.cancel()


def is_text(content: bytes) -> bool:
    return b"\0" not in content and content.decode(errors="ignore").encode() == content
