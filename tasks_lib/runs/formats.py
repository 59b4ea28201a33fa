"""Reading what earlier versions stored. No other code knows how their formats differ from today's.

Format 1 stored any token count that an endpoint gave, and took a retest's night from its id.
Formats 1 and 2 have one record for all kinds of arm and one for all kinds of case. They keep the stage of the proxy's
records in `parent`, and an imported trial's number in `detail` alone.
Formats 1 to 3 hold the defaults of an earlier compare rule as if they had been chosen.
"""

from collections.abc import Callable
from datetime import date

import msgspec
from msgspec.structs import replace

from pitbird.tasks_lib.config.schema import ArmSettings
from pitbird.tasks_lib.model import MAX_TRIAL_TOKENS, Arm, Case, Json, Plan, Trial, Usage, credible
from pitbird.tasks_lib.model.case import AnyCase
from pitbird.tasks_lib.model.history import ImportedLine
from pitbird.tasks_lib.runs.ledger import Event, Got

UPGRADE_TABLES = "UPDATE runs SET stage_id = parent WHERE kind = 'proxy' AND stage_id IS NULL"
SETTLED = ("list_priced", "overridden", "second_opinion", "config_tree", "config_objects", "config_bytes")
EARLIER_DEFAULTS = {"worst_case_points": 15, "min_cases": 20, "smoke_losses": 2}

_decode_tagged: Callable[[bytes], Case] = msgspec.json.Decoder(AnyCase).decode


def decode_plan(stored: Json) -> Plan:
    stored = stored | {"arms": upgrade_arms(stored["arms"])}
    if stored["kind"] == "retest" and not stored.get("parents_night"):
        stored["parents_night"] = date.fromisoformat(stored["run_id"][:8])
    if stored["kind"] == "proxy" and not stored.get("stage_id"):
        stored |= {"stage_id": stored["parent"], "parent": None}
    if stored["format"] < 4:
        stored["compare"] = {key: v for key, v in stored["compare"].items() if EARLIER_DEFAULTS.get(key) != v}
    return msgspec.convert(stored, Plan, str_keys=True)


def upgrade_arms(stored: list[Json]) -> list[Json]:
    return [arm if "kind" in arm else msgspec.to_builtins(_untagged_arm(arm)) for arm in stored]


def _untagged_arm(stored: Json) -> Arm:
    from pitbird.tasks_lib.arms.kinds import arm_from, recorded_arm

    if stored["recorded"]:
        return recorded_arm()
    settings = msgspec.convert({key: stored[key] for key in stored.keys() & ArmSettings.__struct_fields__}, ArmSettings)
    settled = {key: stored[key] for key in SETTLED if key in stored}
    return arm_from(stored["name"], settings, stored["cli_version"], **settled)


def decode_case(line: bytes) -> Case:
    """Decode a case by its own shape, since a resume writes a run's plan again and not its cases."""
    try:
        return _decode_tagged(line)
    except msgspec.ValidationError:
        return _decode_tagged(msgspec.json.encode(_tagged_case(msgspec.json.decode(line, type=Json))))


def _tagged_case(stored: Json) -> Json:
    if code := stored.get("code"):
        return stored | dict(code) | {"kind": "fixture" if "check" in code else "commit"}
    return {"kind": "request" if "options" in stored else "prompt"} | stored


def upgrade_event(event: Event) -> Event:
    if isinstance(event, Got) and _is_nonsense((event.attempt.usage or Usage()).total, event.attempt.cost):
        return Got(event.key, replace(event.attempt, usage=None, cost=None))
    return event


def upgrade_trial(trial: Trial) -> Trial:
    """Drop a nonsense count from the proxy's records, where it would keep a rollout from rolling back."""
    nonsense = _is_nonsense((trial.input_tokens or 0) + (trial.output_tokens or 0), trial.cost_usd)
    return replace(trial, input_tokens=None, output_tokens=None, cost_usd=None) if nonsense else trial


def _is_nonsense(tokens: int, cost: float | None) -> bool:
    return tokens > MAX_TRIAL_TOKENS or credible(cost) != cost


def imported_line(row: Json) -> ImportedLine:
    """Recover a line from its row of `trials`, for an imported night whose folder does not have its lines."""
    number = int(row["detail"].split()[-1])
    known = row["started_at"].date(), row["model"], row["cli_version"], row["case_id"]
    return ImportedLine(0, *known, number, row["outcome"], row["cost_usd"])
