"""The prompt that asks an API arm for a change to files."""

import re
from collections.abc import Mapping, Sequence

from pitbird.tasks_lib.grading.paths import CHANGELOG, RUNNER_ONLY, is_source, is_test

MAX_PROMPT_BYTES = 600_000

ASK = """Make this change to the repository.

{instruction}

{files}

Reply with one unified diff in git's format (`--- a/path`, `+++ b/path`, `@@` hunks with three lines of context), \
in a ```diff block. Change only what is needed."""


def shown_files(files: Sequence[str], hidden_tests: bool) -> list[str]:
    """Where tests decide, the source alone. Else all but the changelog, unless that is all."""
    if hidden_tests:
        sources = list(filter(is_source, files))
        return sources or [path for path in files if not (is_test(path) or RUNNER_ONLY.search(path))]
    return [path for path in files if not CHANGELOG.search(path)] or list(files)


def diff_prompt(instruction: str, files: Mapping[str, str | None]) -> str:
    return ASK.format(instruction=instruction, files="\n\n".join(_listing(*file) for file in files.items()))


def _listing(path: str, content: str | None) -> str:
    if content is None:
        return f"File `{path}` does not exist yet."
    ending = "" if content.endswith("\n") or not content else " (no newline at its end)"
    return f"File `{path}`{ending}:\n{fenced(content)}"


def fenced(content: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall(r"`{3,}", content))])
    return f"{fence}\n{content.removesuffix(chr(10))}\n{fence}"
