"""Imported and live nights, and what the drift rule makes of them."""

import json
import zipfile
from datetime import UTC, datetime, timedelta
from math import exp, log
from pathlib import Path

import numpy as np
import pytest

from pitbird.flows import deployments
from pitbird.tasks_lib.cases.results import read_results
from pitbird.tasks_lib.errors import PitbirdError
from pitbird.tasks_lib.rules.detector import Detector, Night
from pitbird.tasks_lib.rules.drift import drift
from pitbird.tasks_lib.rules.series import Series, Watch
from pitbird.tasks_lib.settings import DriftSettings
from pitbird.warehouse.sheets import read_sheet
from tests.endpoint import echo, error, number
from tests.helpers import SECRET, arms, numbered_cases, prefect_api, results_csv, write, write_cases

RELIABLE = [0.99] * 10 + list(np.linspace(0.54, 0.95, 10))
TODAY = datetime.now(UTC).date()


def watch(spells, seed=0, twin=None, **settings):
    """`spells` are pairs of a number of nights and each case's pass rate; None for a case that is not run."""
    dice, nights = np.random.default_rng(seed), []
    for count, rates in spells:
        trials = np.array([0.0 if rate is None else 3.0 for rate in rates])
        nights += [
            Night(trials, dice.binomial(trials.astype(int), [1 - (rate or 0) for rate in rates]).astype(float))
            for _ in range(count)
        ]
    days = [TODAY + timedelta(n) for n in range(len(nights))]
    columns = [f"c{n}" for n in range(len(spells[0][1]))]
    return Watch(
        Series("arm", "m", columns, days, nights, [{} for _ in nights], configured=bool(twin)),
        DriftSettings(**settings),
    )


def broken(rates, case=0):
    return [0.0 if at == case else rate for at, rate in enumerate(rates)]


def test_the_detector_follows_its_formula():
    failures = np.random.default_rng(1).binomial(3, 0.2, (30, 4))
    detector, ratios = Detector(4, 30, DriftSettings()), [0.0] * 7
    for t, x in enumerate(failures, 1):
        detector.add(Night(np.full(4, 3.0), x.astype(float)))
        if t < 15:
            continue
        m = max(14, t - 8)
        f, totals = failures[:m].sum(0), failures[:m].sum(1)
        r, q = (f + (f.sum() + 0.5) / (m * 12 + 1)) / (m * 3 + 1), (f + 0.5) / (m * 3 + 1)
        phi = max(1, (12.5 + ((totals - totals.mean()) ** 2).sum() / (3 * (r * (1 - r)).sum())) / (m + 9))
        dies, breaks = ((3 - x) * log(1 - e) + x * np.log(1 + e * (1 - q) / q) for e in (0.08, 0.9))
        stories = [(d * x.sum() - 3 * np.log(1 + r * (exp(d) - 1)).sum()) / phi for d in (0.5, 1)] + [
            dies.sum() / phi,
            *breaks,
        ]
        ratios = [(1 + ratio) * exp(story) for ratio, story in zip(ratios, stories, strict=True)]
        assert exp(detector.score) == pytest.approx(np.dot(ratios, [0.3, 0.3, 0.2] + [0.05] * 4))


@pytest.mark.parametrize(
    ("spells", "settings", "result"),
    [
        ([(14, RELIABLE)], {}, "warming up"),
        ([(15, RELIABLE)], {}, "steady"),
        ([(30, RELIABLE), (200, broken(RELIABLE))], {}, "drifted"),
        ([(30, RELIABLE), (3, broken(RELIABLE)), (3, RELIABLE)], {}, "drifted"),
        ([(30, RELIABLE), (3, broken(RELIABLE)), (9, RELIABLE)], {}, "steady"),
        ([(30, RELIABLE), (40, broken(RELIABLE)), (20, RELIABLE), (3, broken(RELIABLE))], {}, "drifted"),
        ([(30, [*RELIABLE, None]), (30, [*RELIABLE, 0.0])], {}, "steady"),
        ([(30, [*RELIABLE, None]), (15, [*RELIABLE, 1.0]), (3, [*RELIABLE, 0.0])], {}, "drifted"),
        ([(30, [1.0, None]), (3, [None, 0.0])], {}, "warming up"),
        ([(14, [1.0] * 10), (3, broken([1.0] * 10))], {"method": "fixed"}, "drifted"),
        ([(14, [1.0] * 20), (3, broken([1.0] * 20))], {"method": "fixed"}, "steady"),
        ([(14, [1.0, None]), (5, [1.0, 0.0])], {"method": "fixed"}, "steady"),
    ],
)
def test_a_series_reads_as_it_should(spells, settings, result):
    assert drift(watch(spells, **settings)).result == result


