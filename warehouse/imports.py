"""Nights that another script ran, as stored runs."""

from collections import Counter, defaultdict
from datetime import UTC, date, datetime, time
from pathlib import Path

from pitbird.tasks_lib.arms.arm import Arm
from pitbird.tasks_lib.cases.results import Line, read_results
from pitbird.tasks_lib.config import Config
from pitbird.tasks_lib.errors import PitbirdError
from pitbird.tasks_lib.plan import Caps, Plan, Request
from pitbird.tasks_lib.records import Json, Trial, digest
from pitbird.tasks_lib.settings import ArmSettings
from pitbird.warehouse.history import open_history, rows
from pitbird.warehouse.runs import Run
from pitbird.warehouse.sheets import read_sheet
from pitbird.warehouse.store import store_records

Slot = tuple[str, int, int]  # case, which time that day the script ran, and trial number


def import_results(path: Path, suite: str, arm: str | None, config: Config) -> Json:
    """One run for each night and model.

    Rows that are stored already are left alone, so a growing file can be imported daily.
    """
    home = config.home
    nights: defaultdict[tuple[date, str], list[Line]] = defaultdict(list)
    for line in read_results(path, read_sheet(path)):
        nights[line.day, line.model].append(line)
    stored: defaultdict[str, list[Json]] = defaultdict(list)
    with open_history(home) as db:
        query = (
            "SELECT run_id, case_id, detail, outcome, cost_usd, cli_version FROM trials WHERE suite = $suite "
            "AND run_id LIKE 'import-%' ORDER BY repeat"
        )
        for row in rows(db, query, suite=suite):
            stored[row["run_id"]].append(row)
    due, added = [], 0
    for (day, model), lines in sorted(nights.items()):
        run_id = f"import-{day:%Y%m%d}-{digest(suite, arm or model, model)[:8]}"
        old = [
            Line(
                0, day, model, r["cli_version"], r["case_id"], int(r["detail"].split()[-1]), r["outcome"], r["cost_usd"]
            )
            for r in stored[run_id]
        ]
        merged = _merged(path, _slots(old), _slots(lines))
        added += len(merged) - len(old)
        if len(merged) > len(old):
            due.append(_night(run_id, suite, arm or model, config.arms.get(arm or model, ArmSettings()), merged))
    store_records([(Run.create(home, plan), trials) for plan, trials in due])
    total = sum(map(len, nights.values()))
    arms = sorted({(arm or model, model) for _, model in nights})
    return {
        "suite": suite,
        "trials": added,
        "already_there": total - added,
        "nights": len({day for day, _ in nights}),
        "arms": arms,
    }


def _slots(lines: list[Line]) -> dict[Slot, Line]:
    seen, slots = Counter[tuple[str, int]](), {}
    for line in lines:
        seen[line.case_id, line.trial] += 1
        slots[line.case_id, seen[line.case_id, line.trial], line.trial] = line
    return slots


def _merged(path: Path, old: dict[Slot, Line], new: dict[Slot, Line]) -> list[Line]:
    for slot in old.keys() & new.keys():
        if old[slot].outcome != new[slot].outcome:
            problem = (
                f"trial {new[slot].trial} of {slot[0]} on {new[slot].day} was imported before, with another result"
            )
            raise PitbirdError(
                f"{path}, line {new[slot].number}", problem, "If this is another set-up, name it with --arm."
            )
    return [line for _, line in sorted((new | old).items())]


def _night(run_id: str, suite: str, arm: str, known_as: ArmSettings, lines: list[Line]) -> tuple[Plan, list[Trial]]:
    started, repeats, trials = datetime.combine(lines[0].day, time(), UTC), Counter[str](), []
    for line in lines:
        repeats[line.case_id] += 1
        known = (run_id, suite, arm, line.model, line.cli_version, line.case_id, repeats[line.case_id], line.outcome)
        reason = None if line.outcome == "pass" else "imported"
        trials.append(
            Trial(*known, True, 1, reason, f"imported trial {line.trial}", cost_usd=line.cost, started_at=started)
        )
    arms = (
        Arm(
            name=arm,
            model=lines[0].model,
            cli_version=lines[0].cli_version,
            agent=known_as.agent,
            command=known_as.command,
            config=known_as.config,
        ),
    )
    return Plan(
        run_id,
        suite,
        started,
        "drift",
        arms,
        {arm: len(lines)},
        Request(suite),
        Caps(0, {}),
        "import",
        repeats=max(repeats.values()),
    ), trials
