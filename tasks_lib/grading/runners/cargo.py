"""`cargo test`, by the output of Rust's test harness."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from pitbird.tasks_lib.grading.runners.runner import Request, Result, Runner, text_of

COMMAND = re.compile(r"\bcargo( \+\S+)? test\b")
STARTED = re.compile(r"^running \d+ tests?$", re.M)
ENDED = re.compile(r"^test (.+?)(?: - should panic| - compile(?: fail)?)? \.\.\. (ok|FAILED|ignored)", re.M)
DOC_TEST = re.compile(r"(\S+\.rs) - (.*?) ?\(line \d+\)")


class Cargo(Runner):
    suffixes = (".rs",)
    named_by = r"cargo"

    def usual_command(self, root: Path, tests: Sequence[str]) -> str | None:
        manifest = text_of(root / "Cargo.toml")
        return f"cargo test{' --workspace' * ('[workspace' in manifest)}" if manifest else None

    def adjusted(self, request: Request) -> str:
        """Cargo would take a file's name for a filter, and stop at the first target that has a failure."""
        if not COMMAND.search(request.command):
            return request.command
        return COMMAND.sub(
            r"\g<0> --no-fail-fast", re.sub(r" --no-fail-fast|\{tests\}| -q\b| --quiet", "", request.command)
        )

    def read(self, request: Request, output: str) -> Iterator[Result]:
        for name, status in ENDED.findall(output) if STARTED.search(output) else ():
            doc = DOC_TEST.fullmatch(name)
            test, file = (f"{doc[1]} - {doc[2]}", doc[1]) if doc else (name, None)
            if status == "FAILED":
                said = re.search(rf"^---- {re.escape(name)} stdout ----\n(.*?)^(?:----|failures:)", output, re.M | re.S)
                yield Result(test, "failed", file, said[1] if said else "")
            else:
                yield Result(test, "passed" if status == "ok" else "skipped", file)
