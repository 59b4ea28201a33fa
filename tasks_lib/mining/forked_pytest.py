"""Run as a script by the project's own interpreter: import pytest once, and fork it for each run of a validation.

Starting pytest is most of the time that a commit's tests take, and a validation runs them six times.

    python forked_pytest.py PLAN_AS_JSON PYTEST_ARGUMENTS...
"""

from __future__ import annotations

import gc
import importlib
import json
import os
import signal
import sys
import time

MARK = "pitbird:ended"


def run_in(tree: str, as_module: bool, seconds: float) -> int:
    """What `python -m pytest`, or `pytest`, would do in this tree."""
    child = os.fork()
    if child:
        return os.waitpid(child, 0)[1]
    signal.setitimer(signal.ITIMER_REAL, seconds)
    os.chdir(tree)
    os.environ.update(PWD=tree, PYTHONPATH=f"{tree}/src:{tree}")
    sys.path[:0] = [*[tree] * as_module, f"{tree}/src", tree]
    os.dup2(1, 2)
    status = 1
    try:
        status = int(importlib.import_module("pytest").main(sys.argv[1:]))
        sys.stdout.flush()
    finally:
        os._exit(status)


def main() -> None:
    plan = json.loads(sys.argv.pop(1))
    del sys.path[0]
    gc.disable()
    for name in ("pytest", "asyncio", "doctest", "pdb", "unittest.mock"):
        importlib.import_module(name)
    gc.freeze()
    gc.enable()
    patience = plan["timeout"]
    for tree, should_pass in plan["runs"]:
        started = time.monotonic()
        status = run_in(tree, plan["as_module"], plan["timeout"] if should_pass else patience)
        print(f"\n{MARK} {'hang' if status == signal.SIGALRM else status}", flush=True)
        if should_pass:
            patience = min(plan["timeout"], plan["grace"] + plan["slower"] * (time.monotonic() - started))
        if (status == 0) != should_pass or status == signal.SIGALRM:
            break


if __name__ == "__main__":
    main()