def test_the_verdict_names_the_onset_poor_sensors_and_what_can_be_detected():
    evidence = drift(watch([(60, [1.0] * 10 + [0.5, 0.0]), (5, [0.0] + [1.0] * 9 + [0.5, 0.0])])).evidence
    assert evidence["onset"] == TODAY + timedelta(60)
    assert [case["case_id"] for case in evidence["moved"]] == ["c0"]
    assert set(evidence["poor_sensors"]) == {"c10", "c11"}
    large, small = (drift(watch([(20, RELIABLE * times)])).evidence["detectable_drop"] for times in (5, 1))
    assert 0 < large < small < 0.15


@pytest.mark.parametrize(
    ("bare", "configured", "cause"), [(1, 1, "model or CLI"), (0, 1, "your configuration"), (1, 0, "bare only")]
)
def test_the_cause(bare, configured, cause):
    plain, ours = (
        watch([(30, RELIABLE), (3, broken(RELIABLE) if hit else RELIABLE)], seed, twin=seed)
        for seed, hit in enumerate((bare, configured))
    )
    assert (drift(ours, plain) if configured else drift(plain, ours)).evidence["cause"] == cause


def test_imported_nights_read_steady_then_drifted_and_a_reset_starts_again(pitbird, sql):
    steady = results_csv(30, RELIABLE, ago=3)
    write({"results.csv": steady})
    pitbird("import", "results.csv", "--suite", "canary", status=0)
    assert "STEADY" in pitbird("drift", "canary", status=0).out
    stored = sql("FROM pitbird_loaded ORDER BY 1")
    assert pitbird("import", "results.csv", "--suite", "canary", "--json").json["trials"] == 0
    assert sql("FROM pitbird_loaded ORDER BY 1") == stored
    write({"results.csv": steady + results_csv(3, broken(RELIABLE, 4), version="2.0.0")})
    assert pitbird("import", "results.csv", "--suite", "canary", "--json").json["trials"] == 180
    out = pitbird("drift", "canary", status=1).out
    for words in (
        "DRIFTED",
        "Cases that moved: c4",
        "CLI version 1.0.0 to 2.0.0",
        f"Since {TODAY - timedelta(2)}",
        "fixed 8-point rule",
    ):
        assert words in out
    assert len(sql("FROM daily")) == 33
    pitbird("check", status=0)
    assert "WARMING UP" in pitbird("drift", "canary", "--reset", status=0).out
    write({"results.csv": steady.replace(",1,0.01", ",0,0.01")})
    assert "imported before" in pitbird("import", "results.csv", "--suite", "canary", status=2).err


@pytest.fixture
def canary(pitbird, endpoint, monkeypatch):
    """Fifteen imported nights of an arm that then runs live, with a listener for notifications."""
    server, listener = endpoint(), endpoint(lambda _: {})
    monkeypatch.setenv("PITBIRD_NOTIFY", listener.url.replace("http", "json"))
    monkeypatch.setenv("KEY", "marker-key-of-the-canary")
    suite = f'[suites.canary]\ncases = "{numbered_cases(6)}"\narms = ["m"]\nrule = "drift"\nrepeats = 3\n'
    write(
        {
            "pitbird.toml": arms(server.url, "m", extra='retries = 0\napi_key_env = "KEY"') + suite,
            "results.csv": results_csv(15, [1] * 6, ago=3),
        }
    )
    pitbird("import", "results.csv", "--suite", "canary")
    return server, listener


