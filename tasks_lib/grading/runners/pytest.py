"""pytest, by its JUnit report."""

import json
import re
import shlex
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from junitparser import Attr, Error, Failure, JUnitXml, JUnitXmlError, TestCase

from pitbird.tasks_lib.grading.runners.runner import HOOKS, Request, Result, Runner, reports
from pitbird.tasks_lib.system.workspace import python_path

# Native tracebacks are much the quickest. Older commits meet today's dependencies, whose deprecations
# some projects make errors.
OPTIONS = "-o junit_family=xunit1 --continue-on-collection-errors --maxfail=0 --tb=native -W ignore::DeprecationWarning"
RUNNERS_FRAME = re.compile(r'^  File "[^"]*(/_pytest/|/pluggy/|<frozen |/importlib/).*\n(    .*\n)*', re.M)


class Pytest(Runner):
    suffixes = (".py",)
    named_by = r"pytest"
    makes_changes = True

    def usual_command(self, root: Path, tests: Sequence[str]) -> str | None:
        return "python -m pytest -q {tests}"

    def environment(self, request: Request) -> dict[str, str]:
        report = request.reports / "pytest.xml"
        plan = {"report": str(report), "runs": request.runs, "change": request.change}
        plan["files"] = [str(request.tree / file) for file in request.unnamed_files]
        env = {"PYTEST_ADDOPTS": f"{shlex.quote(f'--junitxml={report}')} {OPTIONS}"}
        if request.runs > 1 or request.change or request.unnamed_files:
            env |= {"PITBIRD_PYTEST": json.dumps(plan), "PYTHONPATH": f"{python_path(request.tree)}:{HOOKS}"}
        return env

    def read(self, request: Request, output: str) -> Iterator[Result]:
        for run, text in enumerate(reports(request, "pytest.xml*")):
            with suppress(JUnitXmlError, SyntaxError):
                yield from (_result(case, run) for suite in JUnitXml.fromstring(text.encode()) for case in suite)


class _Case(TestCase):  # type: ignore[misc]
    file = Attr()


def _result(case: TestCase, run: int) -> Result:
    file, group = _Case.fromelem(case).file or "", case.classname or ""
    module = file.removesuffix(".py").replace("/", ".")
    classes = group.removeprefix(module).split(".") if group.startswith(module) else [group]
    test = "::".join(filter(None, (file, *classes, case.name))) if group else file or case.name or "collection"
    if problem := next((found for found in case.result if isinstance(found, Failure | Error)), None):
        own_frames = RUNNERS_FRAME.sub("", problem.text or "")
        return Result(test, "failed", file, f"{problem.message or ''}\n{own_frames}", run)
    return Result(test, "skipped" if case.is_skipped else "passed", file, run=run)
