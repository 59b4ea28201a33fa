"""Every kind of arm and case, as format 2 stored it, with the hashes that were stored beside it."""

import json

import msgspec
import pytest

from pitbird.tasks_lib.model import AgentArm, ApiArm, CommitCase, FixtureCase, PromptCase, RecordedArm, RequestCase
from pitbird.tasks_lib.runs.formats import decode_case, decode_plan
from tests.helpers import ROOT

OLD = json.loads((ROOT / "tests/fixtures/format-2-kinds.json").read_text())
PLAN = json.loads(next((ROOT / "tests/fixtures/format-1/runs").glob("2*/plan.json")).read_text())


def test_each_case_keeps_its_version_and_every_field():
    cases = [decode_case(msgspec.json.encode(case)) for case in OLD["cases"]]
    assert {type(case) for case in cases} == {CommitCase, FixtureCase, PromptCase, RequestCase}
    assert [case.version for case in cases] == OLD["versions"]
    stored = msgspec.json.Encoder().encode_lines(cases)
    assert list(map(decode_case, stored.splitlines())) == cases
    for old, line in zip(OLD["cases"], stored.splitlines(), strict=True):
        flat = {key: value for key, value in (old | old.get("code", {})).items() if key != "code"}
        assert flat.items() <= json.loads(line).items()


def test_each_arm_keeps_its_hash_and_its_settings():
    plan = decode_plan(PLAN | {"arms": OLD["arms"]})
    assert {type(arm) for arm in plan.arms} == {AgentArm, ApiArm, RecordedArm}
    assert [arm.settings_hash for arm in plan.arms] == OLD["settings_hashes"]
    assert [arm.priced for arm in plan.arms if arm.base_url] == OLD["priced"]
    stored = json.loads(msgspec.json.encode(plan))
    assert decode_plan(stored) == plan
    for old, new in zip(OLD["arms"], stored["arms"], strict=True):
        assert {key for key in old.keys() & new.keys() if old[key] != new[key]} <= {"agent", "network"}
    agents = {arm.agent: arm.network for arm in plan.arms if isinstance(arm, AgentArm)}
    assert agents == {"command": True, "claude": False, "codex": True}


@pytest.mark.parametrize(
    ("stored", "wanted"),
    [
        ({"kind": "retest", "run_id": "20261231-235959-000abc-retest"}, {"parents_night": "2026-12-31"}),
        ({"kind": "proxy", "parent": "c0ffee00"}, {"parent": None, "stage_id": "c0ffee00"}),
    ],
)
def test_a_value_that_was_kept_in_another_field_moves_to_its_own(stored, wanted):
    assert wanted.items() <= msgspec.to_builtins(decode_plan(PLAN | stored)).items()
