"""The arms and cases of a shadow run."""

from pathlib import Path

from msgspec.structs import replace

from pitbird.tasks_lib.arms.arm import Arm
from pitbird.tasks_lib.cases.case import Case
from pitbird.tasks_lib.cases.rows import SheetReader
from pitbird.tasks_lib.cases.suite import shuffled
from pitbird.tasks_lib.config import Config
from pitbird.tasks_lib.errors import PitbirdError
from pitbird.tasks_lib.plan import Request
from pitbird.tasks_lib.traffic.faults import GUARDED_RETRIES, load_client
from pitbird.tasks_lib.traffic.recorded import read_traffic

RECORDED = Arm(name="recorded", model="recorded", cli_version="recorded traffic", recorded=True, concurrency=64)


def second_opinion(primary: Arm) -> Arm:
    return replace(primary, name=f"{primary.name} (again)", second_opinion=True)


def shadow_parts(
    request: Request, path: Path, arms: list[Arm], config: Config, read_sheet: SheetReader
) -> tuple[list[Arm], str, list[Case], list[str]]:
    """With one arm, it is the candidate and the recorded replies are the primary. Else the first arm is the primary."""
    load_client(request.client or "", config.root)
    if agent := next((arm for arm in arms if arm.is_agent), None):
        raise PitbirdError(f"arm {agent.name}", "an agent cannot answer recorded requests", "Use API arms.")
    if (request.repeats or 1) > 1:
        raise PitbirdError("--repeats", "a replayed request counts once", "Leave it out, and record more requests.")
    traffic = read_traffic(path, config.secrets.allow, read_sheet)
    if len(arms) == 1:
        if silent := [case.id for case in traffic.cases if not case.recorded]:
            traffic.unusable["no reply is recorded; name the primary too, as the first --arm or --model"] = [
                f"request {i}" for i in silent
            ]
        traffic.cases, arms = [case for case in traffic.cases if case.recorded], [RECORDED, *arms]
    if not traffic.cases:
        raise PitbirdError(path, "no request here can be replayed", " ".join(traffic.notes) or "The file is empty.")
    primary, retries = arms[0], 0 if request.client == "blind" else GUARDED_RETRIES
    again = [] if primary.recorded or request.primary_once else [second_opinion(primary)]
    candidates = [replace(arm, retries=retries) for arm in arms[1:]]
    return [primary, *candidates, *again], primary.name, shuffled(traffic.cases), traffic.notes
