"""SmolLM2 behind llama.cpp's server: through each API, and with more parallel requests than its context holds."""

import asyncio
import subprocess
from pathlib import Path

import anthropic
import httpx2
import pytest

from tests.engine import tried
from tests.helpers import ROOT, arms, free_port, listening, until, write, write_cases
from tests.rig import ALL_APIS, Rig

pytestmark = pytest.mark.real
TOOLS = ROOT / ".tools/llama"


@pytest.fixture
def url():
    port = free_port()
    command = [TOOLS / "bin/llama-server", "-m", TOOLS / "model.gguf", "--host", "127.0.0.1", "--port", str(port)]
    command += ["--ctx-size", "512", "--parallel", "4", "--kv-unified", "--offline", "--log-disable"]
    with subprocess.Popen(command) as server:
        try:
            until(lambda: listening(port) and httpx2.get(f"http://127.0.0.1:{port}/health").is_success)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            server.kill()


def test_a_full_shared_context_is_retried_and_only_a_prompt_over_all_of_it_is_the_models(pitbird, sql, url):
    def asked(number, notes):
        filler = " ".join(f"Note {number}-{n}: nothing new." for n in range(notes))
        return f"{filler}\nWhat is the capital of France? Answer in one short sentence."

    cases = [{"id": f"c{n}", "prompt": asked(n, 30), "required": "Paris", "max_tokens": 60} for n in range(9)]
    cases.append({"id": "over", "prompt": asked(0, 90), "required": "Paris"})
    ran = pitbird("run", write_cases(cases), "--model", "smol", "--base-url", url, "--json", status=0)
    rows = {row["case_id"]: row for row in sql("FROM trials")}
    assert {name: row["reason"] for name, row in rows.items()} == {f"c{n}": None for n in range(9)} | {
        "over": "context_overflow"
    }
    journal = Path(".pitbird/runs", ran.json["run_id"], "journal.jsonl").read_text()
    assert '"reason":"overloaded"' in journal
    # The server may close a connection after an error, and what the next call on it used is then unknown.
    counted = [row["input_tokens"] for name, row in rows.items() if name != "over" and row["input_tokens"]]
    assert len(counted) >= max(9 - journal.count('"reason":"connection_lost"'), 1)
    assert all(256 < tokens < 512 for tokens in counted)


def test_each_api_gives_the_same_replies_and_the_servers_own_token_counts(url):
    def tokens(text, **options):
        return len(httpx2.post(f"{url[:-3]}/tokenize", json={"content": text, **options}).json()["tokens"])

    turns = [{"role": "user", "content": "Hello"}, {"role": "assistant", "content": "Hello."}]
    asked = [
        [
            {"role": "system", "content": "Be brief."},
            *turns[: 2 * (n % 2)],
            {"role": "user", "content": f"What is the capital of {land}?"},
        ]
        for n, land in enumerate(("France", "Italy", "Japan"))
    ]
    cases = write_cases(
        {"id": str(n), "messages": messages, "regex": "Paris|Rome|Tokyo", "max_tokens": 80}
        for n, messages in enumerate(asked)
    )
    write(
        {
            "pitbird.toml": "".join(
                arms(url, api, extra=f'api = "{api}"\nconcurrency = 1') for api in ("chat", "responses", "messages")
            )
        }
    )
    rows = tried(cases).rows
    assert (len(rows), len({(row.case_id, row.answer) for row in rows})) == (9, 3)
    for row in rows:
        prompt = httpx2.post(f"{url[:-3]}/apply-template", json={"messages": asked[int(row.case_id)]}).json()["prompt"]
        assert (row.outcome, row.input_tokens, row.output_tokens) == ("pass", tokens(prompt), tokens(row.answer) + 1)
        assert 0 < row.first_token_seconds < row.seconds


def test_its_streams_pass_through_the_proxy_in_each_api(endpoint, url):
    rig, asked = (
        Rig(endpoint, ALL_APIS, candidate_url=url),
        [{"role": "user", "content": "What is the capital of France?"}],
    )

    async def story():
        async with rig.serving("promoted"), anthropic.AsyncAnthropic(base_url=rig.url, api_key="x") as claude:
            options = {"model": "chat", "temperature": 0, "stream": True}
            chunks = await rig.client.chat.completions.create(messages=asked, max_tokens=40, **options)
            said = [[chunk.choices[0].delta.content or "" async for chunk in chunks]]
            events = await rig.client.responses.create(input=asked, max_output_tokens=40, **options)
            said.append([event.delta async for event in events if event.type == "response.output_text.delta"])
            async with claude.messages.stream(
                model="chat", messages=asked, max_tokens=40, extra_body={"temperature": 0}
            ) as stream:
                return [*said, [text async for text in stream.text_stream]]

    assert [len(pieces) > 3 and "Paris" in "".join(pieces) for pieces in asyncio.run(story())] == [True] * 3
