"""The output limit of a call."""

from pitbird.tasks_lib.model import Arm, Case

MOST_TOKENS = 65_536


def users_limit(arm: Arm, case: Case) -> int | None:
    return arm.output_limit or case.max_tokens


class OutputLimit:
    """The user's limit, or else pitbird's own, which starts low to keep reservations small and doubles as needed."""

    def __init__(self, arm: Arm) -> None:
        self.arm, self.needed = arm, 0

    def for_case(self, case: Case, cut_at: int = 0) -> int:
        """The limit for the next call. `cut_at` is the one at which this trial's last reply was cut."""
        own = max(case.default_max_tokens, self.needed, min(2 * cut_at, MOST_TOKENS))
        return users_limit(self.arm, case) or own

    def sufficed(self, limit: int) -> None:
        """Keep a grown limit. That is done only once it has brought a reply, or one runaway would raise it for all."""
        self.needed = max(self.needed, limit)
