"""Whether mined cases tell right from wrong on a real repository, with simulated models that reply as their names say.

python -m benchmarks.oracle REPO COUNT [TEST_COMMAND]
"""

import difflib
import re
import sys
from pathlib import Path

from benchmarks.measure import PITBIRD, folder, measure, sql
from pitbird.tasks_lib.cases.suite import read_suite
from pitbird.tasks_lib.config.reading import Config
from tests.endpoint import Endpoint, prompt

WRONG_FILE = "--- /dev/null\n+++ b/UNRELATED.txt\n@@ -0,0 +1 @@\n+unrelated\n"


def unrelated_edit(text):
    """A blank line at the end of the last file that the prompt shows."""
    name, _, content = re.findall(r"^File `(.*)`.*:\n(`{3,})\n((?s:.*?)\n)\2$", text, re.M)[-1]
    lines = content.splitlines(True)
    return "".join(difflib.unified_diff(lines, [*lines, "\n"], f"a/{name}", f"b/{name}"))


def main(repo, count, test=None):
    with folder() as here:
        print(
            measure(
                PITBIRD,
                "mine",
                Path(repo).resolve(),
                "--out",
                "cases",
                "--count",
                count,
                *(("--test", test) if test else ()),
                cwd=here,
            ).out
        )
        references = {case.messages[0]["content"]: case.reference for case in read_suite(here / "cases", Config(here))}
        replies = {
            "reference": references.get,
            "empty": lambda _: "",
            "prose": lambda _: "I would fix it.",
            "wrong-file": lambda _: WRONG_FILE,
        }
        replies |= {"same-file": unrelated_edit} if test else {}
        server = Endpoint(lambda body: replies[body["model"]](prompt(body)))
        models = [word for model in replies for word in ("--model", model)]
        measure(PITBIRD, "run", "cases", *models, "--base-url", server.url, "--repeats", 1, cwd=here, ok=(1, 3))
        for row in sql(
            "SELECT arm, outcome, reason, patch, count(*) AS cases FROM trials GROUP BY ALL ORDER BY ALL", here
        ):
            print(*row.values())


if __name__ == "__main__":
    main(*sys.argv[1:])
