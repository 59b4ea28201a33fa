"""How a rollout moves from stage to stage."""

from datetime import timedelta

from hypothesis import given
from hypothesis import strategies as st

from pitbird.tasks_lib.records import Verdict
from pitbird.tasks_lib.traffic.stages import NEVER, Stage, next_stage


@given(
    st.sampled_from(["shadowing", "canary", "promoted"]),
    st.sampled_from(["promote", "hold", "reject"]),
    st.booleans(),
    st.booleans(),
    st.integers(0, 14),
)
def test_stages_move_one_step_at_a_time_or_back_to_the_primary(stage, result, trouble, shadowed, days):
    verdict = Verdict("new", "gate", result, ("why",), {"requests": 1})
    due, _ = next_stage(
        Stage(stage, NEVER, "", ""),
        verdict,
        "trouble" if trouble else None,
        "run" if shadowed else None,
        timedelta(days),
        7,
    )
    if result == "reject" or trouble:
        assert due == "shadowing"
    assert due != "promoted" or stage == "promoted" or (stage, result, days >= 7) == ("canary", "promote", True)
