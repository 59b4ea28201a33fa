"""A suite's cases from a file or a folder, checked before anything is sent."""

from collections.abc import Iterable
from functools import cache
from pathlib import Path

from msgspec.structs import replace

from pitbird.tasks_lib.cases.fields import reworded, to_case
from pitbird.tasks_lib.cases.files import read_case_file
from pitbird.tasks_lib.cases.mapping import Mapped
from pitbird.tasks_lib.cases.readers import CASE_FILES
from pitbird.tasks_lib.cases.store import CaseStore
from pitbird.tasks_lib.cases.tables import CaseTables
from pitbird.tasks_lib.config.reading import Config
from pitbird.tasks_lib.grading.checks.target import has_a_number
from pitbird.tasks_lib.grading.functions import find_function
from pitbird.tasks_lib.model import Case, CodeCase, PitbirdError, PromptCase, digest
from pitbird.tasks_lib.system.figures import counted
from pitbird.tasks_lib.system.secrets import Hit, secret_among

SCANNED_TOGETHER = 50
NEEDS = {"extract": "`target` or `expected`", "tolerance": "`fields`, or a `target` that is a number"}


def read_suite(path: Path, config: Config, tables: CaseTables | None = None) -> CaseStore:
    return SuiteReader(path, config, tables or CaseTables()).cases


class SuiteReader:
    """Reads `cases`, and has `notes` on what it made of them."""

    def __init__(self, path: Path, config: Config, tables: CaseTables) -> None:
        self.config, self.tables = config, tables
        self._cases = CaseStore()
        self._places: dict[str, str] = {}
        self._notes: dict[str, None] = {}
        self._copies = 0
        self._unscanned: list[Case] = []
        self._unused: dict[str, str | None] = {}  # for each option of a check: where it is, until a case can use it
        self._function = cache(lambda written, folder: find_function(written, (folder, config.root), config.root))
        self._read(path)
        if not self._cases:
            raise PitbirdError(path, "there are no cases here", 'Add one, such as {"prompt": "2+2?", "expected": "4"}.')
        for option, place in self._unused.items():
            if place:
                raise PitbirdError(place, f"`{option}` applies to no case", f"It needs {NEEDS[option]}.")
        self._refuse_secrets()
        self.cases = self._cases.shuffled()
        self.notes = list(self._notes) + [f"Left out {counted(self._copies, 'repeated row')}."] * bool(self._copies)

    def _read(self, path: Path) -> None:
        if path.is_dir():
            self._read_folders(path)
        for file in case_files(path) if path.is_dir() else [path]:
            for mapped in read_case_file(file, self.tables):
                self._add(mapped.place, self._case_of(mapped, file.parent), mapped.may_repeat)

    def _read_folders(self, path: Path) -> None:
        from pitbird.tasks_lib.cases.folders import read_case_folders

        if (path / "prompt.txt").exists():
            raise PitbirdError(path, "this is one case, not a suite", "Name the folder that holds it.")
        for place, case in read_case_folders(path, self.config):
            if self.tables.are_given:
                problem = "a `case` table, of the suite or of an arm, cannot apply to a folder's case"
                raise PitbirdError(place, problem, "Keep it to suites of case files.")
            self._add(place, case)

    def _case_of(self, mapped: Mapped, folder: Path) -> PromptCase:
        place, fields = mapped.place, mapped.fields
        case = to_case(fields, place)
        self._notes.update(dict.fromkeys(mapped.notes))
        for option in NEEDS.keys() & fields.keys():
            if self._unused.setdefault(option, place) and _uses(case, option):
                self._unused[option] = None
        if mapped.variants:
            case = replace(case, variants={key: reworded(fields, own, place) for key, own in mapped.variants.items()})
        if "python" in fields:
            first = self.config.root if "python" in self.tables.suite else folder
            try:
                function = self._function(fields["python"], first)
            except PitbirdError as error:
                raise PitbirdError(f"{place}, python", error.problem, error.fix) from None
            case = replace(case, python=function, row=mapped.row)
        return case

    def _add(self, place: str, case: Case, may_repeat: bool = False) -> None:
        """A copy of a row is no more evidence. The same input with other checks is a case of its own."""
        if case.id in self._cases:
            if not may_repeat:
                fix = "Give each its own `id`."
                raise PitbirdError(place, f"this case repeats the id or the input of {self._places[case.id]}", fix)
            renamed = replace(case, id=f"{case.id}-{digest(replace(case, tags=()))[:6]}")
            if digest(replace(self._cases[case.id], tags=case.tags)) == digest(case) or renamed.id in self._cases:
                self._copies += 1
                return
            case = renamed
        self._cases[case.id], self._places[case.id] = case, place
        self._unscanned += [] if isinstance(case, CodeCase) else [case]
        if len(self._unscanned) >= SCANNED_TOGETHER:
            self._refuse_secrets()

    def _refuse_secrets(self) -> None:
        allow, batch, self._unscanned = self.config.secrets.allow, self._unscanned, []
        for case in batch if batch and secret_among(list(map(_sent, batch)), allow) else ():
            if hit := secret_in(case, allow):
                raise hit.refusal(self._places[case.id])


def _uses(case: PromptCase, option: str) -> bool:
    checks = case.checks or {}
    return option in checks and (option == "extract" or "fields" in checks or has_a_number(checks["target"]))


def case_files(folder: Path) -> list[Path]:
    """Less hidden ones, and the lock file of a workbook that is open."""
    files = (file for file in folder.iterdir() if file.suffix.lower() in CASE_FILES and file.is_file())
    return sorted(file for file in files if not file.name.startswith((".", "~$")))


def secret_in(case: Case, allow: Iterable[str]) -> Hit | None:
    return secret_among(_sent(case), allow)


def _sent(case: Case) -> list[object]:
    variants = case.variants if isinstance(case, PromptCase) else None
    return [case.messages, case.tools, case.request_options, case.response_format, variants]
