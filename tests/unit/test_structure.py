"""Rules about the source that ruff and import-linter cannot state."""

import ast
import re

import pytest

from tests.helpers import ROOT
from tests.manual import PAGES

SOURCE = {
    str(path.relative_to(ROOT)): path.read_text()
    for folder in ("flows", "pitbird", "tasks_lib", "warehouse")
    for path in (ROOT / folder).rglob("*.py")
    if not {"starter", "flows", "tasks_lib", "warehouse"} & set(path.relative_to(ROOT).parts[1:])
}
CHOOSES_THE_JOB = ("tasks_lib/jobs/__init__.py", "tasks_lib/jobs/job.py", "tasks_lib/jobs/shadow.py")


def files_with(pattern):
    return {name for name, text in SOURCE.items() if re.search(pattern, text)}


def test_no_code_outside_the_jobs_asks_which_job_it_is():
    asks = r"""\brule\W{0,2} (==|!=|in|not in|<>|= ') ?|request\.client\b|isinstance\([^)]*Job\b"""
    assert files_with(asks) == set(CHOOSES_THE_JOB)


def test_a_reason_is_never_a_bare_string():
    position = {"Grade": 1, "Failure": 0}
    reasons = [
        (name, call.args[position[call.func.id]])
        for name, text in SOURCE.items()
        for call in ast.walk(ast.parse(text))
        if isinstance(call, ast.Call) and len(call.args) > position.get(getattr(call.func, "id", ""), 99)
    ]
    assert len(reasons) > 40
    assert [(name, reason.lineno) for name, reason in reasons if isinstance(reason, ast.Constant)] == []
    assert files_with(r'\breason (==|!=|in|not in) \(?"') == set()


@pytest.mark.parametrize(
    "pattern", [r"sys\.modules\[", r"""import_module\(f?["']_""", r"\.cache_clear\(", r"setattr\("]
)
def test_no_library_is_patched(pattern):
    assert files_with(pattern) == set()


def test_the_architecture_names_files_that_exist():
    paths = re.findall(r"`((?:flows|pitbird|tasks_lib|warehouse|tests)/[\w/.]*)`", PAGES["architecture.md"])
    assert len(paths) > 30
    assert [path for path in paths if not (ROOT / path).exists()] == []


def test_the_starter_files_are_no_links():
    assert [path for path in (ROOT / "pitbird/starter").rglob("*") if path.is_symlink()] == []
