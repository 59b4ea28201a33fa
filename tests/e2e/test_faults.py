"""The real command, as a process, under abuse."""

import asyncio
import errno
import json
import os
import random
import signal
import time
import uuid
from pathlib import Path
from types import SimpleNamespace

import httpx2
import psutil
import pytest

from pitbird.tasks_lib.system.scratch import PREFIX
from tests.endpoint import completion, echo, error, number, prompt
from tests.helpers import arms, finish, numbered_cases, prefect_api, start, until, until_prefect, without_server, write

CAP = 5.0


async def unhurried(body):
    await asyncio.sleep(0.05)
    return echo(body)


def journal():
    return max(Path(".pitbird/runs").glob("*/journal.jsonl"), default=None)


def events(kind):
    lines = journal().read_bytes().split(b"\n")[:-1] if journal() else []
    return [event for event in map(json.loads, lines) if event["type"] == kind]


def marked_processes(mark):
    return [
        p
        for p in psutil.process_iter(["environ", "cmdline"])
        if mark in str(p.info["environ"]) + str(p.info["cmdline"])
    ]


def one_row_each(sql, count):
    run = journal().parent.name
    found = sql(
        "SELECT count(*) AS n, count(DISTINCT (case_id, repeat)) FILTER (outcome = 'pass') AS passed FROM "
        f"trials WHERE run_id = '{run}'"
    )
    return found == [{"n": count, "passed": count}]


@pytest.mark.parametrize("kills", [pytest.param(4, marks=pytest.mark.real), pytest.param(100, marks=pytest.mark.long)])
@pytest.mark.takes(30)
def test_sigkill_at_random_moments_then_resume(endpoint, pitbird, sql, tmp_path, kills):
    async def coder(body):
        await asyncio.sleep(0.05)
        fix = "--- a/f\n+++ b/f\n@@ -1 +1 @@\n-bad\n+good\n"
        return completion(fix if "Make this change" in prompt(body) else echo(body), usage=(10, 50))

    server, dice, mark = endpoint(coder), random.Random(kills), uuid.uuid4().hex
    (scratch := tmp_path / mark).mkdir()
    numbered_cases(40, "cases/text.jsonl")
    for n in range(4):
        write(
            {"prompt.txt": f"Mend {n}", "fixture/f": "bad\n", "check.sh": "sleep 0.3; grep -q good f"},
            Path(f"cases/code{n}"),
        )
    write({"pitbird.toml": arms(server.url, "m", extra="max_tokens = 50\nprice = {input = 0, output = 1000}")})
    moments = [
        lambda: len(server.bodies) >= dice.randint(1, 44),  # calling
        lambda: any(scratch.glob(f"{PREFIX}*/check.sh")),  # grading
        lambda: any(journal().parent.glob("draft-result.json")),  # validating
        lambda: (journal().parent / "result.json").exists(),  # loading
    ]
    for kill in range(kills):
        previous = journal()
        server.bodies.clear()
        with start(
            "run", "cases", "--repeats", 1, "--budget", CAP, env=os.environ | {"TMPDIR": str(scratch)}
        ) as process:
            until(lambda: journal() != previous)  # noqa: B023
            until(lambda: moments[kill % 4]() or process.poll() is not None)  # noqa: B023
            time.sleep(dice.random() * 0.1)
            process.kill()
        assert process.returncode in (-signal.SIGKILL, 0)  # a late kill may find that the run has ended well
        until(lambda: not marked_processes(mark) and not server.busy, 15)
        saved, in_flight = len(events("got")), len(events("sent")) - len(events("got"))
        before = len(server.bodies)
        with pytest.MonkeyPatch.context() as patched:
            patched.setattr("tempfile.tempdir", str(scratch))
            pitbird("resume", status=0)
        assert one_row_each(sql, 44)
        assert len(server.bodies) - before == 44 - saved
        assert len(server.bodies) <= 44 + in_flight <= 44 + 8
        assert (
            len(server.bodies) * 0.05
            <= sql(f"SELECT charged_usd FROM runs WHERE run_id = '{journal().parent.name}'")[0]["charged_usd"] + 1e-9
            <= CAP
        )
        assert not list(scratch.glob(f"{PREFIX}*"))
    pitbird("check", status=0)


