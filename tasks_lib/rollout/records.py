"""The files in which the proxy records live traffic: hashes and outcomes, and bodies only on request."""

import os
import secrets
import time
from contextlib import suppress
from datetime import datetime
from io import FileIO
from pathlib import Path

import msgspec
from msgspec.structs import replace

from pitbird.tasks_lib.arms.wire.chat import as_completion
from pitbird.tasks_lib.model import ApiArm, Json, Plan, Record, Reply, RequestCase, Trial, recorded_plan
from pitbird.tasks_lib.rollout.stages import Rollout, Stage
from pitbird.tasks_lib.runs.formats import upgrade_arms, upgrade_trial

SEGMENT_SECONDS = 3600
SEGMENT_REQUESTS = 50_000
PROSE = "pitbird_prose"


class Heading(Record, frozen=True):
    """A segment's first line. Each later line is the list of one request's trials."""

    at: datetime
    stage_id: str = msgspec.field(name="stage")
    arms: tuple[ApiArm, ...]


class KeptProse(Record, frozen=True):
    """Both arms' replies to a request whose body is kept."""

    pair: str
    at: datetime
    candidate: str
    primary: str


class Recorder:
    def __init__(self, rollout: Rollout) -> None:
        self.rollout = rollout
        self._file: FileIO | None = None
        self._stage, self._run_id, self._opened, self._count = "", "", 0.0, 0

    def write(self, stage: Stage, trials: list[Trial], at: datetime) -> None:
        is_full = self._count >= SEGMENT_REQUESTS or time.time() - self._opened > SEGMENT_SECONDS
        if not self._file or stage.id != self._stage or is_full:
            self._file = self._open(stage, at)
        self._count += 1
        numbered = [replace(trial, run_id=self._run_id, repeat=self._count) for trial in trials]
        line = msgspec.json.encode(numbered) + b"\n"
        if self._file.write(line) != len(line):
            self.close()

    def _open(self, stage: Stage, at: datetime) -> FileIO:
        self.close()
        rollout = self.rollout
        self._stage, self._opened, self._count = stage.id, time.time(), 0
        self._run_id = f"proxy-{at:%Y%m%d-%H%M%S}-{secrets.token_hex(3)}"
        (rollout.folder / "records").mkdir(parents=True, exist_ok=True)
        file = FileIO(rollout.folder / "records" / f"{self._run_id}.jsonl", "a")
        heading = Heading(at, stage.id, (rollout.primary, rollout.candidate, rollout.second_opinion))
        file.write(msgspec.json.encode(heading) + b"\n")
        return file

    def keep_body(self, case: RequestCase, primary: Reply | None, at: datetime, prose: Reply | None) -> None:
        """Keep a request in the form of a LiteLLM log, which `pitbird shadow` replays. `prose` is the candidate's.

        Bodies never go into DuckDB, so they can expire.
        """
        (self.rollout.folder / "bodies").mkdir(parents=True, exist_ok=True)
        kept: Json = {"messages": case.messages, "tools": case.tools, "max_tokens": case.max_tokens, **case.options}
        kept["response"] = as_completion(primary) if primary else {}
        if primary and prose:
            kept[PROSE] = KeptProse(self.rollout.pair, at, prose.text.strip(), primary.text.strip())
        with FileIO(self.rollout.folder / "bodies" / f"{at:%Y%m%d-%H}.jsonl", "a") as file:
            file.write(msgspec.json.encode(kept) + b"\n")

    def close(self) -> None:
        file, self._file = self._file, None
        if file:
            with file:
                os.fsync(file.fileno())


def expire_bodies(rollout: Rollout) -> None:
    for path in (rollout.folder / "bodies").glob("*.jsonl"):
        if time.time() - path.stat().st_mtime > rollout.settings.keep_bodies_days * 86_400:
            path.unlink(missing_ok=True)


def read_segment(path: Path, size: int, rollout: str) -> tuple[Plan, list[Trial]] | None:
    """Its first `size` bytes as a run, if they hold a request. A line is a whole request, so a torn one is skipped."""
    first, *lines = path.read_bytes()[:size].split(b"\n")
    trials: list[Trial] = []
    for line in lines[:-1]:
        with suppress(ValueError):
            trials += map(upgrade_trial, msgspec.json.decode(line, type=list[Trial]))
    if not trials:
        return None
    stored = msgspec.json.decode(first)
    heading = msgspec.convert(stored | {"arms": upgrade_arms(stored["arms"])}, Heading)
    plan = recorded_plan(rollout, "gate", heading.arms, trials, kind="proxy", started_at=heading.at)
    return replace(plan, run_id=path.stem, baseline=heading.arms[0].name, stage_id=heading.stage_id), trials
