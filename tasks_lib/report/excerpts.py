"""What a reader should see first in a diff, a prompt or a test's output."""

import re

LAST_USER_TURN = re.compile(r"(?:\A|\n\n)\[user\] ")
ASSERTION = re.compile(
    r"^E +\S.*|^\s*(?:\w+\.)*\w*(?:Error|Exception)\b.*|^\s*\S+_test\.go:\d+:.*"
    r"|^\s*(?:assert |assertion .*failed|Expected |(?:left|right|[Ee]xpected|Received|got|Actual|panic):).*",
    re.MULTILINE,
)
ASSERTION_LINES = 8


def line_kinds(diff: str) -> str:
    """A character for each line of a git diff: f for a file's header, @ for a hunk's, + or -, or a space."""
    kinds, in_a_hunk = [], False
    for line in diff.split("\n"):
        in_a_hunk = line.startswith("@@") or (in_a_hunk and not line.startswith("diff --git"))
        kinds.append("f" if not in_a_hunk else line[0] if line.startswith(("+", "-", "@")) else " ")
    return "".join(kinds)


def last_question(prompt: str) -> str:
    """The last user message of a conversation, as `cases.prompt` has it."""
    return LAST_USER_TURN.split(prompt)[-1] if prompt.startswith("[") else prompt


def assertion_in(output: str) -> str:
    return "\n".join(line.strip() for line in ASSERTION.findall(output)[:ASSERTION_LINES])