def test_a_live_drop_is_retested_fails_the_flow_and_notifies_once(pitbird, sql, canary):
    server, listener = canary
    server.script = lambda body: f"{SECRET} marker-key-of-the-canary" if number(body) == 2 else echo(body)
    summary = pitbird("run", "canary", "--json", status=1).json
    assert sql("SELECT kind, planned FROM scores WHERE kind <> 'import' ORDER BY 1") == [
        {"kind": "retest", "planned": 36},
        {"kind": "run", "planned": 18},
    ]
    runs = prefect_api("/flow_runs/filter", {"flow_runs": {"state": {"name": {"any_": ["Drifted"]}}}})
    assert any(run["parameters"].get("run_id") == summary["run_id"] and run["state_type"] == "FAILED" for run in runs)
    pitbird("run", "canary", status=1)
    assert [note["title"] for note in listener.bodies] == ["pitbird: m has drifted on canary"]
    assert "c2" in listener.bodies[0]["message"]
    pitbird("drift", "canary", "--bundle", "evidence.zip", status=1)
    with zipfile.ZipFile("evidence.zip") as bundle:
        files = {name: bundle.read(name).decode() for name in bundle.namelist()}
    assert "chat.completion" in json.loads(files["m/001-c2.json"])["raw_output"]
    assert "18 of 18" in files["README.md"]
    assert not any(secret in text for text in files.values() for secret in (SECRET, "marker-key"))


def test_a_healthy_night_is_not_retested_and_an_edited_case_starts_anew(pitbird, sql, canary):
    assert pitbird("run", "canary", "--json", status=0).verdict["result"] == "steady"
    write_cases({"id": f"c{n}", "prompt": f"Say {n}", "expected": str(n) if n else "harder"} for n in range(6))
    assert pitbird("run", "canary", "--json", status=0).verdict["result"] == "steady"
    assert sql("FROM runs WHERE kind = 'retest'") == []


def test_a_night_of_429s_is_inconclusive_and_a_blind_canary_notifies_once(pitbird, canary):
    server, listener = canary
    write({"outage.csv": results_csv(2, [1] * 6, ago=1).replace(",1,0.01", ",error,")})
    pitbird("import", "outage.csv", "--suite", "canary")
    server.script = lambda _: error(429)
    for _ in range(2):
        assert "INCONCLUSIVE" in pitbird("run", "canary", status=3).out
    assert [note["title"] for note in listener.bodies] == ["pitbird: canary has been blind to m for 3 nights"]
    pitbird("drift", "canary", status=3)
    state = deployments.nightly(return_state=True)
    assert (state.name, state.is_failed()) == ("Blind", True)
    server.script = echo
    pitbird("resume", status=0)


CLEAN = "2026-01-13,m,1.2 (CLI),a,1,1,0.5\n2026-02-03,m,1.2 (CLI),a,2,0,\n"


def lines(text):
    write({"r.csv": text})
    return [line[1:] for line in read_results(Path("r.csv"), read_sheet(Path("r.csv")))]


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffCanary results\r\n\r\ndate,model,cli_version,task,trial,pass,cost_usd\r\n"
        + CLEAN.replace("\n", "\r\n\r\n"),
        "13.01.2026;m;1.2 (CLI);a;1;1;0,5\n03.02.2026;m;1.2 (CLI);a;2;0;\n",
        "1/13/2026,m,1.2 (CLI),a,1,TRUE,$0.50\n2/3/2026,m,1.2 (CLI),a,2,FALSE,null\n",
        "Model\tDate\tCase\tVersion\tTrial\tResult\tCost\nm\t13 Jan 2026\ta\t1.2 (CLI)\t1\tpass\t.5\n"
        "m\t2026-02-02T23:00:00-05:00\ta\t1.2 (CLI)\t2\tfail\n",
    ],
)
def test_results_as_people_save_them(text):
    assert lines(text) == lines(CLEAN)
    assert [(str(line[0]), *line[-2:]) for line in lines(text)] == [
        ("2026-01-13", "pass", 0.5),
        ("2026-02-03", "soft_fail", None),
    ]


@pytest.mark.parametrize(
    ("row", "words"),
    [
        ("01/02/2026,m,1,a,1,1,0", "day/month or month/day"),
        ("March,m,1,a,1,1,0", "whole date"),
        ("2026-01-02,m,,a,1,1,0", "CLI version is blank"),
        ("2026-01-02,m,1,a,1,2,0", "not 0 or 1"),
        ("2026-01-02,m,1,a,1,1,-3", "not an amount"),
        ("2026-01-02,m,1,a,1", "cut off"),
    ],
)
def test_bad_results_name_their_line(row, words):
    with pytest.raises(PitbirdError, match="line 3") as refusal:
        lines(CLEAN + row)
    assert words in str(refusal.value)
