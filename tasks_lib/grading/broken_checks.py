"""Signs that a check failed through no fault of the change: this machine lacks something, or the script is broken."""

import re
from collections.abc import Collection

from pitbird.tasks_lib.grading.edits import Edit

# As bash, dash, zsh, env, make and Python's subprocess say it.
NO_PROGRAM = re.compile(
    r"(?:^|\s)([^\s:]+): command not found|(?:\d|exec): ([^\s:]+): not found$|command not found: (\S+)"
    r"|(?:env|make): \W?([\w.+-]+)\W?: No such file|raise child_exception_type.*\nFileNotFoundError: .*'([^']+)'",
    re.M,
)
NO_MODULE = re.compile(r"No module named '?([\w.]+)|Cannot find (?:module|package) '([\w@][^']*)'")
BAD_SCRIPT = re.compile(r"check\.sh: (?:line )?\d+: (?:syntax error|unexpected EOF)", re.I)


def fault_of_the_check(output: str, instruction: str, edits: Collection[Edit], loads_a_script: bool) -> str | None:
    """Say what the check lacks, unless the change calls for it, removes it, or was meant to provide it."""
    output = output[-20_000:]
    if BAD_SCRIPT.search(output):
        return "check.sh has a syntax error; correct it, then regrade"
    changed = _words("\n".join(line for edit in edits for line in (edit.path, *edit.added)))
    asked_for = changed | _words(instruction)
    theirs = asked_for if loads_a_script else changed
    programs = ("".join(groups) for groups in NO_PROGRAM.findall(output))
    modules = ("".join(groups) for groups in NO_MODULE.findall(output))
    missing = [name for name in programs if name not in theirs and ("/" not in name or name[0] == "/")]
    missing += [name for name in modules if name.rpartition(".")[2] not in asked_for]
    return f"{missing[0]} is not found in the sandbox; install it, then resume" if missing else None


def _words(text: str) -> set[str]:
    return {word.rstrip(".") for word in re.findall(r"[\w./+@-]+", text)} | set(re.findall(r"\w+", text))
