"""Recorded traffic as the cases of a shadow run."""

from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from msgspec.structs import replace

from pitbird.tasks_lib.arms.wire.chat import read_reply, request_case
from pitbird.tasks_lib.cases.suite import secret_in
from pitbird.tasks_lib.cases.traffic import exchanges_in, traffic_rows
from pitbird.tasks_lib.cases.traffic.format import UnusableError
from pitbird.tasks_lib.model import PitbirdError, Reply, RequestCase


@dataclass
class Traffic:
    cases: list[RequestCase] = field(default_factory=list)
    unusable: defaultdict[str, list[str]] = field(default_factory=lambda: defaultdict(list))  # why, and where

    @property
    def notes(self) -> list[str]:
        return [f"Left out {len(places)} rows: {why} (first at {places[0]})." for why, places in self.unusable.items()]


def read_traffic(path: Path, allow: tuple[str, ...]) -> Traffic:
    traffic = Traffic()
    found: dict[str, RequestCase] = {}
    case_ids: dict[str, str] = {}
    results: dict[str, tuple[str, Reply | None]] = {}  # those that came apart from their requests
    for place, row in traffic_rows(path):
        try:
            if isinstance(row, PitbirdError):
                raise UnusableError(row.problem)
            for exchange in exchanges_in(row):
                reply = read_reply(exchange.response) if exchange.response else None
                if exchange.request is None:
                    results[exchange.id or ""] = place, reply
                    continue
                case = replace(request_case(exchange.request), recorded=reply)
                if hit := secret_in(case, allow):
                    raise UnusableError(f"a secret is in the request ({hit.kind})")
                if exchange.id is not None:
                    case_ids[exchange.id] = case.id
                if found.setdefault(case.id, case) is not case:
                    traffic.unusable["the request repeats an earlier one, and counts once"].append(place)
        except UnusableError as error:
            traffic.unusable[str(error)].append(place)
    for result_id, (place, reply) in results.items():
        if case_id := case_ids.get(result_id):
            found[case_id] = replace(found[case_id], recorded=reply)
        else:
            why = "a Batch result has no request; put the input file in the same folder, and name the folder"
            traffic.unusable[why].append(place)
    traffic.cases = list(found.values())
    return traffic
