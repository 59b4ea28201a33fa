"""The proxy in each stage, against one LiteLLM worker: the first token, streams a second, and many long streams."""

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
from tests.helpers import arms, free_port, listening, until
from tests.rig import ALL_APIS, PATHS, request_to

KEY = "sk-for-this-benchmark-only-0123456789"
NUMBERS = itertools.count()
ROLLOUT = f'[rollouts.chat]\nprimary = "old"\ncandidate = "new"\n{ALL_APIS}\ndaily_budget_tokens = 100_000_000_000\n'
# In the canary, nearly all of these requests are the candidate's, and so are compared. That is its slow path.
ROLLOUT += "canary_share = 0.999\n"


async def load(url, count, at_once, words, path=PATHS[0], stream=True, pause=0):
    """The median milliseconds to the first token, and the requests a second."""
    waiting, latencies = iter(range(count)), []

    async def caller(session):
        for _ in waiting:
            body = request_to(path, f"{words} {next(NUMBERS)}", tools=not stream, stream=stream)
            sent = time.perf_counter()
            async with session.post(f"{url}{path}", json=body, raise_for_status=True) as response:
                await response.content.readuntil(b"word" if stream else b"refund")
                latencies.append(time.perf_counter() - sent)
                async for chunk in response.content.iter_any():
                    assert b"broke off" not in chunk
            await asyncio.sleep(pause)

    started, pool = time.perf_counter(), aiohttp.TCPConnector(limit=0)
    async with aiohttp.ClientSession(headers={"Authorization": f"Bearer {KEY}"}, connector=pool) as session:
        await asyncio.gather(*(caller(session) for _ in range(at_once)))
    return statistics.median(latencies) * 1000, count / (time.perf_counter() - started)


def first_token(url, path=PATHS[0], words="paced"):
    return asyncio.run(load(url, 300, 1, words, path, pause=0.005))[0]


async def with_long_streams(url, process):
    """The most megabytes in use, and the seconds."""
    streams, sizes = asyncio.create_task(load(url, 1000, 1000, "long " + "Some context. " * 700)), []
    while not streams.done():
        sizes.append(process.memory_info().rss / 1e6)
        await asyncio.sleep(0.2)
    return max(sizes), 1000 / streams.result()[1]


@contextmanager
def serving(*command, cwd):
    port, env = free_port(), os.environ | {"LITELLM_LOCAL_MODEL_COST_MAP": "True", "LITELLM_MASTER_KEY": KEY}
    command, quiet = [*command, "--host", "127.0.0.1", "--port", str(port)], subprocess.DEVNULL
    with subprocess.Popen(command, cwd=cwd, env=env, stdout=quiet, stderr=quiet) as process:
        try:
            until(lambda: listening(port))
            asyncio.run(load(f"http://127.0.0.1:{port}/v1", 100, 1, "quick"))
            yield f"http://127.0.0.1:{port}/v1", psutil.Process(process.pid)
        finally:
            process.terminate()


def main():
    with endpoint("chat") as upstream, folder() as here:
        large = "paced " + "Some context. " * 3500
        direct, direct_large = first_token(upstream), first_token(upstream, words=large)
        (here / "pitbird.toml").write_text(arms(upstream, "old", "new", extra="concurrency = 64") + ROLLOUT)
        parameters = {"model": "openai/old", "api_base": upstream, "api_key": "none"}
        models = [{"model_name": "old", "litellm_params": parameters}]
        (here / "litellm.json").write_text(json.dumps({"model_list": models}))
        with serving(TOOLS / "litellm/bin/litellm", "--config", "litellm.json", cwd=here) as (url, _):
            added, theirs = first_token(url) - direct, asyncio.run(load(url, 600, 32, "quick"))[1]
            calls = asyncio.run(load(url, 600, 32, "quick", stream=False))[1]
            print(f"LiteLLM: {added:.1f} ms to the first token; a second, {theirs:.0f} streams or {calls:.0f} calls")
        for stage in ("shadowing", "canary", "promoted", "finished"):
            move = ["--finish"] if stage == "finished" else ["--to", stage]
            subprocess.run([PITBIRD, "rollout", "chat", *move, "--litellm"], cwd=here, check=True, capture_output=True)
            with serving(PITBIRD, "proxy", "chat", cwd=here) as (url, process):
                added = " / ".join(f"{first_token(url, path) - direct:.2f}" for path in PATHS)
                with_context = first_token(url, words=large) - direct_large
                ours, calls = (asyncio.run(load(url, 5000, 32, "quick", stream=s))[1] for s in (True, False))
                size, seconds = asyncio.run(with_long_streams(url, process))
            print(
                f"{stage}: {added} ms added in the three APIs, and {with_context:.2f} to a prompt of 49 KB; a second, "
                f"{ours:.0f} streams ({ours / theirs:.1f} times LiteLLM) or {calls:.0f} calls; "
                f"1,000 streams of 30 s in {size:.0f} MB and {seconds:.0f} s",
                flush=True,
            )
