"""From mined cases to a verdict, a review and routes."""

import yaml

from tests.commits import SH, fixes, fixing
from tests.endpoint import prompt
from tests.helpers import arms, write


def test_a_suite_is_mined_once_graded_by_hidden_tests_and_routed(pitbird, endpoint, sql):
    repo = fixes(6)
    server = endpoint(lambda body: fixing(body, "worse" if body["model"] == "bad" else "good"))
    priced = "".join(
        arms(server.url, name, extra=f"price = {{input = {p}, output = {p}}}")
        for name, p in (("now", 9), ("cheap", 2), ("bad", 1))
    )
    write(
        {
            "pitbird.toml": priced
            + f'[suites.h]\ncases = "cases"\nmine = {{repo = "repo", test = "{SH}", stability_runs = 1}}\nrepeats = 1'
        }
    )
    verdicts = pitbird("run", "h", "--json", status=1).json["verdicts"]
    assert [(verdict["arm"], verdict["result"]) for verdict in verdicts] == [("cheap", "promote"), ("bad", "reject")]
    assert not any(word in prompt(body) for body in server.bodies for word in ("hidden-", "good", "test_"))
    assert sql("SELECT DISTINCT reason FROM failures") == [{"reason": "tests_failed"}]
    assert sql("SELECT tag, cases, passed FROM tag_scores WHERE arm = 'cheap'") == [
        {"tag": "bugfix-with-test", "cases": 6, "passed": 6}
    ]
    routes = {route["tag"]: route for route in pitbird("routes", "--json").json}
    assert (routes["bugfix-with-test"]["arm"], routes["mechanical"]["arm"]) == ("cheap", "now")
    assert "--tag mechanical" in routes["mechanical"]["why"]
    assert "| bugfix-with-test | cheap | 6 |" in pitbird("routes", "--format", "markdown").out
    assert {"bugfix-with-test": ["pitbird-baseline"]} in yaml.safe_load(pitbird("routes", "--format", "litellm").out)[
        "router_settings"
    ]["fallbacks"]
    repo.commit("Fix file 9", {"f9.txt": "good\n", "tests/test_9.sh": "grep -q good f9.txt\n"})
    assert pitbird("run", "h", "--dry-run", "--json").json["cases"] == 6
    case = sql("SELECT case_id FROM failures")[0]["case_id"]
    pitbird("keep", case, "--critical")
    assert "critical case" in pitbird("run", "cases/regressions", "--arm", "bad", "--repeats", 1, status=1).out


def test_untested_cases_wait_for_a_review_which_can_reject(pitbird, endpoint, sql):
    fixes(12)
    ran = pitbird(
        "run", "repo", "--model", "a", "--model", "b", "--base-url", endpoint(fixing).url, "--repeats", 1, status=3
    )
    assert "pitbird review" in ran.out
    assert "reference" in pitbird("review", typed="f\nwhat\nf\nf\n", status=3).out
    pitbird("review", typed="f\n" * 5 + "e\nr\n", status=0)
    assert len(sql("FROM reviews")) == 10
    assert "dropped error handling" in pitbird("review", "--again", typed="e\n", status=1).out
    assert sql("SELECT result FROM verdicts") == [{"result": "reject"}]
    pitbird("regrade", status=1)


def test_straying_is_shown_and_a_pattern_of_it_holds(pitbird, endpoint, sql):
    def answer(body):
        stray = "--- a/f9.txt\n+++ b/f9.txt\n@@ -1 +1,2 @@\n bad\n+more\n"
        strays = body["model"] == "always" or (body["model"] == "once" and "Fix file 0" in prompt(body))
        return fixing(body).removesuffix("```") + stray * strays + "```"

    fixes(5, {"f9.txt": "bad\n"})
    models = ("--model", "now", "--model", "once", "--model", "always", "--base-url", endpoint(answer).url)
    ran = pitbird("run", "repo", "--test", SH, *models, status=3)
    assert sql("SELECT arm, result FROM verdicts") == [
        {"arm": "once", "result": "promote"},
        {"arm": "always", "result": "hold"},
    ]
    assert "On 5 cases it passes, but edits files" in " ".join(ran.out.split())
    assert "leaves alone in 1 trial" in " ".join(ran.out.split())
    assert sql("SELECT DISTINCT strayed FROM trials WHERE arm = 'always'") == [{"strayed": ["f9.txt"]}]