@pytest.mark.real
def test_ctrl_c_keeps_what_is_in_flight_and_a_second_resume_is_refused(endpoint, pitbird, sql):
    async def held(body):
        while len(server.bodies) > 10 and not interrupted:
            await asyncio.sleep(0.02)
        return await unhurried(body)

    server, interrupted = endpoint(held), []
    with start("run", numbered_cases(400), "--model", "m", "--base-url", server.url, "--concurrency", 4) as process:
        until(lambda: len(server.bodies) > 10)
        assert "another process" in pitbird("resume", status=2).err
        process.send_signal(signal.SIGINT)
        interrupted.append(True)
        stopped = finish(process, status=130)
    assert f"pitbird resume {journal().parent.name}" in stopped.err
    assert "Traceback" not in stopped.err
    assert len(events("got")) == len(server.bodies) < 400
    assert "not finished" in pitbird("show", status=2).err
    journal().write_bytes(journal().read_bytes() + b'{"type":"got","key":["m","c')  # and a torn last line
    server.script = echo
    pitbird("resume", status=0)
    assert one_row_each(sql, 400)
    assert len(server.bodies) == 400


def test_a_full_disk_loses_nothing_that_was_paid_for(endpoint, pitbird, sql, monkeypatch):
    server, real = endpoint(unhurried), os.pwrite

    def filling(file, data, offset):
        if offset > 20_000 and (journal().parent / "spare").exists():
            real(file, data[:9], offset)
            raise OSError(errno.ENOSPC, "No space left on device")
        return real(file, data, offset)

    with monkeypatch.context() as patched:
        patched.setattr(os, "pwrite", filling)
        refusal = pitbird("run", numbered_cases(100), "--model", "m", "--base-url", server.url, status=4).err
    assert "No space left" in refusal
    assert "pitbird resume" in refusal
    assert len(events("got")) == len(server.bodies) < 100
    pitbird("resume", status=0)
    assert one_row_each(sql, 100)
    assert len(server.bodies) == 100


def test_a_task_that_crashes_is_retried_from_the_journal(endpoint, pitbird, sql, monkeypatch):
    from pitbird.tasks_lib.runs import engine

    server, real, crashes = endpoint(), engine.Graded, [RuntimeError("once")]

    def flaky(*args):
        if crashes:
            raise crashes.pop()
        return real(*args)

    monkeypatch.setattr(engine, "Graded", flaky)
    pitbird("run", numbered_cases(20), "--model", "m", "--base-url", server.url, status=0)
    assert one_row_each(sql, 20)
    assert len(server.bodies) == 20


def test_a_run_waits_for_a_prefect_server_that_is_too_busy_to_start_it(endpoint, pitbird, monkeypatch):
    from pitbird.flows import pipeline

    busy = httpx2.HTTPStatusError("busy", request=httpx2.Request("POST", "/"), response=httpx2.Response(503))
    real, refusals = pipeline.pitbird_flow, [busy, busy]

    def crowded(*args, **options):
        if refusals:
            raise refusals.pop()
        return real(*args, **options)

    monkeypatch.setattr(pipeline, "pitbird_flow", crowded)
    assert "3 of 3" in pitbird("run", numbered_cases(3), "--model", "m", "--base-url", endpoint().url, status=0).out


@pytest.mark.takes(15)
@pytest.mark.real
def test_four_runs_at_once(endpoint, pitbird, sql):
    server, cases = endpoint(), numbered_cases(50)
    processes = [start("run", cases, "--model", f"m{n}", "--base-url", server.url) for n in range(4)]
    for process in processes:
        finish(process, status=0)
    assert [row["passed"] for row in sql("FROM scores")] == [50] * 4
    pitbird("check", status=0)


