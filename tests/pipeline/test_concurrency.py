"""How many calls go at once, and how fast."""

import asyncio
import json
import resource
import subprocess
import sys

import pytest

from tests.endpoint import echo
from tests.engine import tried
from tests.helpers import ROOT, arms, numbered_cases, write


def test_each_arm_keeps_to_its_own_concurrency_and_rate(endpoint):
    async def slow(body):
        await asyncio.sleep(0.05)
        return echo(body)

    one, many = endpoint(slow), endpoint(slow)
    write(
        {
            "pitbird.toml": arms(one.url, "a", extra="concurrency = 2")
            + arms(many.url, "b", extra="requests_per_minute = 1200")
        }
    )
    run = tried(numbered_cases(21))
    assert run.outcomes == {("pass", None)}
    assert one.most_busy == 2
    starts = [row.started_at for row in run.rows if row.arm == "b"]
    assert (max(starts) - min(starts)).total_seconds() > 0.9


@pytest.mark.parametrize(("soft", "hard", "most_busy"), [(200, 4096, 300), (200, 200, 72)])
@pytest.mark.real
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
