"""The kinds of case, as a run stores them."""

from typing import Any, ClassVar

from msgspec.structs import replace

from pitbird.tasks_lib.model.arm import Arm
from pitbird.tasks_lib.model.record import Json, Record, digest
from pitbird.tasks_lib.model.trial import Grade, Reply

SYSTEM_ROLES = ("system", "developer")
REBUILD = "rebuild"  # the kind, and the one tag, of a case that is a function to write again


class Proof(Record, frozen=True, forbid_unknown_fields=True):
    """What the test runner printed for the reference: its count of passed tests, else its closing words."""

    passed: int | None = None
    closing: str | None = None


class Expectations(Record, frozen=True, forbid_unknown_fields=True):
    """What a runner's report must say, by the names that it gives its tests."""

    must_pass: tuple[str, ...]  # these fail before the change
    broken: tuple[str, ...] = ()  # these fail, or are flaky, with the reference too
    suite: tuple[str, ...] = ()  # the test files to run; none for all


class CheckFunction(Record, frozen=True):
    """A user's function, in a file whose path starts from the project's folder."""

    file: str
    name: str
    source_hash: str

    def __str__(self) -> str:
        return f"{self.file}:{self.name}"


class Case(Record, frozen=True, tag_field="kind"):
    default_max_tokens: ClassVar[int] = 4096

    id: str
    messages: tuple[Json, ...]
    tools: tuple[Json, ...] = ()
    max_tokens: int | None = None
    tags: tuple[str, ...] = ()
    critical: bool = False

    @property
    def checked(self) -> bool:
        return False

    def counts(self, grade: Grade) -> bool:
        """Whether a trial with this grade is in the denominator of the pass rate."""
        return self.checked

    @property
    def runs_code(self) -> bool:
        """Whether grading it runs tests or a script."""
        return False

    @property
    def needs_review(self) -> bool:
        return False

    @property
    def request_options(self) -> Json | None:
        """The sampling and other fields of its request, if it has its own in place of the arm's."""
        return None

    @property
    def response_format(self) -> Json | None:
        return None

    def asked_by(self, arm: Arm) -> "Case":
        """The case with the messages that this arm sends."""
        return self

    @property
    def prompt(self) -> str:
        if len(self.messages) == 1:
            return _text_of(self.messages[0].get("content"))
        return "\n\n".join(f"[{message.get('role')}] {_text_of(message.get('content'))}" for message in self.messages)

    @property
    def input_chars(self) -> int:
        return sum(len(str(message.get("content") or "")) for message in self.messages)

    @property
    def input_hash(self) -> str:
        """A hash of what the model is given. A stored reply answers only a case with the same one."""
        return digest(self._shown(), self.tools, self.max_tokens, self.request_options)

    @property
    def version(self) -> str:
        """A hash of all that can change an outcome. When it changes, the case starts a new drift baseline."""
        return digest(self.input_hash, *self._graded_by())

    def _shown(self) -> object:
        return self.messages

    def _graded_by(self) -> tuple[object, object]:
        """The checks of a reply, and those of a change to files."""
        return None, None


class PromptCase(Case, frozen=True, tag="prompt"):
    """A row of a case file. `checks` holds the fields of its checks, each of which is a type in grading/checks."""

    checks: Json | None = None
    grader: str | None = None  # the revisions of those checks
    python: CheckFunction | None = None
    row: Json | None = None  # its columns, for that function
    variants: dict[str, tuple[Json, ...]] | None = None  # the messages under each arm's `case` table, by its hash

    @property
    def checked(self) -> bool:
        return bool(self.checks or self.python)

    @property
    def response_format(self) -> Json | None:
        return self.checks.get("response_format") if self.checks else None

    @property
    def written_checks(self) -> Json:
        """Its checks, as a case file has them."""
        return (self.checks or {}) | ({"python": str(self.python)} if self.python else {})

    def asked_by(self, arm: Arm) -> "PromptCase":
        return replace(self, messages=self.variants[digest(arm.case)]) if arm.case and self.variants else self

    def _shown(self) -> object:
        return (self.messages, self.response_format) if self.response_format else self.messages

    def _graded_by(self) -> tuple[object, object]:
        return self.checks, self.python and (self.python.name, self.python.source_hash, self.row)


class RequestCase(Case, frozen=True, kw_only=True, tag="request"):
    """A request from real traffic, with the reply that it got if that was recorded too."""

    options: Json
    recorded: Reply | None = None

    def counts(self, grade: Grade) -> bool:
        return grade.outcome != "unchecked"

    @property
    def request_options(self) -> Json:
        return self.options


class CodeCase(Case, frozen=True, kw_only=True):
    """Asks for a change to files. An API arm gets `messages`; an agent gets `instruction` and the files."""

    default_max_tokens: ClassVar[int] = 8192

    instruction: str
    objects: str  # a git object folder that holds `start`
    start: str  # the tree to change
    files: tuple[str, ...] = ()
    reference: str | None = None
    setup: str | None = None
    withheld: tuple[str, ...] = ()  # from agents

    @property
    def checked(self) -> bool:
        return True

    @property
    def prompt(self) -> str:
        return self.instruction

    @property
    def repository(self) -> str | None:
        """The clone whose installed packages its code may use."""
        return None

    @property
    def reference_reply(self) -> Reply:
        return Reply(edits=(self.reference or "").encode())

    def _shown(self) -> object:
        return self.instruction, self.start


class CommitCase(CodeCase, frozen=True, kw_only=True, tag="commit"):
    """A mined commit or function, to be made again. `test` is the command, and `tests` are its own test files.

    With `expects` it is graded by test, and else by the command's exit status and `proof`.
    """

    repo: str
    test: str | None = None
    tests: tuple[str, ...] = ()
    proof: Proof | None = None
    expects: Expectations | None = None
    rebuilt_from: str | None = None  # the tree that has the function, for a rebuild case

    @property
    def runs_code(self) -> bool:
        return bool(self.test)

    @property
    def needs_review(self) -> bool:
        """Whether it has no test of its own, so that any harmless edit would pass."""
        return not (self.test and self.tests)

    @property
    def repository(self) -> str:
        return self.repo

    def _graded_by(self) -> tuple[object, object]:
        return self.expects, (self.reference, None, self.test, self.tests, self.files)


class FixtureCase(CodeCase, frozen=True, kw_only=True, tag="fixture"):
    """A folder of files that someone wrote, and the script that checks them."""

    check: str

    @property
    def runs_code(self) -> bool:
        return True

    def _graded_by(self) -> tuple[object, object]:
        return None, (self.reference, self.check, None, (), self.files)


AnyCase = PromptCase | RequestCase | CommitCase | FixtureCase


def _text_of(content: Any) -> str:
    if isinstance(content, list):
        return "\n".join(str(part.get("text", f"({part.get('type')})")) for part in content if isinstance(part, dict))
    return str(content or "")
