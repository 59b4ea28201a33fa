"""One live request that takes part in a rollout."""

from dataclasses import dataclass, field
from datetime import datetime

from pitbird.tasks_lib.arms.wire.apis import Api
from pitbird.tasks_lib.model import Attempt, Json, RequestCase
from pitbird.tasks_lib.rollout.stages import Stage


@dataclass
class Exchange:
    """The request as it came and as a case, and what each side has said to it so far."""

    stage: Stage
    at: datetime
    api: Api
    request: Json
    headers: dict[str, str]  # those of the caller's that may go to either arm
    case: RequestCase
    size: int
    sampled: bool = True  # drawn to be compared, whatever became of it
    candidate: list[Attempt] = field(default_factory=list)
    primary: list[Attempt] = field(default_factory=list)
    second_opinion: list[Attempt] = field(default_factory=list)
