"""How a rollout moves from stage to stage."""

from datetime import timedelta
from types import SimpleNamespace

from hypothesis import given
from hypothesis import strategies as st

from pitbird.tasks_lib.config.schema import RolloutSettings
from pitbird.tasks_lib.model import Verdict
from pitbird.tasks_lib.model.evidence import GateEvidence
from pitbird.tasks_lib.model.settings import GateSettings
from pitbird.tasks_lib.rollout.moves import Findings, next_stage
from pitbird.tasks_lib.rollout.stages import NEVER, Stage


@given(
    st.sampled_from(["shadowing", "canary", "promoted"]),
    st.sampled_from(["promote", "hold", "reject"]),
    st.booleans(),
    st.booleans(),
    st.integers(0, 14),
)
def test_stages_move_one_step_at_a_time_or_back_to_the_primary(stage, result, trouble, shadowed, days):
    verdict = Verdict("new", "gate", result, ("why",), GateEvidence(1, 0, (), None))
    due, _, _ = next_stage(
        SimpleNamespace(name="chat", settings=RolloutSettings("old", "new", canary_days=7), gate=GateSettings()),
        Stage(stage, NEVER, "", ""),
        verdict,
        Findings(timedelta(days), "trouble" if trouble else None, "run" if shadowed else None),
    )
    if result == "reject" or trouble:
        assert due == "shadowing"
    assert due != "promoted" or stage == "promoted" or (stage, result, days >= 7) == ("canary", "promote", True)
