"""The prompt that asks an API arm for a change to files."""

import re
from collections.abc import Iterable, Mapping

from pitbird.tasks_lib.grading.paths import RUNNER_ONLY, is_test

MAX_PROMPT_BYTES = 600_000

ASK = """Make this change to the repository.

{instruction}

{files}

Reply with one unified diff in git's format (`--- a/path`, `+++ b/path`, `@@` hunks with three lines of context), \
in a ```diff block. Change only what is needed."""


def shown_files(files: Iterable[str], hidden_tests: bool) -> list[str]:
    return [path for path in files if not (hidden_tests and (is_test(path) or RUNNER_ONLY.search(path)))]


def diff_prompt(instruction: str, files: Mapping[str, str | None]) -> str:
    return ASK.format(instruction=instruction, files="\n\n".join(_listing(*file) for file in files.items()))


def _listing(path: str, content: str | None) -> str:
    if content is None:
        return f"File `{path}` does not exist yet."
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall(r"`{3,}", content))])
    ending = "" if content.endswith("\n") or not content else " (no newline at its end)"
    return f"File `{path}`{ending}:\n{fence}\n{content.removesuffix(chr(10))}\n{fence}"
