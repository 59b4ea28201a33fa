"""A history to mine, and a model that can repeat its fixes."""

from tests.endpoint import prompt
from tests.helpers import Repo

SH = "sh {tests}"


def fixes(count, more=()):
    """A history in which commit n makes file n say `good`, and brings a test of that."""
    repo = Repo("repo", {f"f{n}.txt": "bad\n" for n in range(count)} | dict(more))
    for n in range(count):
        repo.commit(
            f"Fix file {n}", {f"f{n}.txt": "good\n", f"tests/test_{n}.sh": f"grep -q good f{n}.txt # hidden-{n}\n"}
        )
    return repo


def fixing(body, word="good"):
    n = prompt(body).split("Fix file ")[1].split()[0]
    return f"```diff\n--- a/f{n}.txt\n+++ b/f{n}.txt\n@@ -1 +1 @@\n-bad\n+{word}\n```"
