"""Simulated models on loopback. They are scripts that know the answers, and get some wrong on purpose."""

import difflib
import json
import random
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from pitbird.demo.work import ASK, BUGS, TICKETS
from pitbird.tasks_lib.arms.wire.chat import as_completion
from pitbird.tasks_lib.model import Reply, ToolCall

SECONDS = {"sim-current": 0.03, "sim-sound": 0.015, "sim-cheap": 0.005}
HARD = 0.08  # of the tickets, which every model gets wrong
SLIPS = {"sim-current": 0.04, "sim-sound": 0.04, "sim-cheap": 0.3}


def answer(model: str, prompt: str) -> Reply:
    flawed = model == "sim-cheap"
    if prompt.startswith("Refund order"):
        call = ToolCall("refund", json.dumps({"order": int(prompt.split()[-1])}))
        return Reply(tool_calls=(call,), served_model=model)
    if label := TICKETS.get(prompt.removeprefix(ASK)):
        is_hard, slips = random.Random(prompt).random() < HARD, random.Random(model + prompt).random() < SLIPS[model]
        return Reply("other" if is_hard or slips else label, served_model=model)
    at, bug = next((at, bug) for at, bug in enumerate(BUGS) if bug.message in prompt)
    before = prompt.split("```")[1].lstrip("\n")
    after = before.replace(bug.source(bug.wrong), bug.source("None" if flawed and at % 4 == 1 else bug.right))
    if flawed and at % 4 == 3:  # it also drops a function that it was not asked about
        functions = after.rstrip("\n").split("\n\n\n")
        after = "\n\n\n".join(functions[1:] if bug.name in functions[-1] else functions[:-1]) + "\n"
    diff = difflib.unified_diff(before.splitlines(True), after.splitlines(True), f"a/{bug.file}.py", f"b/{bug.file}.py")
    return Reply(f"```diff\n{''.join(diff)}```", served_model=model)


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        prompt = request["messages"][-1]["content"]
        reply = answer(request["model"], prompt)
        time.sleep(SECONDS[request["model"]])
        usage = {"prompt_tokens": len(prompt) // 4, "completion_tokens": len(reply.text) // 4 + 8}
        body = json.dumps(as_completion(reply) | {"usage": usage}).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_: object) -> None:
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 128


@contextmanager
def simulated_models() -> Iterator[str]:
    """Yields their base URL."""
    with Server(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/v1"
        finally:
            server.shutdown()
