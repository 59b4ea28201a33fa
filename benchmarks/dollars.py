"""Dollars to a verdict on a new model, by the endpoint's own bill, against promptfoo and Inspect.

The endpoint is simulated: it passes each case with the chance that a real model's published results give.
"""

import json
import os
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from statistics import fmean

import numpy as np

from benchmarks import peers
from benchmarks.endpoint import COMPLETION
from benchmarks.measure import PITBIRD, folder, measure, sql, write_cases
from benchmarks.real_results import real_pairs

CASES, DRAWS, CLOSE = 2000, int(os.environ.get("DRAWS", "60")), 10
PRICES = {"baseline": (5, 25), "new": (1, 5)}  # dollars per million tokens
USAGE = {"prompt_tokens": 500, "completion_tokens": 100, "total_tokens": 600}


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        model, case = request["model"], int(request["messages"][-1]["content"].split()[-1])
        with self.server.lock:
            passes = self.server.dice.random() < self.server.chances[model][case]
            self.server.bill += np.dot(PRICES[model], (USAGE["prompt_tokens"], USAGE["completion_tokens"])) / 1e6
        choice = COMPLETION["choices"][0] | {"message": {"role": "assistant", "content": "ok" if passes else "no"}}
        body = json.dumps(COMPLETION | {"model": model, "choices": [choice], "usage": USAGE}).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


class Models(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self, pair, seed):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url, self.lock, self.bill = f"http://127.0.0.1:{self.server_port}/v1", threading.Lock(), 0.0
        self.dice, self.chances = np.random.default_rng(seed), {"new": pair.candidate, "baseline": pair.baseline}


def bill_for_a_new_model(tool, pair, seed):
    """Run the baseline alone, as last week, and then beside the new model. Only that is billed."""
    with serving(pair, seed) as server, folder() as here:
        write_cases(here / "cases.jsonl", CASES)
        tool(here, server.url, ["baseline"])
        server.bill = 0.0
        said = tool(here, server.url, list(PRICES))
        return server.bill, said


@contextmanager
def serving(pair, seed):
    with Models(pair, seed) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def pitbird(here, url, models):
    """With --stop-early, as `new-model` and `watch` run it."""
    arms = [word for model in models for word in ("--model", model, "--price", "{}/{}".format(*PRICES[model]))]
    options = ("--base-url", url, "--concurrency", 64, "--budget", 20, *["--stop-early"] * (len(models) > 1))
    measure(PITBIRD, "run", "cases.jsonl", *arms, *options, cwd=here, ok=(0, 1, 3))
    if len(models) > 1:
        latest = "SELECT result, charged_usd FROM verdicts JOIN runs USING (run_id) ORDER BY run_id DESC LIMIT 1"
        return sql(latest, here)[0]
    return None


def promptfoo(here, url, models):
    command, env = peers.promptfoo(here, url, CASES, models)
    measure(*command, cwd=here, env=env, ok=(0, 100))


def inspect(here, url, models):
    command, env = peers.inspect(here, url, models)
    measure(*command, cwd=here, env=env)


def main():
    if not (pairs := real_pairs()):
        return
    dice, runs = np.random.default_rng(0), []
    for seed in range(DRAWS):
        pair = pairs[dice.integers(len(pairs))]
        suite = pair.drawn(CASES, dice)
        bill, said = bill_for_a_new_model(pitbird, suite, seed)
        assert abs(bill - said["charged_usd"]) < 1e-6, (bill, said)
        runs.append((pair.points, bill, said["result"]))
        print(f"  {pair.points:+.1f} points: {said['result']} for ${bill:.2f}", flush=True)
    ours, close = fmean(bill for _, bill, _ in runs), [bill for points, bill, _ in runs if abs(points) <= CLOSE]
    print(f"pitbird, the mean of {DRAWS} pairs: ${ours:.3f}, and ${max(bill for _, bill, _ in runs):.2f} at most")
    print(f"  the {len(close)} pairs within {CLOSE} points: ${fmean(close or [0]):.3f}")
    # Neither peer stops early, so its bill is the same for any pair.
    for name, peer in (("promptfoo, with its cache warm", promptfoo), ("Inspect, by default", inspect)):
        bill, _ = bill_for_a_new_model(peer, suite, 0)
        print(f"{name}: ${bill:.2f}; pitbird spends {ours / bill:.1%} of that", flush=True)
