"""`go test`, by its verbose output."""

import posixpath
import re
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path

from pitbird.tasks_lib.grading.runners.runner import Request, Result, Runner, text_of
from pitbird.tasks_lib.grading.syntax import Source
from pitbird.tasks_lib.system.lenient_json import as_object, as_text

PACKAGE_END = re.compile(r"^(ok|FAIL) *\t(\S+).*$", re.M)
ENDED = re.compile(r"--- (PASS|FAIL|SKIP): (\S+) \(\d")
MAX_PATTERN_CHARS = 60_000


class Go(Runner):
    suffixes = (".go",)
    named_by = r"\bgo test|gotestsum"

    def usual_command(self, root: Path, tests: Sequence[str]) -> str | None:
        return "go test {tests}" if (root / "go.mod").exists() else None

    def adjusted(self, request: Request) -> str:
        """Go is given packages. A test file alone lacks the rest of its package."""
        if not re.search(r"\bgo test\b|\bgotestsum\b", request.command):
            return request.command
        folders = dict.fromkeys(f"./{posixpath.dirname(file)}" for file in request.files if file.endswith(".go"))
        return request.command.replace("{tests}", shlex.join(folders or ["./..."]))

    def environment(self, request: Request) -> dict[str, str]:
        names = "|".join(_files_by_test(request, request.files))
        chosen = f" -run=^({names})$" if 0 < len(names) < MAX_PATTERN_CHARS else ""
        return {"GOFLAGS": f"-v -count=1{chosen}"}  # with no count, Go replays an earlier result

    def read(self, request: Request, output: str) -> Iterator[Result]:
        if '"Action":"output"' in output:
            output = "".join(as_text(as_object(line).get("Output")) for line in output.split("\n"))
        *parts, _ = PACKAGE_END.split(output)
        files: dict[str, str] | None = None
        for text, verdict, package in zip(parts[::3], parts[1::3], parts[2::3], strict=True):
            ended = ENDED.findall(text)
            for status, name in ended:
                if status != "FAIL":
                    yield Result(f"{package}.{name}", "passed" if status == "PASS" else "skipped")
                    continue
                every = (str(path.relative_to(request.tree)) for path in request.tree.rglob("*_test.go"))
                files = _files_by_test(request, request.files or list(every), package) if files is None else files
                yield Result(f"{package}.{name}", "failed", files.get(name.partition("/")[0]), _said(text, name))
            files = None
            if verdict == "FAIL" and all(status != "FAIL" for status, _ in ended):
                yield Result(package, "failed", message=text[-1000:])


def _files_by_test(request: Request, files: Sequence[str], package: str | None = None) -> dict[str, str]:
    """Where two files have a test of one name, the one in the package's folder wins."""
    files = [file for file in files if file.endswith("_test.go")]
    files.sort(key=lambda file: len(folder) if (package or "").endswith(folder := posixpath.dirname(file)) else -1)
    return {test.name: file for file in files for test in Source(file, text_of(request.tree / file)).tests()}


def _said(text: str, name: str) -> str:
    own = re.findall(rf"^=== (?:RUN|CONT|NAME) +{re.escape(name)}\n((?:    .*\n)+)", text, re.M)
    return "".join([*own, *re.findall(r"^panic: .*", text, re.M)[:1]])
