"""Planning a large templated suite, and what each kind of check adds to 10,000 trials."""

import statistics

import duckdb

from benchmarks.measure import PITBIRD, endpoint, folder, measure, median_of, sql

TEMPLATES = ("system=Answer in a word.", "prompt=Say ok {{ n }}. {{ text }}", "target={{ answer.split('=')[-1] }}")
CHECKS = {
    "expected": ("expected=ok",),
    "target, extract, required and forbidden": (
        "target={{ expected }}.",
        r"extract=(\w+)",
        "required=ok",
        "forbidden=no",
    ),
    "assert": ("expected=", 'assert=[{"type": "icontains", "value": "OK"}, {"type": "regex", "value": "^o"}]'),
    "python": ("expected=", "python=checks.py:is_ok"),
}


def write_rows(path, count):
    rows = f"SELECT range AS n, repeat('Some words of a ticket. ', 10) AS text, 'x=ok' AS answer FROM range({count})"
    duckdb.execute(f"COPY ({rows}) TO '{path}'")
    return path.name


def command(name, url, templates):
    options = ("--model", "m", "--base-url", url, "--price", "1/1", "--concurrency", 64)
    return (PITBIRD, "run", name, *options, *(word for template in templates for word in ("--case", template)))


def main():
    with endpoint() as url, folder() as here:
        for name, count in (("a.parquet", 100_000), ("a.csv", 100_000), ("b.parquet", 1_000_000)):
            planning = (*command(write_rows(here / name, count), url, TEMPLATES), "--dry-run")
            timed = median_of(3, *planning, cwd=here, memory=True) if count < 10**6 else measure(*planning, cwd=here)
            print(f"Planning {count:,} templated rows of {name}: {timed}", flush=True)
        (here / "checks.py").write_text("def is_ok(reply, row):\n    return reply == 'ok'\n")
        rows = "SELECT 'c' || range AS id, 'Say ok ' || range AS prompt, 'ok' AS expected FROM range(10000)"
        duckdb.execute(f"COPY ({rows}) TO '{here}/plain.jsonl'")
        runs = {"no table": ()} | CHECKS
        seconds = {name: [] for name in runs}
        for _ in range(5):  # by turns, as the machine's speed varies
            for name, templates in runs.items():
                seconds[name].append(measure(*command("plain.jsonl", url, templates), cwd=here).seconds)
        assert sql("SELECT DISTINCT passed FROM scores", here) == [{"passed": 10_000}]
        for name, times in seconds.items():
            ratio = statistics.median(times) / statistics.median(seconds["no table"])
            print(f"10,000 trials, {name}: {statistics.median(times):.2f} s, {ratio:.0%} of those with no table")
