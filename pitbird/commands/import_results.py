"""`pitbird import`: nights that another script ran, as stored runs."""

from collections import Counter, defaultdict
from contextlib import suppress
from datetime import UTC, date, datetime, time
from pathlib import Path

import msgspec

from pitbird.tasks_lib.arms.kinds import arm_from
from pitbird.tasks_lib.cases.readers.sheets import read_sheet
from pitbird.tasks_lib.cases.results import read_results
from pitbird.tasks_lib.config.reading import Config
from pitbird.tasks_lib.config.schema import ArmSettings
from pitbird.tasks_lib.jobs.drift import DriftJob
from pitbird.tasks_lib.model import Json, PitbirdError, Plan, Reason, Trial, digest, recorded_plan
from pitbird.tasks_lib.model.history import ImportedLine
from pitbird.tasks_lib.runs.folder import Run
from pitbird.tasks_lib.runs.formats import imported_line
from pitbird.tasks_lib.system.files import write_atomically
from pitbird.warehouse.history import open_history
from pitbird.warehouse.queries.nights import trials_of
from pitbird.warehouse.store import store_records

LINES = "lines.json"
Slot = tuple[str, int, int]  # case, which time that day the script ran, and trial number


def import_results(path: Path, suite: str, arm: str | None, config: Config) -> Json:
    """Store one run for each night and model.

    Rows that are stored already are left alone, so a growing file can be imported daily.
    """
    home = config.home
    nights: defaultdict[tuple[date, str], list[ImportedLine]] = defaultdict(list)
    for line in read_results(path, list(read_sheet(path))):
        nights[line.day, line.model].append(line)
    ids = {(day, model): f"import-{day:%Y%m%d}-{digest(suite, arm or model, model)[:8]}" for day, model in nights}
    stored, due = _stored_lines(home, list(ids.values())), {}
    for night, lines in sorted(nights.items()):
        merged = _merged(path, _slots(stored[ids[night]]), _slots(lines))
        if len(merged) > len(stored[ids[night]]):
            due[ids[night]] = merged
    planned = [_night(run_id, suite, arm or lines[0].model, config, lines) for run_id, lines in due.items()]
    for run_id in due:  # so that a night which is stored, and then interrupted, is read from its rows
        (Run(home, run_id).folder / LINES).unlink(missing_ok=True)
    store_records([(Run.create(home, plan), trials) for plan, trials in planned])
    for run_id, lines in due.items():
        write_atomically(Run(home, run_id).folder / LINES, msgspec.json.encode(lines))
    added = sum(len(lines) - len(stored[run_id]) for run_id, lines in due.items())
    total = sum(map(len, nights.values()))
    arms = sorted({(arm or model, model) for _, model in nights})
    days = len({day for day, _ in nights})
    return {"suite": suite, "trials": added, "already_there": total - added, "nights": days, "arms": arms}


def _stored_lines(home: Path, ids: list[str]) -> defaultdict[str, list[ImportedLine]]:
    found: defaultdict[str, list[ImportedLine]] = defaultdict(list)
    for run in (Run(home, run_id) for run_id in ids):
        with suppress(OSError, ValueError):
            if run.stored and not run.damage:
                found[run.id] = msgspec.json.decode((run.folder / LINES).read_bytes(), type=list[ImportedLine])
    with open_history(home) as db:
        for row in trials_of(db, [run_id for run_id in ids if run_id not in found]):
            found[row["run_id"]].append(imported_line(row))
    return found


def _slots(lines: list[ImportedLine]) -> dict[Slot, ImportedLine]:
    seen, slots = Counter[tuple[str, int]](), {}
    for line in lines:
        seen[line.case_id, line.trial] += 1
        slots[line.case_id, seen[line.case_id, line.trial], line.trial] = line
    return slots


def _merged(path: Path, old: dict[Slot, ImportedLine], new: dict[Slot, ImportedLine]) -> list[ImportedLine]:
    for slot in old.keys() & new.keys():
        if old[slot].outcome != new[slot].outcome:
            line = new[slot]
            problem = f"trial {line.trial} of {line.case_id} on {line.day} was imported before, with another result"
            fix = "If this is another set-up, name it with --arm."
            raise PitbirdError(f"{path}, line {line.number}", problem, fix)
    return [line for _, line in sorted((new | old).items())]


def _night(run_id: str, suite: str, arm: str, config: Config, lines: list[ImportedLine]) -> tuple[Plan, list[Trial]]:
    started, repeats, trials = datetime.combine(lines[0].day, time(), UTC), Counter[str](), []
    for line in lines:
        repeats[line.case_id] += 1
        known = (run_id, suite, arm, line.model, line.cli_version, line.case_id, repeats[line.case_id], line.outcome)
        reason = None if line.outcome == "pass" else Reason.IMPORTED
        detail = f"imported trial {line.trial}"
        trials.append(Trial(*known, True, 1, reason, detail, cost_usd=line.cost, started_at=started))
    usual = config.arms.get(arm, ArmSettings())
    settings = ArmSettings(lines[0].model, agent=usual.agent, command=usual.command, config=usual.config)
    arms = [arm_from(arm, settings, lines[0].cli_version, settings_hash=None)]
    return recorded_plan(suite, DriftJob.rule, arms, trials, kind="import", started_at=started), trials
