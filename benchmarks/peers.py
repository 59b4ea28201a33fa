"""The command and the environment that run a peer on the cases of `write_cases`, 64 at a time."""

import json
import os

from benchmarks.measure import TOOLS

INSPECT_TASK = """
from inspect_ai import Task, task
from inspect_ai.dataset import FieldSpec, json_dataset
from inspect_ai.scorer import exact

@task
def bench():
    return Task(json_dataset("cases.jsonl", FieldSpec(input="prompt", target="expected")), scorer=exact())
"""


def promptfoo(here, url, count, models, prompt="Say ok {}".format, check="equals"):
    tests = [{"vars": {"text": prompt(n)}, "assert": [{"type": check, "value": "ok"}]} for n in range(count)]
    providers = [{"id": f"openai:chat:{model}", "config": {"apiBaseUrl": url, "apiKey": "none"}} for model in models]
    (here / "config.json").write_text(json.dumps({"prompts": ["{{text}}"], "providers": providers, "tests": tests}))
    programs = TOOLS / "promptfoo/node_modules/.bin"
    env = os.environ | {"PATH": f"{programs}:{os.environ['PATH']}", "PROMPTFOO_CONFIG_DIR": str(here)}
    env |= {"PROMPTFOO_DISABLE_TELEMETRY": "1", "PROMPTFOO_DISABLE_UPDATE": "1"}
    return (programs / "promptfoo", "eval", "-c", "config.json", "-j", 64, "--no-table", "--no-progress-bar"), env


def inspect(here, url, models):
    (here / "bench.py").write_text(INSPECT_TASK)
    env = os.environ | {"LOCAL_BASE_URL": url, "LOCAL_API_KEY": "none", "XDG_DATA_HOME": str(here)}
    names = ",".join(f"openai-api/local/{model}" for model in models)
    options = ("--model", names, "--max-connections", 64, "--display", "plain")
    return (TOOLS / "peers/bin/inspect", "eval", "bench.py", *options), env
