"""Scripted models whose names say how good they are, for comparisons."""

from collections import Counter

from pitbird.tasks_lib.runs.folder import Run
from pitbird.warehouse.history import open_history, rows
from tests.endpoint import completion, echo, number
from tests.engine import tried

PRICES = ("5/5", "1/1")  # so a reply of 15 tokens costs $0.000075 and $0.000015


def by_name(body):
    """A name that ends in -N fails each Nth case."""
    every = body["model"].rpartition("-")[2]
    return completion("no" if every.isdigit() and not number(body) % int(every) else echo(body)) | {
        "model": body["model"]
    }


def bought(server):
    """The calls to each model since this was last asked."""
    calls = Counter(body["model"] for body in server.bodies)
    server.bodies.clear()
    return dict(calls)


def compared(server, *models, suite="cases.jsonl", **options):
    """A stored run, with its `verdicts`."""
    return judged(
        tried(suite, server.url, models, **{"prices": PRICES[: len(models)] if len(models) < 3 else ()} | options)
    )


def judged(run):
    run.verdicts = run.store()
    run.verdict = run.verdicts[0]
    return run


def query(run, text):
    with open_history(run.run.home) as db:
        return [tuple(row.values()) for row in rows(db, text, run=run.run.id)]


def reloaded(run):
    return Run(run.run.home, run.run.id)
