"""Ruby's Minitest, by a hook on its reporter."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from pitbird.tasks_lib.grading.runners.rspec import bundled
from pitbird.tasks_lib.grading.runners.runner import HOOKS, Request, Result, Runner, in_tree, reports

LOAD_EACH = """ruby -Ilib -Itest -e 'ARGV.shift(ARGV.size).each { |file| require "./#{file}" }' {tests}"""


class Minitest(Runner):
    suffixes = (".rb",)
    named_by = r"\b(ruby|rake|rails)\b"

    def usual_command(self, root: Path, tests: Sequence[str]) -> str | None:
        return bundled(root) + LOAD_EACH

    def needs_files(self, command: str, tests: Sequence[str]) -> bool:
        return "rspec" not in command and 2 * sum(test.endswith(".rb") for test in tests) > len(tests)

    def environment(self, request: Request) -> dict[str, str]:
        return {"RUBYLIB": str(HOOKS), "RUBYOPT": "-rpitbird_report", "PITBIRD_RUBY": str(request.reports)}

    def read(self, request: Request, output: str) -> Iterator[Result]:
        for text in reports(request, "minitest-*"):
            fields = iter(text.split("\0"))
            for test, status, path, message in zip(fields, fields, fields, fields, strict=False):
                if status == "failed":
                    yield Result(test, "failed", in_tree(request, path), message)
                else:
                    yield Result(test, "passed" if status == "passed" else "skipped", in_tree(request, path))
