"""The pacer against simulated limits, on a simulated clock."""

import asyncio
import random
import selectors

import pytest

from pitbird.tasks_lib.runs import throttle


class Skipping(selectors.SelectSelector):
    now = 1000.0

    def select(self, timeout=None):
        self.now += max(timeout or 0, 1e-7)
        return []


def simulate(admits, calls, monkeypatch, slots=64, latency=0.05):
    """Returns the seconds taken and the requests sent."""
    clock = Skipping()
    loop = asyncio.SelectorEventLoop(clock)
    loop.time = lambda: clock.now
    monkeypatch.setattr(throttle, "time", type("Clock", (), {"monotonic": loop.time}))
    pacer, waiting, sent = throttle.Throttle(), iter(range(calls)), []

    async def slot():
        for _ in waiting:
            while True:
                sent.append(await pacer.wait())
                call, served = sent[-1], admits(clock.now - 1000)
                await asyncio.sleep(latency if served else 0.002)
                if served:
                    break
                pacer.refused(call)
                await asyncio.sleep(1 + len(sent) % 10 / 100)

    async def run():
        await asyncio.gather(*(slot() for _ in range(slots)))

    loop.run_until_complete(run())
    loop.close()
    return clock.now - 1000, len(sent)


def bucket(rate, burst):
    state = [burst, 0.0]

    def admits(now):
        tokens = min(burst, state[0] + (now - state[1]) * rate)
        state[:] = tokens - (tokens >= 1), now
        return tokens >= 1

    return admits


def window(rate, _):
    counts = {}

    def admits(now):
        counts[int(now)] = counts.get(int(now), 0) + 1
        return counts[int(now)] <= rate

    return admits


@pytest.mark.parametrize(
    ("limiter", "rate", "burst"),
    [
        (bucket, 50, 50),
        (bucket, 50, 5),
        (bucket, 200, 20),
        (bucket, 10, 600),
        (bucket, 2, 2),
        (window, 100, 100),
        (window, 20, 20),
    ],
)
def test_an_unstated_limit_is_used_fully_with_few_extra_requests(monkeypatch, limiter, rate, burst):
    seconds, sent = simulate(limiter(rate, burst), 3000, monkeypatch)
    assert (3000 - burst) / rate / seconds >= 0.9
    assert sent <= 3300


@pytest.mark.parametrize("share", [0.05, 0.3])
def test_429s_that_have_nothing_to_do_with_the_pace_do_not_stall_the_arm(monkeypatch, share):
    dice = random.Random(1)
    assert simulate(lambda _: dice.random() > share, 3000, monkeypatch)[0] < 100
