"""The records that every other layer passes around. The most used can be imported from here."""

from pitbird.tasks_lib.model.arm import AgentArm, AnyArm, ApiArm, Arm, RecordedArm
from pitbird.tasks_lib.model.case import Case, CodeCase, CommitCase, FixtureCase, PromptCase, RequestCase
from pitbird.tasks_lib.model.errors import FailedExpectationsError, PitbirdError, UnfinishedError, suggest
from pitbird.tasks_lib.model.money import Caps, Estimate, Expected, Price, Reservation
from pitbird.tasks_lib.model.plan import FORMAT, Plan, Request, recorded_plan
from pitbird.tasks_lib.model.reasons import UNAFFORDABLE, Reason
from pitbird.tasks_lib.model.record import Json, Record, digest, indented_json, listed
from pitbird.tasks_lib.model.trial import (
    FAILED,
    MAX_TRIAL_TOKENS,
    MAX_TRIAL_USD,
    OUTCOMES,
    UNGRADED,
    Attempt,
    Bound,
    Failure,
    Finish,
    Grade,
    Key,
    Outcome,
    Reply,
    ToolCall,
    Trial,
    Usage,
    credible,
    unbilled,
)
from pitbird.tasks_lib.model.verdict import Result, Verdict, read_verdict, worst
