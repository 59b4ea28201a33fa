"""Which series a planned run belongs to, and which run is the latest."""

from datetime import UTC, datetime, timedelta

from msgspec.structs import replace

from pitbird.tasks_lib.runs.folder import Run
from pitbird.tasks_lib.runs.lookup import find_run, new_run_id
from tests.engine import planned
from tests.helpers import arms, numbered_cases, write


def test_other_cases_or_another_host_under_a_known_name_are_no_part_of_its_series(endpoint):
    write(
        {"pitbird.toml": arms(endpoint().url, "m") + f'[suites.canary]\ncases = "{numbered_cases(1)}"\nrule = "drift"'}
    )
    assert planned(numbered_cases(2, "old/canary.jsonl")).plan.suite == "./old/canary.jsonl"
    runs = (planned("canary", repeats=2), planned("canary", "http://127.0.0.1:1"), planned("canary", max_tokens=9))
    assert [run.plan.arms[0].overridden for run in runs] == [False, True, True]


def test_the_latest_run_is_the_latest_though_an_earlier_one_had_a_fast_clock():
    first = planned(numbered_cases(1), "http://127.0.0.1:1")
    fast = f"{datetime.now(UTC) + timedelta(hours=2):%Y%m%d-%H%M%S}-999fff"
    Run.create(first.home, replace(first.plan, run_id=fast), first.cases.values())
    latest = planned("cases.jsonl", "http://127.0.0.1:1")
    assert find_run(first.home).id == find_run(first.home, "cases").id == latest.id < new_run_id(first.home)
