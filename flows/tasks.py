"""How every pitbird task is declared."""

from typing import Any

from prefect import State
from prefect.cache_policies import NO_CACHE

from pitbird.tasks_lib.model import FailedExpectationsError, PitbirdError


def _crashed(task: object, run: object, state: State[Any]) -> bool:
    return not isinstance(state.data, PitbirdError | FailedExpectationsError | OSError)


# Never cached: no run may be answered from another's replies. A retry goes on from the journal.
STEP: dict[str, Any] = {"cache_policy": NO_CACHE, "persist_result": False, "retries": 2, "retry_condition_fn": _crashed}
