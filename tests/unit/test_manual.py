"""The manual's examples load, its references are whole, and its links lead somewhere."""

import os
import re
from pathlib import Path

from pitbird.tasks_lib.arms.validation import load_config
from pitbird.tasks_lib.cases.fields import CASE_FIELDS, CaseRow
from pitbird.tasks_lib.cases.folders import CaseMetadata
from pitbird.tasks_lib.cases.suite import read_suite
from pitbird.tasks_lib.config.reading import Config
from pitbird.tasks_lib.model.settings import Settings
from pitbird.warehouse import history
from tests.helpers import ROOT, write
from tests.manual import PAGES, blocks


def test_every_example_of_config_and_cases_loads():
    for page in PAGES:
        for block in blocks(page, "toml"):
            arms = "".join(f"\n[arms.{name}]" for name in ("current", "cheap") if f"[arms.{name}]" not in block)
            write(
                {
                    "pitbird.toml": block
                    + arms
                    + ('\n[suites.history]\ncases = "x"' if "[suites.history]" not in block else "")
                }
            )
            assert load_config(Path.cwd()).arms
        for block in blocks(page, "jsonl"):
            write({"a.jsonl": block})
            assert all(case.checked for case in read_suite(Path("a.jsonl"), Config(Path.cwd())).values())


def test_the_references_name_every_key_field_and_column():
    keys = {
        key
        for kind in Settings.__subclasses__()
        if kind not in (CaseRow, CaseMetadata)
        for key in kind.__struct_fields__
    }
    assert {key for key in keys if f"`{key}`" not in PAGES["config.md"] + PAGES["methods.md"]} == set()
    assert {key for key in CASE_FIELDS if f"`{key}`" not in PAGES["cases.md"] + PAGES["checks.md"]} == set()
    with history.in_memory() as db:
        for table in (*history.LARGE, *history.SMALL, *history.VIEWS):
            row = re.search(rf"^\| `{table}` \|.*", PAGES["tables.md"], re.M)[0]
            assert re.findall(r"`(\w+)`", row)[1:] == list(history.column_types(db, table))


def test_links_lead_somewhere():
    for page, text in PAGES.items():
        for target, anchor in re.findall(r"\]\((?!http)([^)#]+)#?([^)]*)\)", text):
            path = ROOT / ("" if page == "README.md" else "docs") / target
            assert path.exists(), f"{page}: {target}"
            assert not anchor or f"# {anchor.replace('-', ' ')}\n" in path.read_text().lower(), f"{page}: {anchor}"


def test_the_command_reference_is_the_help(pitbird, monkeypatch):
    """UPDATE_DOCS=1 writes it again."""
    monkeypatch.setenv("COLUMNS", "110")
    commands = re.findall(r"^│ ([a-z]+) ", pitbird("--help").out, re.M)
    helps = (re.sub(r"(?m)^[╭╰].*\n|^│| *│$", "", pitbird(command, "--help").out).strip() for command in commands)
    page = "# Commands\n" + "".join(
        f"\n## {command}\n\n```text\n{text}\n```\n" for command, text in zip(commands, helps, strict=True)
    )
    if os.environ.get("UPDATE_DOCS"):
        (ROOT / "docs/cli.md").write_text(page)
    assert (ROOT / "docs/cli.md").read_text() == page
