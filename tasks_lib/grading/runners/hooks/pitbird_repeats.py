"""A pytest plugin, loaded by the project's own interpreter. It saves time, and no result depends on it.

Starting pytest is most of what a few tests take, so one start is forked for each run that is wanted.
"""

import gc
import json
import os
import sys
import threading

import pytest

PLAN = json.loads(os.environ.pop("PITBIRD_PYTEST", "{}"))
FAILED: "list[str]" = []
CHOSEN: "set[str]" = set()


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests() -> None:
    if PLAN.get("runs", 1) == 1 or threading.active_count() > 1:
        return
    import pdb  # noqa: F401 - each run would import it again

    gc.freeze()
    for run in range(1, PLAN["runs"]):
        sys.stdout.flush()
        reader, writer = os.pipe()
        if not (child := os.fork()):
            PLAN["pipe"] = writer
            return
        os.close(writer)
        status = os.waitpid(child, 0)[1]
        if not os.path.exists(PLAN["report"]) or (PLAN["until_pass"] and not status):
            os._exit(int(bool(status)))
        os.rename(PLAN["report"], f"{PLAN['report']}.{run}")
        os.set_blocking(reader, False)
        with os.fdopen(reader, "rb") as pipe:
            failed = (pipe.read() or b"").decode().splitlines()
        CHOSEN.update(failed if PLAN["until_pass"] else PLAN["focus"])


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
