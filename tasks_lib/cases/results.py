"""The results.csv of a hand-made canary script: date, model, CLI version, case, trial, 0 or 1, cost."""

import re
from collections.abc import Callable, Sequence
from datetime import UTC, date, datetime, timedelta
from functools import cache
from pathlib import Path

from dateutil import parser

from pitbird.tasks_lib.cases.readers.rows import Cells, field_name
from pitbird.tasks_lib.model import Outcome, PitbirdError
from pitbird.tasks_lib.model.history import ImportedLine

COLUMNS = {
    "date": r"date|day|night|time(stamp)?|ts",
    "model": r"model(_?(id|name))?",
    "CLI version": r".*(version|ver)|cli",
    "case": r"(case|task|test)(_?(id|name))?",
    "trial": r"(trial|repeat|try|attempt|run)(_?(id|no|number|#))?",
    "result": r"pass(ed)?|result|ok|success|score|outcome|0_or_1",
    "cost": r".*(cost|usd).*",
}
OUTCOMES: dict[str, Outcome] = {
    **dict.fromkeys(("1", "true", "pass", "passed", "yes"), "pass"),
    **dict.fromkeys(("0", "false", "fail", "failed", "no"), "soft_fail"),
    "error": "error",
}
UNKNOWN = ("", "null", "none", "nan", "n/a", "na", "-", "unknown")
DAY_AND_MONTH = re.compile(r"(\d\d?)([/.-])(\d\d?)\2\d\d(\d\d)?\b")
ORDER = "The columns are: date, model, CLI version, case, trial, 0 or 1, cost."


def read_results(path: Path, cells: Cells) -> list[ImportedLine]:
    table = _in_order(path, [(number, [" ".join(cell.split()) for cell in row]) for number, row in cells])
    if not table:
        raise PitbirdError(path, "there are no results here", ORDER)
    to_day = cache(_day_reader(path, [(number, row[0]) for number, row in table]))
    lines = []
    for number, row in table:
        (day, model, version, case_id, trial, result, cost), place = row, f"{path}, line {number}"
        if blank := next((name for name, cell in zip(COLUMNS, row[:5], strict=False) if not cell), None):
            raise PitbirdError(place, f"the {blank} is blank", f"Fill it in. {ORDER}")
        if not result:
            fix = "Write 0 or 1, or `error` for a trial with no reply."
            raise PitbirdError(place, "the result is blank, so the row may be cut off", fix)
        if (outcome := OUTCOMES.get(_whole(result).lower())) is None or not re.fullmatch(r"[0-9]{1,6}", _whole(trial)):
            problem = f"the trial {trial!r} is not a number, or the result {result!r} is not 0 or 1"
            raise PitbirdError(place, problem, ORDER)
        if not (when := to_day(day)):
            raise PitbirdError(place, f"{day!r} is not a whole date in the past", "Write it as 2026-01-31.")
        repeat = int(_whole(trial))
        lines.append(ImportedLine(number, when, model, version, case_id, repeat, outcome, _cost(cost, place)))
    return lines


def _whole(number: str) -> str:
    return re.sub(r"[.,]0+$", "", number)


def _column(pattern: str, names: list[str]) -> int | None:
    return next((at for at, name in enumerate(names) if re.fullmatch(pattern, name)), None)


def _in_order(path: Path, cells: Cells) -> Cells:
    """Give each row seven cells in the usual order, and drop the title and the header."""
    order: Sequence[int | None] = range(len(COLUMNS))
    table: Cells = []
    headed = False
    for number, row in cells:
        if not any(cell.isdigit() for cell in row):
            names = [field_name(cell) for cell in row]
            found = [_column(pattern, names) for pattern in COLUMNS.values()]
            if sum(at is not None for at in found) >= 3:
                if absent := next((name for name, at in zip(COLUMNS, found[:6], strict=False) if at is None), None):
                    raise PitbirdError(f"{path}, line {number}", f"the header names no {absent} column", ORDER)
                order, headed = found, True
                continue
        if row[0].startswith("#") or (not table and sum(map(bool, row)) <= 2):
            continue
        if not headed and any(row[len(COLUMNS) :]):
            fix = f"Quote cells that hold the separator. {ORDER}"
            raise PitbirdError(f"{path}, line {number}", "the row has more than seven cells", fix)
        table.append((number, [row[at] if at is not None and at < len(row) else "" for at in order]))
    return table


def _day_reader(path: Path, days: list[tuple[int, str]]) -> Callable[[str], date | None]:
    """Whether 01/02 is in January is settled by the whole column, or not at all."""
    split = [(number, text, match) for number, text in days if (match := DAY_AND_MONTH.match(text))]
    day_first = any(int(match[1]) > 12 or match[2] == "." for *_, match in split)
    month_first = any(int(match[3]) > 12 for *_, match in split)
    doubtful = next(((number, text) for number, text, match in split if int(match[1]) != int(match[3])), None)
    if doubtful and day_first == month_first:
        fix = "Write dates as 2026-01-31."
        raise PitbirdError(f"{path}, line {doubtful[0]}", f"{doubtful[1]!r} could be day/month or month/day", fix)

    def to_day(text: str) -> date | None:
        if re.fullmatch(r"[4-6]\d{4}([.,]\d+)?", text):  # a spreadsheet's day number
            day = date(1899, 12, 30) + timedelta(int(text[:5]))
        else:
            first = day_first and bool(DAY_AND_MONTH.match(text))
            try:  # a part that the text lacks would come from the default, so two defaults must agree
                defaults = datetime(2001, 1, 1, tzinfo=UTC), datetime(2003, 3, 3, tzinfo=UTC)
                moment, other = (parser.parse(text, dayfirst=first, default=default) for default in defaults)
            except (ValueError, OverflowError):
                return None
            if moment != other:
                return None
            day = moment.astimezone(UTC).date()
        return day if date(2000, 1, 1) <= day <= datetime.now(UTC).date() + timedelta(1) else None

    return to_day


def _cost(text: str, place: str) -> float | None:
    if text.lower() in UNKNOWN:
        return None
    amount = re.sub(r"(?i)usd|us\$|[$\s]", "", text)
    if not re.fullmatch(r"[0-9]*[.,]?[0-9]+([eE][-+]?[0-9]{1,2})?", amount):
        fix = "Write it as 0.12, or leave it empty."
        raise PitbirdError(place, f"the cost {text!r} is not an amount in dollars", fix)
    return float(amount.replace(",", "."))
