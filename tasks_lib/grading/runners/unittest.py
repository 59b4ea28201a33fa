"""Python's unittest, by its verbose output."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from pitbird.tasks_lib.grading.runners.runner import Request, Result, Runner

COMMAND = re.compile(r"-m unittest( discover)?\b")
STARTED = re.compile(r"^(\w+) \(([\w.]+)\)(?:\n.*)?? \.\.\. (skipped|expected failure)?", re.M)
FAILED = re.compile(r"^(?:FAIL|ERROR|UNEXPECTED SUCCESS): (\S+) \(([\w.]+)\)(.*?)(?=^={70}|^Ran \d)", re.M | re.S)


class Unittest(Runner):
    suffixes = (".py",)
    named_by = r"unittest"

    def usual_command(self, root: Path, tests: Sequence[str]) -> str | None:
        return "python -m unittest {tests}"

    def needs_files(self, command: str, tests: Sequence[str]) -> bool:
        return bool(COMMAND.search(command))

    def adjusted(self, request: Request) -> str:
        return COMMAND.sub(r"\g<0> -v", request.command)

    def read(self, request: Request, output: str) -> Iterator[Result]:
        if not (COMMAND.search(request.command) and re.search(r"^Ran \d+ tests? in ", output, re.M)):
            return
        for name, place, skipped in STARTED.findall(output):
            yield Result(_test(name, place), "skipped" if skipped else "passed", _file(request, place))
        for name, place, message in FAILED.findall(output):
            yield Result(_test(name, place), "failed", _file(request, place), message.strip("-\n"))


def _test(name: str, place: str) -> str:
    return place if place.endswith(f".{name}") else f"{place}.{name}"


def _file(request: Request, place: str) -> str | None:
    return next((file for file in request.files if place.startswith(file[:-2].replace("/", "."))), None)
