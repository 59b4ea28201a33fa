"""Runs a user's check function, under the project's own interpreter, on each line of its input."""

import hashlib
import inspect
import json
import os
import runpy
import signal
import sys
import traceback
from pathlib import Path
from typing import Any


class Reply(str):
    tool_calls: "list[dict[str, str]]"


def load(path: Path, name: str, source_hash: str) -> Any:
    if not hashlib.sha256(path.read_bytes().replace(b"\r\n", b"\n")).hexdigest().startswith(source_hash):
        raise ImportError(f"{path.name} has changed since this run began")
    sys.path[:1] = [str(path.parent), str(Path.cwd()), str(Path("src").absolute())]
    names = runpy.run_path(str(path), run_name="__check__")  # it uses no bytecode, which could be stale
    if (function := names.get(name)) is None:
        raise NameError(f"{path.name} has no function {name}")
    inspect.signature(function).bind("reply", "row")
    return function


def call(function: Any, asked: "dict[str, Any]") -> "dict[str, Any]":
    reply = Reply(asked["reply"])
    reply.tool_calls = asked["tool_calls"]
    result = function(reply, asked["row"])
    if inspect.iscoroutine(result):
        import asyncio

        result = asyncio.run(result)
    passed, reason = result if isinstance(result, (tuple, list)) and len(result) == 2 else (result, "")
    if type(passed).__name__ not in ("bool", "bool_"):  # NumPy has its own
        raise TypeError(f"it returned {result!r:.100}, and not a bool, or a bool and a reason")
    return {"passed": bool(passed), "reason": str(reason or "")[:2000]}


def main(file: str, name: str, source_hash: str) -> None:
    questions, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "w")
    for stream in (0, 1):  # what the function reads or prints must stay out of those
        os.dup2(os.open(os.devnull, os.O_RDWR), stream)
    path, function = Path(file).absolute(), None
    for asked in map(json.loads, questions):
        signal.setitimer(signal.ITIMER_REAL, asked["seconds"] + 5)  # it ends by itself if pitbird is killed
        try:
            function = function or load(path, name, source_hash)
            answer = call(function, asked) if "reply" in asked else {}
        except BaseException as error:
            lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)]
            answer = {"error": f"{type(error).__name__}: {error}"[:600] + (f" (line {lines[-1]})" if lines else "")}
        signal.setitimer(signal.ITIMER_REAL, 0)
        print(json.dumps(answer, ensure_ascii=False).encode(errors="replace").decode(), file=answers, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
