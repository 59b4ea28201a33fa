"""How full the slots are kept under uneven latency, and how well an unstated rate limit is used."""

import heapq

from benchmarks.endpoint import latency
from benchmarks.measure import PITBIRD, endpoint, folder, measure, sql, write_cases

PHASE = """SELECT max(epoch(started_at) + total_seconds) - min(epoch(started_at)) AS seconds, sum(attempts) AS requests,
    count(*) FILTER (outcome = 'pass') AS passed, list(case_id ORDER BY started_at) AS sent FROM trials"""


def run(count, *mode):
    with endpoint(*mode) as url, folder() as here:
        measure(
            PITBIRD,
            "run",
            write_cases(here / "cases.jsonl", count),
            "--model",
            "m",
            "--base-url",
            url,
            "--concurrency",
            64,
            cwd=here,
        )
        return sql(PHASE, here)[0]


def main():
    phase = run(2000, "spread")
    latencies, slots = [latency(int(case[1:])) for case in phase["sent"]], [0.0] * 64
    for seconds in latencies:
        heapq.heapreplace(slots, slots[0] + seconds)
    floor = sum(latencies) / 64
    print(
        f"2,000 trials of 0.2 to 5 s: {phase['seconds']:.1f} s; "
        f"{phase['seconds'] / max(slots) - 1:+.1%} on 64 slots that never idle"
    )
    print(
        f"  ({max(slots):.1f} s), and {phase['seconds'] / floor - 1:+.1%} on the summed latency over 64 "
        f"({floor:.1f} s)",
        flush=True,
    )
    for count, rate, burst in ((2000, 50, 50), (3000, 200, 20)):
        phase = run(count, "limit", rate, burst)
        used, extra = count / (burst + rate * phase["seconds"]), phase["requests"] / count - 1
        print(
            f"A limit of {rate} a second, burst {burst}: {used:.0%} of capacity, {extra:.1%} extra requests, "
            f"{phase['passed']} of {count} passed"
        )
