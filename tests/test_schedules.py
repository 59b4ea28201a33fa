"""What runs with nobody watching: launches, notifications, cancellations and limits of the machine."""

import asyncio
import json
import resource
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from aiohttp import web

from pitbird.flows import deployments
from pitbird.tasks_lib.config import Config, load_config
from pitbird.tasks_lib.notify import announce
from pitbird.tasks_lib.watch import launches
from tests.endpoint import echo, error
from tests.helpers import ROOT, arms, finish, free_port, numbered_cases, prefect_api, start, until, write


def suite(url):
    return arms(url, "old") + f'[suites.s]\ncases = "{numbered_cases(30)}"\narms = ["old"]\n'


def test_a_mistyped_model_fails_the_flow_before_the_baseline_is_called_and_an_id_is_trimmed(endpoint):
    server = endpoint(lambda b: echo(b) if b["model"] in ("old", "new") else error(404, code="model_not_found"))
    write({"pitbird.toml": suite(server.url)})
    state = deployments.new_model("nwe", "s", return_state=True)
    assert (state.name, "Check the model's id" in state.message) == ("Failed", True)
    assert {body["model"] for body in server.bodies} == {"nwe"}
    assert deployments.new_model(" new\n", "s\n", return_state=True).name == "Promote"


def test_a_comparison_that_got_no_reply_is_not_a_completed_flow(endpoint):
    down = arms(f"http://127.0.0.1:{free_port()}/v1", "new", extra="retries = 0")
    write({"pitbird.toml": down + suite(endpoint().url).replace('["old"]', '["old", "new"]')})
    state = deployments.weekly(return_state=True)
    assert (state.name, state.is_failed()) == ("No replies", True)


def test_a_config_that_cannot_be_read_is_notified_once(endpoint, monkeypatch):
    listener = endpoint(lambda _: {})
    monkeypatch.setenv("PITBIRD_NOTIFY", listener.url.replace("http", "json"))
    write({"pitbird.toml": "[wacth.a]"})
    assert [flow(return_state=True).name for flow in (deployments.nightly, deployments.watch)] == ["Failed"] * 2
    assert ["wacth" in note["message"] for note in listener.bodies] == [True]


def watching(url, *names, pattern="m-*"):
    return "".join(f'[watch.{name}]\narm = "{name}"\npattern = "{pattern}"\nsuite = "s"\n' for name in names) + suite(
        url
    )


def test_each_watch_is_tried_whatever_became_of_the_one_before(endpoint, monkeypatch):
    server, started = endpoint(), []
    monkeypatch.setattr(
        deployments, "run_deployment", lambda _, parameters, **more: started.append(parameters["model"])
    )
    write({"pitbird.toml": arms(f"http://127.0.0.1:{free_port()}/v1", "down") + watching(server.url, "down", "old")})
    for server.models in ([], ["m-1"]):
        state = deployments.watch(return_state=True)
        assert (state.name, "watch.down could not run" in state.message) == ("Failed", True)
    assert started == ["m-1"]


def in_pages(ids, request):
    if "anthropic-version" not in request.headers or request.headers.get("x-api-key") != "a-key":
        return error(401)
    at = ids.index(request.query["after_id"]) + 1 if "after_id" in request.query else 0
    return web.json_response({"data": [{"id": ids[at]}], "has_more": at + 1 < len(ids), "last_id": ids[at]})


@pytest.mark.parametrize(
    "listing",
    [
        lambda ids, _: web.json_response([{"id": name} for name in ids]),
        lambda ids, _: web.json_response({"data": [{"id": f"models/{name}"} for name in ids]}),
        lambda ids, _: web.json_response({"models": [{"name": f"models/{name}"} for name in ids]}),
        lambda ids, _: web.json_response({"data": [{"id": name} for name in ids[2:]] or None}),
        in_pages,
    ],
)
def test_each_form_of_model_list_is_read(endpoint, monkeypatch, listing):
    server = endpoint()
    server.listing = listing
    monkeypatch.setenv("MODEL_API_KEY", "a-key")
    monkeypatch.setenv("MODEL_BASE_URL", server.url)
    write({"pitbird.toml": watching(server.url, "old")})
    found = []
    for server.models in (["m-1", "m-2"], ["m-1", "m-2", "other", "m-3"], ["m-1", "m-2", "other", "m-3"]):
        found.append([launch["model"] for launch in launches(load_config(Path.cwd()), "old")])
    assert found == [[], ["m-3"], []]


@pytest.mark.parametrize("separator", [",", ", ", " ", "\n", ";"])
def test_each_target_is_told_once_and_a_bad_one_is_named(endpoint, monkeypatch, separator):
    good, down = endpoint(lambda _: {}), endpoint(lambda _: error(400))
    urls = ["nonsense://hunter2", *(server.url.replace("http", "json") + "?:tags=a,b" for server in (down, good))]
    monkeypatch.setenv("PITBIRD_NOTIFY", separator.join(urls))
    lines = [announce(Config(Path.cwd()), "event", "title", "body") for _ in range(2)]
    down.script = lambda _: {}
    lines += [announce(Config(Path.cwd()), "event", "title", "body") for _ in range(2)]
    assert ([body["tags"] for body in good.bodies], len(down.bodies)) == (["a,b"], 3)
    assert ["Notified 1 of 3" in line for line in lines] == [True, False, True, False]
    assert ["URL 2 of $PITBIRD_NOTIFY (json://) did not" in line for line in lines] == [True, True, False, False]
    assert all("URL 1 of" in line and "hunter2" not in line for line in lines)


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
        latest = prefect_api("/flow_runs/filter", {"sort": "START_TIME_DESC", "limit": 50})
        flow_run = next(found["id"] for found in latest if found["parameters"].get("run_id") == run.name)
        process.send_signal(signal.SIGTERM)  # as Prefect cancels
        until(lambda: logged("Waiting for 3 calls in flight") and logged(f"pitbird resume {run.name}"), 30)
        released.append(True)
        finish(process, status=-signal.SIGTERM)
    assert (run / "journal.jsonl").read_text().count('"type":"got"') == len(server.bodies) == 4


@pytest.mark.parametrize(("soft", "hard", "most_busy"), [(200, 4096, 300), (200, 200, 72)])
def test_a_low_limit_on_open_files_is_raised_or_else_kept_to(endpoint, soft, hard, most_busy):
    async def together(body):
        for _ in range(500 if 1 < len(server.bodies) <= most_busy + 1 else 0):
            await asyncio.sleep(0.01 * (server.most_busy < most_busy))
        return echo(body)

    server = endpoint(together)
    script = (
        f"import json, sys; sys.path.append({str(ROOT)!r}); from tests.engine import tried\n"
        f"run = tried({numbered_cases(301)!r}, {server.url!r}, concurrency=300, max_tokens=9)\n"
        "print(json.dumps([(row.outcome, row.attempts) for row in run.rows]))"
    )
    printed = subprocess.check_output(
        [sys.executable, "-c", script], preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))
    )
    assert (json.loads(printed), server.most_busy) == ([["pass", 1]] * 301, most_busy)
