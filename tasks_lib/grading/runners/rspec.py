"""RSpec, by its JSON report."""

import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path

from pitbird.tasks_lib.grading.runners.runner import Request, Result, Runner, in_tree, reports
from pitbird.tasks_lib.system.lenient_json import as_dict, as_list, as_object, as_text


class RSpec(Runner):
    suffixes = (".rb",)
    named_by = r"rspec"

    def usual_command(self, root: Path, tests: Sequence[str]) -> str | None:
        is_used = (root / ".rspec").exists() or any(test.endswith("_spec.rb") for test in tests)
        return f"{bundled(root)}rspec {{tests}}" if is_used else None

    def environment(self, request: Request) -> dict[str, str]:
        report = shlex.quote(str(request.reports / "rspec.json"))
        return {"SPEC_OPTS": f"--no-fail-fast --format progress --format json --out {report}"}

    def read(self, request: Request, output: str) -> Iterator[Result]:
        for text in reports(request, "rspec.json"):
            for example in map(as_dict, as_list(as_object(text).get("examples"))):
                test = in_tree(request, as_text(example.get("id")))  # a description may change with the result
                file, status = test.partition("[")[0], example.get("status")
                if status == "failed":
                    said = as_text(as_dict(example.get("exception")).get("message"))
                    yield Result(test, "failed", file, f"{example.get('full_description')}\n{said}")
                else:
                    yield Result(test, "passed" if status == "passed" else "skipped", file)


def bundled(root: Path) -> str:
    return "bundle exec " * (root / "Gemfile.lock").exists()
