"""A real LiteLLM proxy, on the configs that pitbird exports."""

import os
import subprocess
from collections import Counter
from datetime import UTC, datetime
from pathlib import Path

import openai
import pytest
import yaml

from pitbird.tasks_lib.arms.validation import load_config
from pitbird.tasks_lib.rollout.stages import Rollout
from tests.endpoint import error
from tests.helpers import ROOT, arms, free_port, listening, numbered_cases, until, write

pytestmark = pytest.mark.real


def test_litellm_routes_splits_and_falls_back_by_the_exports(pitbird, endpoint, monkeypatch):
    old, new, port = endpoint(), endpoint(), free_port()
    monkeypatch.setenv("NEW_KEY", "key-of-the-candidate")
    config = arms(old.url, "old", extra="price = {input = 9, output = 9}") + arms(
        new.url, "new", extra='price = {input = 1, output = 1}\napi_key_env = "NEW_KEY"'
    )
    write({"pitbird.toml": config + '[rollouts.chat]\nprimary = "old"\ncandidate = "new"\ncanary_share = 0.25'})
    pitbird("run", numbered_cases(20, tags=["mechanical"]), status=0)
    routes = yaml.safe_load(pitbird("routes", "--format", "litellm").out)
    Rollout(load_config(Path.cwd()), "chat").move("canary", "for the test", datetime.now(UTC))
    stage = yaml.safe_load(pitbird("rollout", "chat", "--litellm").out)
    routes["model_list"] += stage["model_list"]
    routes["router_settings"]["fallbacks"] += stage["router_settings"]["fallbacks"]
    write({"litellm.yaml": yaml.safe_dump(routes)})
    command = [
        ROOT / ".tools/litellm/bin/litellm",
        "--config",
        "litellm.yaml",
        "--host",
        "127.0.0.1",
        "--port",
        str(port),
    ]
    env = os.environ | {
        "LITELLM_LOCAL_MODEL_COST_MAP": "True",
        "LITELLM_MASTER_KEY": "sk-for-this-test-only-0123456789",
    }
    with (
        subprocess.Popen(command, env=env) as proxy,
        openai.OpenAI(base_url=f"http://127.0.0.1:{port}/v1", api_key=env["LITELLM_MASTER_KEY"]) as client,
    ):

        def served(model, times):
            before = Counter(old=len(old.bodies), new=len(new.bodies))
            for _ in range(times):
                assert (
                    client.chat.completions.create(model=model, messages=[{"role": "user", "content": "Say 7"}])
                    .choices[0]
                    .message.content
                    == "7"
                )
            return Counter(old=len(old.bodies), new=len(new.bodies)) - before

        try:
            until(lambda: listening(port), 180)
            assert served("mechanical", 5) == {"new": 5}
            assert new.headers[-1]["Authorization"] == "Bearer key-of-the-candidate"
            assert 20 < served("chat", 200)["new"] < 85
            new.script = lambda _: error(500)
            assert served("mechanical", 1)["old"] == 1
        finally:
            proxy.kill()
