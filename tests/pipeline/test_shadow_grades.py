"""What a shadow run's journal says of each trial."""

import json
from collections import Counter

from tests.endpoint import TOOL, completion, error, number, refund
from tests.engine import tried
from tests.helpers import write, write_cases


def graded_events(run):
    events = map(json.loads, (run.folder / "journal.jsonl").read_text().splitlines())
    return [(*e["key"][:2], e["grade"]["outcome"], e["grade"].get("reason")) for e in events if e["type"] == "graded"]


def test_the_journal_has_each_rows_grade_and_a_resume_compares_with_the_primarys_late_reply(endpoint):
    def script(body):
        if (body["model"], number(body)) == ("old", 1):
            return error(400)
        return completion(calls=[("refund", '{"order": 0}')]) if body["model"] == "new" else refund(body)

    server, traffic = endpoint(script), write_cases({"prompt": f"Refund {n}", "tools": [TOOL]} for n in range(3))
    write({"pitbird.toml": "[faults]\ntruncation = 0\nburst = 0\n"})
    first = tried(traffic, server.url, ("old", "new"), client="guarded")
    assert Counter(graded_events(first.run)) == Counter((r.arm, r.case_id, r.outcome, r.reason) for r in first.rows)
    assert {row.reason for row in first.rows if row.arm == "new"} == {None, "different_arguments", "no_reference"}

    server.script = refund
    again = first.resume()
    last = {event[:2]: event[2:] for event in graded_events(again.run)}
    assert last == {(row.arm, row.case_id): (row.outcome, row.reason) for row in again.rows}
    assert Counter(row.reason for row in again.rows if row.arm == "new") == {None: 1, "different_arguments": 2}
    assert server.calls("new") == 3
