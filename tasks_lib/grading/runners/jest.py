"""jest and vitest, which write the same JSON report."""

import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from pitbird.tasks_lib.grading.runners.runner import HOOKS, Request, Result, Runner, in_tree, reports, text_of
from pitbird.tasks_lib.system.lenient_json import as_dict, as_list, as_object, as_text

ONE_JEST = re.compile(r"(?:[A-Z_]+=\S+ |node (?:--\S+ )+\S*)*jest(?:\.js)?(?: --(?!watch)[\w-]+(?:=\S+)?)*")


class JestOrVitest(Runner):
    suffixes = (".js", ".jsx", ".mjs", ".cjs", ".ts", ".tsx", ".mts", ".cts")
    named_by = r"\b(jest|vitest|node|p?npm|yarn)\b"

    def usual_command(self, root: Path, tests: Sequence[str]) -> str | None:
        package = as_object(text_of(root / "package.json"))
        script = as_text(as_dict(package.get("scripts")).get("test"))
        named = {*re.findall(r"\w+", script)} & {"jest", "vitest"}
        named = named or {*as_dict(package.get("devDependencies")), *as_dict(package.get("dependencies"))}
        if "vitest" in named:
            return "vitest run --coverage.enabled=false {tests}"
        if "jest" in named:
            return f"{script if ONE_JEST.fullmatch(script) else 'jest'} --coverage=false {{tests}}"
        return "npm test" if script and "no test specified" not in script else None

    def adjusted(self, request: Request) -> str:
        return request.command.replace("NODE_OPTIONS=", 'NODE_OPTIONS="$NODE_OPTIONS "')

    def environment(self, request: Request) -> dict[str, str]:
        plan = {"reports": str(request.reports), "files": [str(request.tree / file) for file in request.unnamed_files]}
        return {"NODE_OPTIONS": f'--require "{HOOKS / "pitbird_report.cjs"}"', "PITBIRD_NODE": json.dumps(plan)}

    def read(self, request: Request, output: str) -> Iterator[Result]:
        for text in reports(request, "node-*.json"):
            for suite in map(as_dict, as_list(as_object(text).get("testResults"))):
                file, tests = in_tree(request, as_text(suite.get("name"))), as_list(suite.get("assertionResults"))
                results = [_result(file, as_dict(test)) for test in tests]
                yield from results
                if suite.get("status") == "failed" and all(result.status != "failed" for result in results):
                    yield Result(file, "failed", file, as_text(suite.get("message")))


def _result(file: str, test: dict[str, object]) -> Result:
    name = " > ".join(
        [file, *filter(None, map(as_text, as_list(test.get("ancestorTitles")))), as_text(test.get("title"))]
    )
    if test.get("status") == "failed":
        return Result(name, "failed", file, "\n".join(map(as_text, as_list(test.get("failureMessages")))))
    return Result(name, "passed" if test.get("status") == "passed" else "skipped", file)
