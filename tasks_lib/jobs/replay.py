"""Recorded traffic as the cases of a shadow run."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import cast

from msgspec.structs import replace

from pitbird.tasks_lib.arms.wire.recorded import recorded_case, recorded_reply
from pitbird.tasks_lib.cases.store import CaseStore
from pitbird.tasks_lib.cases.suite import secret_in
from pitbird.tasks_lib.cases.traffic import exchanges_in, traffic_rows
from pitbird.tasks_lib.cases.traffic.format import Exchange, UnusableError
from pitbird.tasks_lib.model import Json, PitbirdError, RequestCase, digest
from pitbird.tasks_lib.model.case import SYSTEM_ROLES
from pitbird.tasks_lib.system.figures import counted, percent

NO_TOOLS = "the log lacks its tools, as replies under the same system prompt call some"


@dataclass
class Traffic:
    cases: CaseStore = field(default_factory=CaseStore)
    places: dict[str, str] = field(default_factory=dict)
    unusable: defaultdict[str, list[str]] = field(default_factory=lambda: defaultdict(list))  # why, and where

    @contextmanager
    def leaving_out(self, place: str) -> Iterator[None]:
        try:
            yield
        except UnusableError as error:
            self.unusable[str(error)].append(place)

    def leave_out(self, is_unusable: Callable[[RequestCase], bool], why: str) -> None:
        for case_id in [case.id for case in self.cases.values() if is_unusable(cast(RequestCase, case))]:
            self.unusable[why].append(self.places[case_id])
            del self.cases[case_id]

    @property
    def notes(self) -> list[str]:
        total = len(self.cases) + sum(map(len, self.unusable.values()))
        return [
            f"Left out {counted(len(at), 'request')} ({percent(len(at) / total)}): {why} (first at {at[0]})."
            for why, at in self.unusable.items()
        ]


def read_traffic(path: Path, allow: tuple[str, ...]) -> Traffic:
    traffic = Traffic()
    case_ids: dict[str, str] = {}
    lack_tools: set[str] = set()
    results: dict[str, tuple[str, Json | None]] = {}  # those that came apart from their requests
    for place, exchange in _exchanges(path):
        with traffic.leaving_out(place):
            if isinstance(exchange, UnusableError):
                raise exchange
            if exchange.request is None:
                results[exchange.id or ""] = place, exchange.response
                continue
            case = recorded_case(exchange.request)
            case = replace(case, recorded=recorded_reply(exchange.response, case))
            if case.recorded and case.recorded.tool_calls and not case.tools:
                lack_tools.add(_application(case))
            if hit := secret_in(case, allow):
                raise UnusableError(f"a secret is in the request ({hit.kind})")
            if exchange.id is not None:
                case_ids[exchange.id] = case.id
            if case.id in traffic.cases:
                raise UnusableError("the request repeats an earlier one, and counts once")
            traffic.cases[case.id], traffic.places[case.id] = case, place
    for result_id, (place, response) in results.items():
        with traffic.leaving_out(place):
            if not (case_id := case_ids.get(result_id)):
                raise UnusableError(
                    "a Batch result has no request; put the input file in the same folder, and name the folder"
                )
            case = cast(RequestCase, traffic.cases[case_id])
            traffic.cases[case_id] = replace(case, recorded=recorded_reply(response, case))
    traffic.leave_out(lambda case: not case.tools and _application(case) in lack_tools, NO_TOOLS)
    return traffic


def _exchanges(path: Path) -> Iterator[tuple[str, Exchange | UnusableError]]:
    for place, row in traffic_rows(path):
        try:
            if isinstance(row, PitbirdError):
                raise UnusableError(row.problem)
            yield from ((place, exchange) for exchange in exchanges_in(row))
        except UnusableError as error:
            yield place, error


def _application(case: RequestCase) -> str:
    return digest([message for message in case.messages[:1] if message["role"] in SYSTEM_ROLES])
