"""Why a trial ended as it did, as stored in the `reason` column. Each check names the reason for its own failure."""

from enum import StrEnum, auto


class Reason(StrEnum):
    # The account or the set-up
    AUTH = auto()
    FORBIDDEN = auto()
    QUOTA = auto()
    UNKNOWN_MODEL = auto()
    WRONG_URL = auto()
    BAD_SETTING = auto()
    SANDBOX = auto()
    # The service, or the way to it
    BAD_REQUEST = auto()
    BAD_RESPONSE = auto()
    CANDIDATE_DOWN = auto()
    CONNECTION_LOST = auto()
    NO_REPLY = auto()
    OUTAGE = auto()
    OVERLOADED = auto()
    PROMPT_CUT = auto()
    RATE_LIMITED = auto()
    SERVER_ERROR = auto()
    TIMEOUT = auto()
    TOO_LARGE = auto()
    UNPARSED_OUTPUT = auto()
    UNREACHABLE = auto()
    # This machine, the case, or pitbird
    BROKEN_CASE = auto()
    BROKEN_CHECK = auto()
    GRADER_CRASHED = auto()
    PATTERN_TIMEOUT = auto()
    SETUP_FAILED = auto()
    WORKER_LOST = auto()
    WORKSPACE = auto()
    # A trial that was not tried
    BUDGET = auto()
    INTERRUPTED = auto()
    NOT_IN_RUN = auto()
    NOT_STARTED = auto()
    OVER_BUDGET = auto()
    STOPPED_EARLY = auto()
    # A reply that cannot be used
    BAD_TOOL_CALL = auto()
    CONTEXT_OVERFLOW = auto()
    EMPTY = auto()
    LOOPING = auto()
    MALFORMED = auto()
    REFUSED = auto()
    TRUNCATED = auto()
    # A change to files
    CHECK_FAILED = auto()
    DELETED_UNRELATED = auto()
    LEAVES_WORKSPACE = auto()
    NO_CHANGE = auto()
    NO_DIFF = auto()
    OUT_OF_SCOPE = auto()
    REFORMATTED = auto()
    TAMPERED = auto()
    TESTS_FAILED = auto()
    WILL_NOT_APPLY = auto()
    # What stopped an agent, a reply or a process
    AGENT_FAILED = auto()
    BUDGET_LIMIT = auto()
    MEMORY_LIMIT = auto()
    OUTPUT_LIMIT = auto()
    PROCESS_LIMIT = auto()
    TIME_LIMIT = auto()
    TOOL_DENIED = auto()
    TURN_LIMIT = auto()
    # A reply beside the primary's
    BOTH_FAIL = auto()
    CALL_AGAINST_PROSE = auto()
    CLIENT_REFUSED = auto()
    DIFFERENT_ARGUMENTS = auto()
    DIFFERENT_TOOL = auto()
    DIFFERENT_VALUE = auto()
    IGNORED_FORMAT = auto()
    IGNORED_TOOL_CHOICE = auto()
    LEAKED_THINKING = auto()
    NO_REFERENCE = auto()
    NOT_COMPARED = auto()
    PROSE = auto()
    SAME_PROSE = auto()
    SILENT_FALLBACK = auto()
    STRUCTURED = auto()
    TOOL_CALL = auto()
    UNPARSED_CALL = auto()
    # A failure that another script recorded
    IMPORTED = auto()


# What is wrong with a reply that the gate's client turns down.
DAMAGED = (
    *(Reason.BAD_TOOL_CALL, Reason.CONTEXT_OVERFLOW, Reason.EMPTY, Reason.LOOPING, Reason.MALFORMED, Reason.REFUSED),
    *(Reason.TRUNCATED, Reason.IGNORED_FORMAT, Reason.IGNORED_TOOL_CHOICE, Reason.LEAKED_THINKING),
    Reason.UNPARSED_CALL,
)
UNAFFORDABLE = (Reason.BUDGET, Reason.OVER_BUDGET)
