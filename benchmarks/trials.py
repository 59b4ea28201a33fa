"""Whole runs on an instant endpoint, 64 at a time, against promptfoo and Inspect."""

import json
import os

from benchmarks.measure import PITBIRD, TOOLS, endpoint, folder, measure, median_of, sql, write_cases

INSPECT_TASK = """
from inspect_ai import Task, task
from inspect_ai.dataset import FieldSpec, json_dataset
from inspect_ai.scorer import exact

@task
def bench():
    return Task(json_dataset("cases.jsonl", FieldSpec(input="prompt", target="expected")), scorer=exact())
"""


def pitbird(url, count, times, env=None):
    with folder() as here:
        write_cases(here / "cases.jsonl", count)
        options = ("--model", "m", "--base-url", url, "--price", "1/1", "--concurrency", 64)
        measured = median_of(times, PITBIRD, "run", "cases.jsonl", *options, cwd=here, env=env, memory=True)
        assert sql("SELECT DISTINCT passed FROM scores", here) == [{"passed": count}]
    return measured


def promptfoo(url, count, times):
    with folder() as here:
        tests = [{"vars": {"text": f"Say ok {n}"}, "assert": [{"type": "equals", "value": "ok"}]} for n in range(count)]
        provider = {"id": "openai:chat:m", "config": {"apiBaseUrl": url, "apiKey": "none"}}
        (here / "config.json").write_text(
            json.dumps({"prompts": ["{{text}}"], "providers": [provider], "tests": tests})
        )
        programs = TOOLS / "promptfoo/node_modules/.bin"
        env = os.environ | {"PATH": f"{programs}:{os.environ['PATH']}", "PROMPTFOO_CONFIG_DIR": str(here)}
        env |= {"PROMPTFOO_DISABLE_TELEMETRY": "1", "PROMPTFOO_DISABLE_UPDATE": "1"}
        command = (
            programs / "promptfoo",
            "eval",
            "-c",
            "config.json",
            "-j",
            64,
            "--no-cache",
            "--no-table",
            "--no-progress-bar",
        )
        return median_of(times, *command, cwd=here, env=env, memory=True)


def inspect(url, count, times):
    with folder() as here:
        write_cases(here / "cases.jsonl", count)
        (here / "bench.py").write_text(INSPECT_TASK)
        env = os.environ | {"LOCAL_BASE_URL": url, "LOCAL_API_KEY": "none", "XDG_DATA_HOME": str(here)}
        command = (
            TOOLS / "peers/bin/inspect",
            "eval",
            "bench.py",
            "--model",
            "openai-api/local/m",
            "--max-connections",
            64,
            "--display",
            "plain",
        )
        measured = median_of(times, *command, cwd=here, env=env) if times else measure(*command, cwd=here, env=env)
        assert "1.000" in measured.out, measured.out
    return measured


def main():
    with endpoint() as url, folder() as home:
        print(
            f"60 trials: pitbird {pitbird(url, 60, 5)}; Inspect {inspect(url, 60, 5)}; "
            f"promptfoo {promptfoo(url, 60, 3)}",
            flush=True,
        )
        ours = pitbird(url, 10_000, 3)
        alone = pitbird(
            url,
            10_000,
            3,
            {k: v for k, v in os.environ.items() if k != "PREFECT_API_URL"} | {"PREFECT_HOME": str(home)},
        )
        print(f"10,000 trials: pitbird {ours}; with no server running {alone}", flush=True)
        for name, peer in (("promptfoo", promptfoo(url, 10_000, 1)), ("Inspect", inspect(url, 10_000, 0))):
            print(
                f"  {name} {peer}: {peer.seconds / ours.seconds:.1f} and {peer.seconds / alone.seconds:.1f} "
                "times as long",
                flush=True,
            )
        large = pitbird(url, 100_000, 1)
        print(f"100,000 trials: {large}; time for each trial {large.seconds / 10 / ours.seconds:.0%} of that at 10,000")
