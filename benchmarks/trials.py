"""Whole runs on an instant endpoint, 64 at a time, against promptfoo and Inspect."""

import os

from benchmarks import peers
from benchmarks.measure import PITBIRD, endpoint, folder, measure, median_of, sql, write_cases


def pitbird(url, count, times, env=None):
    with folder() as here:
        write_cases(here / "cases.jsonl", count)
        options = ("--model", "m", "--base-url", url, "--price", "1/1", "--concurrency", 64)
        measured = median_of(times, PITBIRD, "run", "cases.jsonl", *options, cwd=here, env=env, memory=True)
        assert sql("SELECT DISTINCT passed FROM scores", here) == [{"passed": count}]
    return measured


def promptfoo(url, count, times):
    with folder() as here:
        command, env = peers.promptfoo(here, url, count, ["m"])
        return median_of(times, *command, "--no-cache", cwd=here, env=env, memory=True)


def inspect(url, count, times):
    with folder() as here:
        write_cases(here / "cases.jsonl", count)
        command, env = peers.inspect(here, url, ["m"])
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
