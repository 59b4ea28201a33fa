"""Node's own test runner, by either of its usual outputs."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from pitbird.tasks_lib.grading.runners.jest import JestOrVitest
from pitbird.tasks_lib.grading.runners.runner import Request, Result, Runner

SUMMARY = re.compile(r"^(#|ℹ) cancelled \d+$", re.M)
TAP = re.compile(r"^ *(ok|not ok) \d+ - (.*?)( # (?:SKIP|TODO).*)?$", re.M)
SPEC = re.compile(r"^ *([✔✖﹣]) (.*?) \([\d.]+ms\)( # .*)?$", re.M)


class NodeTest(Runner):
    suffixes = JestOrVitest.suffixes
    named_by = r"\bnode\b"

    def usual_command(self, root: Path, tests: Sequence[str]) -> str | None:
        return None

    def read(self, request: Request, output: str) -> Iterator[Result]:
        if not (summary := SUMMARY.search(output)):
            return
        for found in (TAP if summary[1] == "#" else SPEC).finditer(output):
            mark, name, is_skipped = found.groups()
            if is_skipped or mark in ("ok", "✔"):
                yield Result(name, "skipped" if is_skipped else "passed")
            else:
                yield Result(name, "failed", message=output[found.end() : found.end() + 700])
