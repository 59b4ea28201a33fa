"""The proxy, with every request mirrored, against one LiteLLM worker."""

import asyncio
import itertools
import json
import os
import statistics
import subprocess
import time
from contextlib import contextmanager

import aiohttp
import psutil

from benchmarks.measure import PITBIRD, TOOLS, endpoint, folder
from tests.endpoint import TOOL
from tests.helpers import arms, free_port, listening, until

KEY = "sk-for-this-benchmark-only-0123456789"
NUMBERS = itertools.count()


async def load(url, count, at_once):
    """The median latency in milliseconds, and the requests a second."""
    waiting, latencies = iter(range(count)), []

    async def caller(session):
        for _ in waiting:
            body = {
                "model": "chat",
                "messages": [{"role": "user", "content": f"Refund {next(NUMBERS)}"}],
                "tools": [TOOL],
            }
            sent = time.perf_counter()
            async with session.post(f"{url}/chat/completions", json=body, raise_for_status=True) as response:
                await response.read()
            latencies.append(time.perf_counter() - sent)

    started = time.perf_counter()
    async with aiohttp.ClientSession(headers={"Authorization": f"Bearer {KEY}"}) as session:
        await asyncio.gather(*(caller(session) for _ in range(at_once)))
    return statistics.median(latencies) * 1000, count / (time.perf_counter() - started)


@contextmanager
def serving(*command, cwd):
    port, env = free_port(), os.environ | {"LITELLM_LOCAL_MODEL_COST_MAP": "True", "LITELLM_MASTER_KEY": KEY}
    with subprocess.Popen(
        [*command, "--host", "127.0.0.1", "--port", str(port)],
        cwd=cwd,
        env=env,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    ) as process:
        try:
            until(lambda: listening(port))
            asyncio.run(load(f"http://127.0.0.1:{port}/v1", 100, 1))
            yield f"http://127.0.0.1:{port}/v1", psutil.Process(process.pid)
        finally:
            process.terminate()


def main():
    with endpoint("tool") as upstream, folder() as here:
        direct = asyncio.run(load(upstream, 2000, 1))[0]
        rollout = '[rollouts.chat]\nprimary = "old"\ncandidate = "new"\ndaily_budget_tokens = 1_000_000_000\n'
        (here / "pitbird.toml").write_text(arms(upstream, "old", "new", extra="concurrency = 64") + rollout)
        model = {
            "model_name": "chat",
            "litellm_params": {"model": "openai/old", "api_base": upstream, "api_key": "none"},
        }
        (here / "litellm.json").write_text(json.dumps({"model_list": [model]}))
        with serving(TOOLS / "litellm/bin/litellm", "--config", "litellm.json", cwd=here) as (url, _):
            theirs = asyncio.run(load(url, 300, 1))[0] - direct, asyncio.run(load(url, 1500, 32))[1]
        with serving(PITBIRD, "proxy", "chat", cwd=here) as (url, process):
            added = asyncio.run(load(url, 2000, 1))[0] - direct
            rates, sizes = [], []
            for _ in range(10):
                rates.append(asyncio.run(load(url, 10_000, 32))[1])
                sizes.append(process.memory_info().rss / 1e6)
        mirrored = sum(path.read_bytes().count(b"\n") - 1 for path in here.rglob("records/*.jsonl"))
    rate = statistics.median(rates)
    print(f"Added at the median: pitbird {added:.2f} ms; LiteLLM {theirs[0]:.1f} ms")
    print(f"Requests a second: pitbird {rate:.0f}; LiteLLM {theirs[1]:.0f}; {rate / theirs[1]:.1f} times as many")
    print(
        f"Memory after 10,000 and 100,000 requests: {sizes[0]:.0f} and {sizes[-1]:.0f} MB; "
        f"{mirrored:,} of 102,100 were mirrored"
    )
