"""A run's folder: its plan, its cases, its journal and, once it is finished, its tables."""

import re
from collections.abc import Collection, Iterable, Sequence
from contextlib import AbstractContextManager
from functools import cached_property
from itertools import islice
from pathlib import Path

import msgspec
from msgspec.structs import replace

from pitbird.tasks_lib.cases.store import CaseStore
from pitbird.tasks_lib.config.project import make_home
from pitbird.tasks_lib.model import FORMAT, Case, FailedExpectationsError, PitbirdError, Plan, Record
from pitbird.tasks_lib.runs.budget import Spending
from pitbird.tasks_lib.runs.damage import PACK, RESULT, damage_to_tables, lacks_its_result
from pitbird.tasks_lib.runs.formats import decode_case, decode_plan
from pitbird.tasks_lib.runs.journal import Journal
from pitbird.tasks_lib.runs.ledger import Offered
from pitbird.tasks_lib.system.files import exclusive, write_atomically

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
    def create(cls, home: Path, plan: Plan, cases: Collection[Case] = (), offers: Sequence[Offered] = ()) -> "Run":
        run = cls(make_home(home.parent), plan.run_id)
        if cases:
            run.save_cases(cases)
        if offers:
            write_atomically(run.folder / "journal.jsonl", msgspec.json.Encoder().encode_lines(offers))
        run.save_plan(plan)
        return run

    def save_cases(self, cases: Iterable[Case]) -> None:
        vars(self).pop("cases", None)  # to be read again
        write_atomically(self.folder / "cases.jsonl", (msgspec.json.encode(case) + b"\n" for case in cases))

    def save_plan(self, plan: Plan) -> None:
        write_atomically(self.folder / "plan.json", msgspec.json.encode(replace(plan, format=FORMAT)))
        self.plan = plan

    @property
    def exists(self) -> bool:
        return (self.folder / "plan.json").exists()

    @property
    def stored(self) -> bool:
        return (self.folder / RESULT).exists()

    @property
    def retest(self) -> "Run":
        return Run(self.home, f"{self.id}-retest")

    def may_be_in(self, folder: str) -> bool:
        return folder == self.id or (folder.startswith(PACK) and self.plan.kind == "proxy")

    def spent_elsewhere(self) -> list[Spending]:
        """What the other of a night and its retest has spent, since the two have one cap."""
        other = Run(self.home, self.plan.parent or "") if self.plan.kind == "retest" else self.retest
        if not other.exists:
            return []
        with other.journal() as journal:
            return [journal.ledger.spent]

    @property
    def damage(self) -> str | None:
        """What a copy that broke off has left wrong with the folder."""
        try:
            msgspec.json.decode((self.folder / "plan.json").read_bytes(), type=msgspec.Raw)
        except (OSError, ValueError):
            return "plan.json is missing or cut short"
        if self.stored:
            return damage_to_tables(self.folder)
        if lacks_its_result(self.folder):
            return f"{RESULT} is missing"
        made_here = STARTED_BY_A_USER.match(self.id)
        return "cases.jsonl is missing" if made_here and not (self.folder / "cases.jsonl").exists() else None

    @cached_property
    def plan(self) -> Plan:
        path = self.folder / "plan.json"
        try:
            data = msgspec.json.decode(path.read_bytes())
            if data["format"] > FORMAT:
                raise PitbirdError(path, f"format {data['format']} is from a later pitbird", "Upgrade pitbird.")
            return decode_plan(data)
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise PitbirdError(path, f"the plan is damaged ({error})", "Restore it, or start a new run.") from None

    @cached_property
    def cases(self) -> CaseStore:
        if self.plan.kind in ("import", "proxy"):
            fix = "Name a run that pitbird made."
            raise PitbirdError(self.id, f"this is a record made by `pitbird {self.plan.kind}`", fix)
        path = self.folder / "cases.jsonl"
        try:
            cases = CaseStore.read(path, decode_case)
            if len(cases) < self.plan.case_count:
                raise ValueError("it is cut short")
        except (OSError, ValueError) as error:
            raise PitbirdError(path, f"the cases are damaged ({error})", "Restore it, or start a new run.") from None
        return cases.only(islice(cases, self.plan.case_count))  # an extension that broke off may leave more

    @property
    def reviews(self) -> list[Review]:
        path = self.folder / "reviews.json"
        return msgspec.json.decode(path.read_bytes(), type=list[Review]) if path.exists() else []

    def save_reviews(self, reviews: list[Review]) -> None:
        write_atomically(self.folder / "reviews.json", msgspec.json.encode(reviews))

    def journal(self) -> Journal:
        return Journal(self.folder / "journal.jsonl")

    def require_whole_journal(self, journal: Journal) -> None:
        plan = self.plan  # of an extension, perhaps, which is still to be stored
        stored = plan.earlier_sizes[-1] * plan.repeats * len(plan.arms) if plan.earlier_sizes else plan.trial_count
        if self.stored and journal.ledger.graded < stored:
            fix = "Copy the file again. Without it the replies are lost, or would be bought a second time."
            raise PitbirdError(journal.path, "the run is stored, but its journal is missing or cut short", fix)

    def require_stored(self) -> None:
        if (self.folder / INVALID).exists():
            raise FailedExpectationsError((self.folder / INVALID).read_text())
        if damage := self.damage:
            fix = f"Copy the folder again, or `pitbird resume {self.id}` to write its tables from its journal."
            raise PitbirdError(self.folder, damage, fix)
        if not self.stored:
            fix = f"If it is not still running, `pitbird resume {self.id}` goes on."
            raise PitbirdError(self.id, "this run is not finished", fix)

    def locked(self) -> AbstractContextManager[None]:
        held = PitbirdError(self.id, "another process is working on this run", "Wait for it to end.")
        return exclusive(self.folder / "lock", held)
