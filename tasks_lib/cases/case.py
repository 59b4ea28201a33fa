"""A case as a run holds it."""

from typing import Any

from pitbird.tasks_lib.records import Json, Record, Reply, digest


class ExpectedCall(Record, frozen=True, forbid_unknown_fields=True):
    name: str
    arguments: Json | None = None


class Checks(Record, frozen=True):
    expected: str | None = None
    required: tuple[str, ...] = ()
    forbidden: tuple[str, ...] = ()
    regex: tuple[str, ...] = ()
    json_schema: Json | None = None
    tool_call: tuple[ExpectedCall, ...] = ()


class Proof(Record, frozen=True, forbid_unknown_fields=True):
    """What the test runner printed for the reference: its count of passed tests, else its closing words."""

    passed: int | None = None
    closing: str | None = None


class Code(Record, frozen=True):
    """The part of a case that asks for a change to files."""

    instruction: str
    objects: str  # a git object folder that holds `start`
    start: str
    repo: str | None = None
    files: tuple[str, ...] = ()
    tests: tuple[str, ...] = ()
    reference: str | None = None
    test: str | None = None
    setup: str | None = None
    proof: Proof | None = None
    check: str | None = None
    withheld: tuple[str, ...] = ()

    @property
    def command(self) -> bool:
        return bool(self.test or self.check)

    @property
    def needs_review(self) -> bool:
        """With no test of its own, any harmless edit would pass."""
        return not (self.check or (self.test and self.tests))


class Case(Record, frozen=True):
    id: str
    messages: tuple[Json, ...]
    tools: tuple[Json, ...] = ()
    max_tokens: int | None = None
    tags: tuple[str, ...] = ()
    critical: bool = False
    checks: Checks | None = None
    code: Code | None = None
    options: Json | None = None  # the other fields of a recorded request
    recorded: Reply | None = None

    @property
    def checked(self) -> bool:
        return bool(self.checks or self.code)

    @property
    def asked(self) -> str:
        """A hash of what the model is given. A stored reply answers only a case with the same one."""
        shown = (self.code.instruction, self.code.start) if self.code else self.messages
        return digest(shown, self.tools, self.max_tokens, self.options)

    @property
    def version(self) -> str:
        """A hash of all that can change an outcome. When it changes, the case starts a new drift baseline."""
        code = self.code and (self.code.reference, self.code.check, self.code.test, self.code.tests, self.code.files)
        return digest(self.asked, self.checks, code)

    @property
    def prompt(self) -> str:
        if self.code:
            return self.code.instruction
        if len(self.messages) == 1:
            return _plain(self.messages[0].get("content"))
        return "\n\n".join(f"[{message.get('role')}] {_plain(message.get('content'))}" for message in self.messages)


def _plain(content: Any) -> str:
    if isinstance(content, list):
        return "\n".join(str(part.get("text", f"({part.get('type')})")) for part in content if isinstance(part, dict))
    return str(content or "")
