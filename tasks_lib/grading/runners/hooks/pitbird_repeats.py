"""A pytest plugin, loaded by the project's own interpreter. It saves time, and no result depends on it.

Starting pytest is most of what a few tests take, so one start is forked for each run that is wanted. Given a change,
it makes that after those runs, and runs as many again. Only the tests that failed at first are repeated.
"""

import contextlib
import gc
import importlib.util
import json
import os
import shutil
import sys
import threading

import pytest

PLAN = json.loads(os.environ.pop("PITBIRD_PYTEST", "{}"))
FAILED: "list[str]" = []
CHOSEN: "set[str]" = set()


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests() -> None:
    """It returns in each fork, which goes on as pytest would."""
    runs, change = PLAN.get("runs", 1), PLAN.get("change")
    if (runs == 1 and not change) or threading.active_count() > 1:
        return
    import pdb  # noqa: F401 - each run would import it again

    gc.freeze()
    sys.stdout.flush()
    failed: list[str] = []
    for run in range(runs * (2 if change else 1)):
        if run == runs:
            make(change)
        CHOSEN.clear()
        CHOSEN.update(failed if run % runs else ())
        reader, PLAN["pipe"] = os.pipe()
        if not (child := os.fork()):
            return
        status = os.waitpid(child, 0)[1]
        if not os.path.exists(PLAN["report"]):
            break
        os.rename(PLAN["report"], f"{PLAN['report']}.{run:02}")
        os.write(PLAN["pipe"], b"\n")
        failed = failed or (os.read(reader, 8192).decode().split("\n")[:-1] if change else [])
        if change and run < runs and not status:
            break
    os._exit(int(bool(status)))


def make(change: "dict[str, str | None]") -> None:
    for path, source in change.items():
        with contextlib.suppress(FileNotFoundError):  # it could pass for fresh, by its size and the second
            os.remove(importlib.util.cache_from_source(path))
        os.makedirs(os.path.dirname(path), exist_ok=True)
        shutil.copy(source, path) if source else os.remove(path)


def pytest_collection_modifyitems(items: "list[pytest.Item]") -> None:
    if files := set(PLAN.get("files", ())):
        items[:] = [item for item in items if str(getattr(item, "path", "")) in files] or items
    items[:] = [item for item in items if item.nodeid in CHOSEN] or items


def pytest_runtest_logreport(report: "pytest.TestReport") -> None:
    if report.failed:
        FAILED.append(report.nodeid)


def pytest_sessionfinish() -> None:
    failed = "\n".join(FAILED).encode()
    if "pipe" in PLAN and len(failed) <= 4096:  # no more is sure to fit, and with none all are run again
        os.write(PLAN["pipe"], failed)
