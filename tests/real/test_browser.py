"""Each kind of report, in Chromium."""

import asyncio
import json
import random
import shutil
from contextlib import contextmanager
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.comparing import by_name, compared
from tests.endpoint import TOOL, completion, number, prompt, refund
from tests.helpers import HOSTILE, hostile_run, numbered_cases, results_csv, write, write_cases
from tests.rig import Rig

pytestmark = pytest.mark.real


@contextmanager
def opened(ran):
    """The report that a command wrote. No console message, script error or request may follow."""
    report, noise = Path(ran.out.strip()).resolve().as_uri(), []
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(
            executable_path=shutil.which("chromium") or shutil.which("google-chrome")
        ).new_page()
        page.on("console", lambda message: noise.append(message.text))
        page.on("pageerror", noise.append)
        page.on("request", lambda request: request.url == report or noise.append(request.url))
        page.goto(report)
        yield page
        assert page.evaluate("window.pwned") is None
        page.set_viewport_size({"width": 390, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= 390
        assert all(label.bounding_box()["height"] >= 12 for label in page.locator("svg text").all())
    assert noise == []


def test_a_comparison(pitbird, endpoint):
    for _ in range(2):
        hostile_run(pitbird, endpoint)
    with opened(pitbird("report")) as page:
        expect(page.locator("main h2").first).to_contain_text("new against old")
        expect(page.locator(".recommendation")).to_have_text("Stay with old. Do not move to new.")
        rows = page.locator(".case")
        expect(rows).to_have_count(24)
        page.get_by_role("link", name="lost 5").click()
        expect(rows).to_have_count(5)
        page.select_option("[name=tag]", "<b>odd")
        expect(rows).to_have_count(2)
        page.go_back()
        expect(rows).to_have_count(5)
        expect(page.locator("[name=tag]")).to_have_value("")
        page.fill("[name=search]", "PWNED")
        rows.locator("summary").focus()
        page.keyboard.press("Enter")
        page.reload()
        expect(rows).to_have_count(1)
        expect(page.locator("[name=show]")).to_have_value("lost")
        expect(rows.locator("pre.reply").last).to_have_text(HOSTILE[0])
        page.get_by_role("link", name="Link to this case").click()
        expect(rows).to_have_count(24)
        expect(page.locator(".case[open] b")).to_have_text("[bold]id[/bold]")
        for heading in ("Where the failures are", "Consistency", "Routing table"):
            expect(page.get_by_role("heading", name=heading)).to_be_visible()
        light = page.evaluate("getComputedStyle(document.body).backgroundColor")
        page.check("#theme")
        assert page.evaluate("getComputedStyle(document.body).backgroundColor") != light


def test_a_drift_suite(pitbird):
    write({"r.csv": results_csv(20, [1] * 6, ago=3) + results_csv(3, [0] + [1] * 5, version="<img src=x>")})
    pitbird("import", "r.csv", "--suite", "canary")
    with opened(pitbird("report", "canary")) as page:
        expect(page.locator(".verdict")).to_contain_text("Drifted")
        expect(page.locator("figure")).to_contain_text("CLI version 1.0.0 → <img src=x>")
        expect(page.locator("rect.alarm")).to_have_count(1)
        expect(page.locator(".heat tbody tr").first.locator("td").first).to_have_text("3")
    with opened(pitbird("report")) as page:
        page.locator(".case summary").first.click()
        expect(page.locator("#list")).to_contain_text("imported")


def test_a_shadow_run_and_a_rollout(pitbird, endpoint):
    rig = Rig(endpoint)
    traffic = write_cases({"prompt": f"Refund {n}", "tools": [TOOL]} for n in range(120))
    pitbird("shadow", traffic, "--client", "blind", status=3)
    with opened(pitbird("report")) as page:
        expect(page.locator(".verdict")).to_contain_text("hidden_truncation")
        page.click("#more")
        expect(page.locator(".case")).to_have_count(100)
        page.select_option("[name=reason]", "silent_fallback")
        page.locator(".case summary").first.click()
        expect(page.locator("#list")).to_contain_text('refund({"order"')

    async def traffic():
        async with rig.serving("canary"):
            await rig.traffic(60)

    asyncio.run(traffic())
    with opened(pitbird("report", "chat")) as page:
        expect(page.locator("[aria-current]")).to_contain_text("canary")
        expect(page.locator(".verdict table")).to_contain_text("disagreement")
    with opened(pitbird("report", "proxy-")) as page:
        expect(page.locator("header")).to_contain_text(f"{page.locator('.case').count()} request")
        expect(page.locator("header")).not_to_contain_text("times")
    pitbird("rollout", "chat", "--back")
    with opened(pitbird("report", "chat")) as page:
        expect(page.locator(".verdict")).to_contain_text("No request of this stage")


def test_a_shadow_run_lists_the_candidates_disagreements_by_their_last_question(pitbird, endpoint):
    rig, asked = Rig(endpoint, "[faults]\ntruncation = 0\nburst = 0"), []
    wrong = completion(calls=[("refund", '{"order": -1}')])

    def primary(body):
        asked.append(number(body))
        return wrong if asked.count(7) == 2 and number(body) == 7 else refund(body)

    rig.primary.script, rig.candidate.script = primary, lambda body: wrong if number(body) < 3 else refund(body)
    turns = [{"role": "system", "content": "Be kind. " * 40}, {"role": "user", "content": "Hello"}]
    rows = ({"messages": [*turns, {"role": "user", "content": f"Refund {n}"}], "tools": [TOOL]} for n in range(20))
    pitbird("shadow", write_cases(rows), status=3)
    with opened(pitbird("report")) as page:
        page.select_option("[name=show]", "failed")
        assert sorted(page.locator(".about").all_inner_texts()) == ["Refund 0", "Refund 1", "Refund 2"]


AWKWARD = ["-- only active users", "++ x", "--- a/b", "+++ b/c", "@@ -1 +1 @@", "index 12", "diff --git a b", "", " \t"]
AWKWARD += ["é😀\u2028", "</pre>&amp;", "x" * 3000, "\\ No newline", "\x0c"]


def test_diffs_replies_and_lists_equal_the_stored_ones(pitbird, endpoint, sql):
    dice = random.Random(0)
    for n in range(6):
        files = {f"fixture/{name}": "\n".join(dice.sample(AWKWARD, 9)) + "\n" for name in ("a.sql", "b.sql")}
        write(files | {"prompt.txt": f"Delete {n}", "check.sh": "test -e a.sql\n"}, Path(f"cases/d{n}"))
    tags = [f"t{n}" for n in range(50)]
    write_cases(({"prompt": f"Say {n}", "fields": {"a": 1, "b": 2}, "tags": tags} for n in range(12)), "cases/a.jsonl")

    def model(body):
        if "Delete" in prompt(body):
            return f"*** Begin Patch\n*** Delete File: {dice.choice('ab')}.sql\n*** End Patch"
        opening = " ".join(map(str, range(600))) + "".join(random.Random(number(body)).sample(AWKWARD, 5))
        return json.dumps(
            {"why": opening, "a": dice.choice([1, 1, 7]), "b": dice.choice([2, 2, 7])}, ensure_ascii=False
        )

    compared(endpoint(model), "old", "new", "other", suite="cases", repeats=2)
    stored = sql("FROM trials ORDER BY case_id, repeat")
    passes = {(t["arm"], t["case_id"]): 0 for t in stored}
    for trial in stored:
        passes[trial["arm"], trial["case_id"]] += trial["outcome"] == "pass"
    with opened(pitbird("report")) as page:
        address = page.url
        for case_id in {trial["case_id"] for trial in stored}:
            page.goto(f"{address}#case={case_id}")
            expect(page.locator(".case[open] b")).to_have_text(case_id)
            for at, arm in enumerate(("old", "new", "other")):
                ours = [t for t in stored if (t["arm"], t["case_id"]) == (arm, case_id)]
                texts = dict.fromkeys((t["answer"], t["diff"], t["detail"]) for t in ours)
                side = page.locator(".case[open] .sides > div").nth(at)
                for kind, column in zip(("reply", "diff", "detail"), zip(*texts, strict=True), strict=True):
                    assert side.locator(f"pre.{kind}").all_text_contents() == list(filter(None, column))
                assert ("the same as try 1" in side.inner_text()) == (len(texts) == 1)
                assert side.locator("pre.diff .bad").count() == 9 * sum(bool(diff) for _, diff, _ in texts)
                assert set(side.locator("mark").all_text_contents()) <= {"1", "2", "7"}
        lists = {
            "arm=other&show=lost": {c for (arm, c), n in passes.items() if arm == "other" and n < passes["old", c]},
            "arm=new&show=won": {c for (arm, c), n in passes.items() if arm == "new" and n > passes["old", c]},
            "arm=new&field=b": {
                t["case_id"] for t in stored if t["arm"] == "new" and not (t["fields"] or {}).get("b", 1)
            },
            "search=%22b%22%3A+7": {t["case_id"] for t in stored if '"b": 7' in t["answer"]},
        }
        for view, expected in lists.items():
            page.goto(f"{address}#{view}")
            expect(page.locator("#count")).to_contain_text(f"{len(expected)} of 18")
            assert set(page.locator(".case > summary b").all_text_contents()) == expected != set()
        assert page.locator("td", has_text="t49").count() == 2  # its failures, and its route


def test_a_comparison_suite(pitbird, endpoint):
    server, _ = endpoint(by_name), numbered_cases(40)
    for candidate in ("new-2", "newer", "new-2"):
        compared(server, "old", candidate)
    with opened(pitbird("report", "cases")) as page:
        rows = [row.split("\t") for row in page.locator("tbody tr").all_inner_texts()]
        assert [(row[0], row[1], row[2], row[5]) for row in rows] == [
            ("1. old", "100% of 40", "$0.075", "the baseline"),
            ("2. newer", "100% of 40", "$0.015", "promote against old"),
            ("3. new-2", "50% of 40", "$0.015", "reject against old"),
        ]
        page.get_by_text("2 runs").click()
        expect(page.locator("details[open]")).to_contain_text("Failures: 20 wrong_answer")
    assert "Failures" in Path(pitbird("report", "cases", "--out", "a.md").out.strip()).read_text()
