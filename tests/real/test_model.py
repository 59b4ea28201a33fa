"""SmolLM2 behind `transformers serve`."""

import os
import subprocess

import pytest

from tests.helpers import ROOT, free_port, listening, until, write_cases

pytestmark = pytest.mark.real
MODEL = ROOT / ".tools/model/SmolLM2-135M-Instruct"


def test_a_real_models_answers_and_token_counts_are_stored(pitbird, sql):
    port = free_port()
    cases = [
        {
            "id": "capital",
            "prompt": "What is the capital of France? Answer in one short sentence.",
            "required": ["Paris"],
            "max_tokens": 100,
        },
        {
            "id": "impossible",
            "prompt": "What is the capital of France? Answer in one short sentence.",
            "expected": "Lyon",
            "max_tokens": 100,
        },
        {"id": "long", "prompt": "Write a long story about a bird.", "required": ["bird"], "max_tokens": 8},
    ]
    command = [ROOT / ".tools/model/bin/transformers", "serve", MODEL, "--host", "127.0.0.1", "--port", str(port)]
    with subprocess.Popen(command, env=os.environ | {"HF_HUB_OFFLINE": "1"}) as server:
        try:
            until(lambda: listening(port), 180)
            pitbird(
                "run",
                write_cases(cases),
                "--model",
                MODEL,
                "--base-url",
                f"http://127.0.0.1:{port}/v1",
                "--concurrency",
                1,
                status=3,
            )
        finally:
            server.kill()
    rows = {row["case_id"]: row for row in sql("FROM trials")}
    assert {name: row["reason"] for name, row in rows.items()} == {
        "capital": None,
        "impossible": "wrong_answer",
        "long": "truncated",
    }
    assert "Paris" in rows["capital"]["answer"]
    assert rows["long"]["output_tokens"] == 8
    assert all(20 < row["input_tokens"] < 80 and row["cost_usd"] is None for row in rows.values())
