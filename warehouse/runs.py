"""A run's folder: its plan, its cases, its journal and, once it is finished, its tables."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

import msgspec

from pitbird.tasks_lib.cases.case import Case
from pitbird.tasks_lib.errors import PitbirdError
from pitbird.tasks_lib.files import write_whole
from pitbird.tasks_lib.plan import FORMAT, Plan
from pitbird.tasks_lib.project import make_home
from pitbird.tasks_lib.records import Record
from pitbird.warehouse.journal import Journal

INVALID = "invalid.txt"
STARTED_BY_A_USER = re.compile(r"\d{8}-\d{6}-\w+")


class Review(Record, frozen=True):
    arm: str
    case_id: str
    repeat: int
    mark: str


class Run:
    def __init__(self, home: Path, run_id: str) -> None:
        self.home, self.id, self.folder = home, run_id, home / "runs" / run_id

    @classmethod
    def create(cls, home: Path, plan: Plan, cases: Iterable[Case] = ()) -> "Run":
        run = cls(make_home(home.parent), plan.run_id)
        run.cases = {case.id: case for case in cases}
        if run.cases:
            write_whole(run.folder / "cases.jsonl", msgspec.json.Encoder().encode_lines(run.cases.values()))
        run.save_plan(plan)
        return run

    def save_plan(self, plan: Plan) -> None:
        write_whole(self.folder / "plan.json", msgspec.json.encode(plan))
        self.plan = plan

    @property
    def exists(self) -> bool:
        return (self.folder / "plan.json").exists()

    @property
    def stored(self) -> bool:
        return (self.folder / "result.json").exists()

    @cached_property
    def plan(self) -> Plan:
        path = self.folder / "plan.json"
        try:
            data = msgspec.json.decode(path.read_bytes())
            if data["format"] > FORMAT:
                raise PitbirdError(path, f"format {data['format']} is from a later pitbird", "Upgrade pitbird.")
            return msgspec.convert(data, Plan, str_keys=True)
        except (ValueError, KeyError, TypeError) as error:
            raise PitbirdError(path, f"the plan is damaged ({error})", "Restore it, or start a new run.") from None

    @cached_property
    def cases(self) -> dict[str, Case]:
        if self.plan.kind in ("import", "proxy"):
            raise PitbirdError(
                self.id, f"this is a record made by `pitbird {self.plan.kind}`", "Name a run that pitbird made."
            )
        cases = msgspec.json.Decoder(Case).decode_lines((self.folder / "cases.jsonl").read_bytes())
        return {case.id: case for case in cases}

    @property
    def reviews(self) -> list[Review]:
        path = self.folder / "reviews.json"
        return msgspec.json.decode(path.read_bytes(), type=list[Review]) if path.exists() else []

    def save_reviews(self, reviews: list[Review]) -> None:
        write_whole(self.folder / "reviews.json", msgspec.json.encode(reviews))

    def journal(self) -> Journal:
        return Journal(self.folder / "journal.jsonl")

    @contextmanager
    def locked(self) -> Iterator[None]:
        import filelock

        lock = filelock.FileLock(self.folder / "lock", timeout=0)
        try:
            lock.acquire()
        except filelock.Timeout:
            raise PitbirdError(self.id, "another process is working on this run", "Wait for it to end.") from None
        try:
            yield
        finally:
            lock.release()


def find_run(home: Path, name: str | None = None) -> Run:
    """By its id, as the latest of a suite, or by a part that only one id has. By default, the latest."""
    ids = sorted(path.name for path in (home / "runs").iterdir()) if (home / "runs").is_dir() else []
    if name and name not in ids:
        ours = (Run(home, run_id) for run_id in reversed(ids) if STARTED_BY_A_USER.fullmatch(run_id))
        if latest := next((run for run in ours if run.exists and run.plan.suite == name), None):
            return latest
    if name:
        ids = [name] if name in ids else [run_id for run_id in ids if name in run_id]
    ids = [run_id for run_id in ids if STARTED_BY_A_USER.fullmatch(run_id)] or ids
    found = (Run(home, run_id) for run_id in reversed(ids) if Run(home, run_id).exists)
    if not (run := next(found, None)):
        if name:
            raise PitbirdError(name, "there is no such run", '`pitbird sql "FROM runs"` lists them.')
        raise PitbirdError(
            home.parent, "there is no run here yet", "Start one with `pitbird run`, or try `pitbird demo`."
        )
    if name and (other := next(found, None)):
        raise PitbirdError(name, "more than one run matches", f"Give a whole id, such as {run.id} or {other.id}.")
    return run
