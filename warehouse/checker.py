"""Runs the expectations in a process of their own, which can import Great Expectations while the trials run."""

import subprocess
import sys
import threading
from collections.abc import Sequence
from typing import TYPE_CHECKING

import msgspec

from pitbird.tasks_lib.model import Record
from pitbird.tasks_lib.system.scratch import scratch
from pitbird.tasks_lib.system.sql_text import literal

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

FRAMES = {
    "trials": """
        SELECT t.run_id, t.arm, t.case_id, t.repeat, t.outcome, t.cli_version, t.attempts, t.cost_usd, t.seconds,
            t.input_tokens, t.output_tokens,
            coalesce(t.case_id = c.case_id AND t.repeat BETWEEN 1 AND r.repeats, false) AS in_plan,
            coalesce(t.checked OR t.outcome = 'unchecked' OR CASE t.reason
                WHEN 'stopped_early' THEN t.outcome = 'skipped' AND t.attempts = 0 AND t.answer IS NULL
                WHEN 'not_in_run' THEN t.outcome = 'skipped' AND t.attempts = 0 AND t.arm = r.baseline
                ELSE t.outcome IN ('error', 'skipped') AND k.case_id IS NULL END, false) AS rightly_counted,
            coalesce(CASE WHEN t.reused_from IS NULL THEN t.attempts > 0 OR t.outcome IN ('error', 'skipped') ELSE
                t.attempts = 0 AND t.cost_usd = 0 AND regexp_matches(t.reused_from, '^[0-9]{{8}}-')
                AND t.reused_from <> t.run_id AND (s.run_id IS NULL OR b.run_id IS NOT NULL) END, false) AS has_source
        FROM trials t LEFT JOIN runs r ON r.run_id = t.run_id
        LEFT JOIN (SELECT DISTINCT run_id, case_id FROM trials WHERE checked) k
            ON k.run_id = t.run_id AND k.case_id = t.case_id
        LEFT JOIN (SELECT DISTINCT run_id FROM {sources}) s ON s.run_id = t.reused_from
        LEFT JOIN (
            SELECT DISTINCT run_id, model, case_id, repeat FROM {sources}
            WHERE attempts > 0 AND run_id IN (SELECT reused_from FROM trials)
        ) b ON (b.run_id, b.model, b.case_id, b.repeat) = (t.reused_from, t.model, t.case_id, t.repeat)
        LEFT JOIN (SELECT DISTINCT run_id, case_id FROM cases) c ON c.run_id = t.run_id AND c.case_id = t.case_id
    """,
    "arms": """
        SELECT run_id, arm, coalesce(planned, 0) AS planned, coalesce(stored, 0) AS stored,
            passed / greatest(planned, 1) AS pass_rate, completed / greatest(planned, 1) AS completion_rate
        FROM arms FULL JOIN (
            SELECT run_id, arm, count(*) AS stored, count(*) FILTER (outcome = 'pass') AS passed,
                count(*) FILTER (outcome NOT IN ('error', 'skipped')) AS completed
            FROM trials GROUP BY ALL
        ) USING (run_id, arm)
    """,
}


class Checked(Record, frozen=True):
    name: str
    success: bool
    rows: int
    unexpected: int = 0
    examples: tuple[str, ...] = ()


def explain(results: Sequence[Checked]) -> str:
    failed = [r for r in results if not r.success]
    lines = (f"  {r.name}: not so for {r.unexpected} of {r.rows} ({'; '.join(r.examples)})" for r in failed)
    return "\n".join(["Failed expectations:", *lines])


_turn = threading.Lock()
_processes: list[subprocess.Popen[bytes]] = []


def start() -> subprocess.Popen[bytes]:
    """Start the process, unless it is running. It ends when its input closes, so also when this one is killed."""
    if not _processes or _processes[0].poll() is not None:
        command = [sys.executable, "-P", "-m", "pitbird.warehouse.expectations"]
        pipe, nowhere = subprocess.PIPE, subprocess.DEVNULL
        _processes[:] = [subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=nowhere, start_new_session=True)]
    return _processes[0]


def check(db: "DuckDBPyConnection", sources: str = "trials") -> list[Checked]:
    """Run the expectations on whatever runs this connection holds.

    A reused trial must be among `sources`, unless its whole run is gone from them, as after `forget`.
    """
    with scratch() as folder, _turn:
        for name, query in FRAMES.items():
            db.execute(f"COPY ({query.format(sources=sources)}) TO {literal(folder / f'{name}.csv')}")
        process = start()
        assert process.stdin
        assert process.stdout
        try:
            process.stdin.write(msgspec.json.encode(str(folder)) + b"\n")
            process.stdin.flush()
            answer = msgspec.json.decode(process.stdout.readline() or b'"it ended"', type=list[Checked] | str)
        except BaseException:
            process.kill()  # its late answer would be taken for that of the next check
            process.wait()
            raise
    if isinstance(answer, str):
        raise RuntimeError(f"Great Expectations could not run: {answer}")
    return answer
