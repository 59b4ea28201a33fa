"""The manual's new check, agent CLI and traffic format, each added to a copy of the source as it says."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.endpoint import TOOL, refund
from tests.helpers import ROOT, write, write_cases
from tests.manual import blocks

TRY_THEM = """
import json, sys
from tests.engine import tried
runs = tried("cases.jsonl"), tried("spans.jsonl", sys.argv[1], client="guarded")
print(json.dumps([sorted({(row.arm, row.outcome, row.reason or "") for row in run.rows}) for run in runs]))
"""


@pytest.mark.real
def test_each_is_one_new_file_and_one_line(tmp_path, endpoint):
    source = shutil.copytree(ROOT / "pitbird", tmp_path / "source/pitbird", ignore=shutil.ignore_patterns("starter"))
    for example in blocks("architecture.md", "python"):
        path, name = re.match(r'# (\S+), listed as (".*")', example).groups()
        (source / path).write_text(example)
        listing = (source / path).with_name("__init__.py")
        listing.write_text(listing.read_text().replace("__name__,", f"__name__, {name},", 1))
    url, request = endpoint(refund).url, {"messages": [{"role": "user", "content": "Refund 7"}], "tools": [TOOL]}
    arms = f'[arms.bird]\nagent = "parrot"\nmodel = "m"\nbase_url = "{url}"\nexecutable = "./parrot.sh"\n'
    write({"pitbird.toml": arms, "parrot.sh": """#!/bin/sh\necho '{"answer": "three words here"}'\n"""})
    Path("parrot.sh").chmod(0o700)
    write_cases({"prompt": f"At most {most} words", "max_words": most} for most in (2, "3"))
    write_cases([{"span_input": json.dumps(request), "span_output": refund(request)}], "spans.jsonl")

    env = os.environ | {"PYTHONPATH": f"{source.parent}:{ROOT}"}
    agent, shadow = json.loads(subprocess.check_output([sys.executable, "-c", TRY_THEM, url], env=env))
    assert agent == [["bird", "pass", ""], ["bird", "soft_fail", "too_long"]]
    assert shadow == [["m", "pass", ""], ["recorded", "pass", "tool_call"]]