@pytest.mark.takes(70)
@pytest.mark.real
def test_a_run_is_stored_though_the_prefect_server_dies_under_it(endpoint, sql, tmp_path):
    async def held(body):
        while not killed:
            await asyncio.sleep(0.02)
        return echo(body)

    server, killed = endpoint(held), []
    with start(
        "run", numbered_cases(30), "--model", "m", "--base-url", server.url, env=without_server(tmp_path / "prefect")
    ) as process:
        until(lambda: server.bodies, 200)
        (prefect,) = [
            child for child in psutil.Process(process.pid).children() if "server_process" in " ".join(child.cmdline())
        ]
        prefect.kill()
        killed.append(True)
        ran = finish(process, status=0)
    assert ("PROMOTE" in ran.out, "Traceback" in ran.err) == (True, False)
    assert one_row_each(sql, 30)


def flow_run_of(run_id):
    latest = prefect_api("/flow_runs/filter", {"sort": "START_TIME_DESC", "limit": 200})
    return next(found["id"] for found in latest if found["parameters"].get("run_id") == run_id)


def all_stored_by_prefect(run_id):
    """Its logs, its last task and its last event, each of which is written in batches."""
    flow_run = flow_run_of(run_id)
    logs = prefect_api("/logs/filter", {"logs": {"flow_run_id": {"any_": [flow_run]}}})
    tasks = prefect_api("/task_runs/filter", {"flow_runs": {"id": {"any_": [flow_run]}}})
    ending = {"resource": {"id": [f"prefect.flow-run.{flow_run}"]}, "event": {"name": ["prefect.flow-run.Hold"]}}
    return (
        any(run_id in log["message"] for log in logs)
        and any(task["name"] == "load into DuckDB" for task in tasks)
        and prefect_api("/events/filter", {"filter": ending})["events"]
    )


def test_a_marker_key_is_stored_nowhere(endpoint, pitbird, monkeypatch):
    key = f"marker/{uuid.uuid4().hex}"
    monkeypatch.setenv("MODEL_API_KEY", key)
    server = endpoint(
        lambda body, request: [request.headers["Authorization"], error(400, f"bad key {key}")][number(body) % 2]
    )
    ran = pitbird("run", numbered_cases(4), "--model", "m", "--base-url", server.url, "--json", status=3)
    pitbird("report", *(word for kind in ("html", "md", "xml", "csv") for word in ("--out", f"out.{kind}")))
    assert "bad key [key]" in ran.out
    until_prefect(lambda: all_stored_by_prefect(ran.json["run_id"]))
    files = [path for root in (Path(), Path(os.environ["PREFECT_HOME"])) for path in root.rglob("*") if path.is_file()]
    assert not [path for path in files if key[7:].encode() in path.read_bytes()]
    assert key not in ran.out + ran.err + pitbird("sql", "FROM trials", "--json").out


@pytest.mark.real
def test_a_cancelled_run_counts_its_calls_in_flight_aloud_and_saves_their_replies(endpoint, sql):
    async def held(body):
        while len(server.bodies) > 1 and not released:
            await asyncio.sleep(0.02)
        return echo(body)

    def logged(words):
        logs = prefect_api("/logs/filter", {"logs": {"flow_run_id": {"any_": [flow_run]}}})
        return any(words in log["message"] for log in logs)

    server, released = endpoint(held), []
    with start("run", numbered_cases(30), "--model", "m", "--base-url", server.url, "--concurrency", 3) as process:
        until(lambda: server.busy == 3)
        run = next(Path(".pitbird/runs").iterdir())
        flow_run = flow_run_of(run.name)
        process.send_signal(signal.SIGTERM)  # as Prefect cancels
        until_prefect(lambda: logged("Waiting for 3 calls in flight") and logged(f"pitbird resume {run.name}"), 30)
        released.append(True)
        finish(process, status=-signal.SIGTERM)
    assert (run / "journal.jsonl").read_text().count('"type":"got"') == len(server.bodies) == 4


def test_a_log_that_nobody_reads_any_more_does_not_end_the_run(endpoint, pitbird, sql, monkeypatch):
    def exits(*_):
        raise SystemExit(1)  # as rich does on a broken pipe

    monkeypatch.setattr("pitbird.flows.prefect_ui.get_run_logger", lambda: SimpleNamespace(info=exits))
    pitbird("run", numbered_cases(3), "--model", "m", "--base-url", endpoint().url)
    assert one_row_each(sql, 3)
