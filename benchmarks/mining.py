"""Mining and workspaces. BENCH_REPO names clones of pytest projects, each with a .venv if it needs one."""

import json
import os
import statistics
import subprocess
import time
from pathlib import Path

from benchmarks.measure import PITBIRD, TOOLS, folder, measure, median_of
from pitbird.tasks_lib.system.workspace import workspace


def made_up_history(path, files, commits):
    """A first commit with every file, then commits that each change one line of one."""

    def commit(number, paths):
        blobs = (
            (name, "".join(f"value_{line} = {hash((name, line)) + number * (line == 20)}\n" for line in range(40)))
            for name in paths
        )
        changes = "".join(f"M 644 inline {name}\ndata {len(text)}\n{text}\n" for name, text in blobs)
        message = f"Change number {number}"
        return (
            f"commit refs/heads/main\ncommitter bench <> {1_600_000_000 + number} +0000\ndata {len(message)}\n"
            f"{message}\n{changes}"
        )

    names = [f"package{n % 100}/module{n}.py" for n in range(files)]
    stream = commit(0, names) + "".join(commit(n, [names[n % files]]) for n in range(1, commits))
    subprocess.run(["git", "init", "-q", "-b", "main", path], check=True)
    subprocess.run(["git", "fast-import", "--quiet"], input=stream, text=True, cwd=path, check=True)
    return subprocess.check_output(["git", "rev-parse", "HEAD"], cwd=path, text=True).strip()


def against_homefield(source):
    """The command is wrapped, so that neither tool can tell from it what the runner is."""
    python = source / ".venv/bin/python"
    test = f"true && {python if python.exists() else TOOLS / 'pytest/bin/python'} -m pytest -q"
    with folder() as here:
        subprocess.run(["git", "clone", "-q", source, here / "repo"], check=True)
        ours = measure(
            PITBIRD, "mine", "repo", "--out", "cases", "--count", 20, "--test", f"{test} {{tests}}", cwd=here
        )
        assert len(list((here / "cases").iterdir())) == 20
        options = ("--limit", 20, "--max-files", 4, "--test-cmd", f"export PYTHONPATH=src; {test} {{files}}")
        theirs = measure(TOOLS / "peers/bin/homefield", "--repo", "repo", "mine", *options, cwd=here)
        assert "Mined 20 task" in theirs.out, theirs.out
        ratio = f"{theirs.seconds / ours.seconds:.1f} times as long"
        print(f"20 validated cases of {source.name}: pitbird {ours}; homefield {theirs}, {ratio}", flush=True)
        plain = median_of(
            3, "sh", "-c", f"rm -rf plain && {PITBIRD} mine repo --out plain --count 300 --test ''", cwd=here
        )
        disk = int(subprocess.check_output(["du", "-sk", here / "plain"]).split()[0]) / 1000
        print(
            f"{len(list((here / 'plain').iterdir()))} cases without tests: {plain}, {disk:.1f} MB of disk", flush=True
        )


def main():
    sources = os.environ.get("BENCH_REPO", "").split()
    for source in sources:
        against_homefield(Path(source).resolve())
    if not sources:
        print("Set BENCH_REPO to compare with homefield.")
    with folder() as here:
        head, seconds = made_up_history(here / "repo", 10_000, 50_000), []
        for _ in range(5):
            started = time.perf_counter()
            with workspace(head, str(here / "repo/.git/objects")) as space:
                space.check_out(head)
                seconds.append(time.perf_counter() - started)
        print(f"A workspace of 10,000 files: {statistics.median(seconds):.2f} s")
        walked = measure(
            PITBIRD, "mine", "repo", "--out", "cases", "--count", 600, "--path", "package7/**", "--json", cwd=here
        )
        result = json.loads(walked.out[walked.out.index("{") :])
        print(
            f"{len(result['kept']) + len(result['dropped']):,} commits looked through for "
            f"{len(result['kept'])} cases: {walked}"
        )
