"""Whether `target` and `extract` grade real answers as their publisher did.

python -m benchmarks.gsm8k FOLDER, with the data folder of openai/grade-school-math
"""

import json
import sys
from pathlib import Path

from pitbird.tasks_lib.cases.suite import read_suite
from pitbird.tasks_lib.cases.tables import CaseTables
from pitbird.tasks_lib.config.reading import Config
from pitbird.tasks_lib.grading.replies import grade
from pitbird.tasks_lib.model import Reply
from pitbird.tasks_lib.model.settings import SandboxSettings

TABLE = {"prompt": "{{ question }}", "target": "{{ answer.split('####')[-1] }}", "extract": r"A:\s*(.+)"}


def main(data):
    cases = {
        case.prompt: case for case in read_suite(data / "test.jsonl", Config(Path.cwd()), CaseTables(TABLE)).values()
    }
    rows = map(json.loads, (data / "example_model_solutions.jsonl").read_text().splitlines())
    answers = [(cases[row["question"]], one) for row in rows for one in row.values() if isinstance(one, dict)]
    differing = 0
    for case, answer in answers:
        graded = grade(case, Reply(answer["solution"]), SandboxSettings())
        if (graded.outcome == "pass") != answer["is_correct"]:
            differing += 1
            print(f"{case.checks['target']}: {graded.outcome} {graded.reason} for {answer['solution'][-40:]!r}")
    print(f"{len(answers) - differing:,} of {len(answers):,} grades are the publisher's.")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
