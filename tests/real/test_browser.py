"""Each kind of report, in Chromium."""

import asyncio
import shutil
from contextlib import contextmanager
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.endpoint import TOOL
from tests.helpers import HOSTILE, hostile_run, results_csv, write, write_cases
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
        page.set_viewport_size({"width": 420, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= 420
    assert noise == []


def test_a_comparison(pitbird, endpoint):
    for _ in range(2):
        hostile_run(pitbird, endpoint)
    with opened(pitbird("report")) as page:
        expect(page.locator("main h2").first).to_contain_text("new against old")
        rows = page.locator("#grid tbody button")
        expect(rows).to_have_count(24)
        page.select_option("#show", "flipped")
        expect(rows).to_have_count(5)
        page.select_option("#tag", "<b>odd")
        expect(rows).to_have_count(2)
        page.select_option("#tag", "")
        page.fill("#search", "PWNED")
        expect(rows).to_have_count(1)
        rows.focus()
        page.keyboard.press("Enter")
        expect(page.locator("#grid")).to_contain_text(HOSTILE[0])
        page.locator("summary").nth(1).click()
        expect(page.locator("details[open]")).to_have_count(2)
        for heading in ("The shape of the failures", "Consistency", "Routing table"):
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
        expect(page.locator(".heat tbody tr").first.locator("td").last).to_have_text("3")
    with opened(pitbird("report")) as page:
        page.locator("#grid tbody button").first.click()
        expect(page.locator("#grid")).to_contain_text("imported")


def test_a_shadow_run_and_a_rollout(pitbird, endpoint):
    rig = Rig(endpoint)
    traffic = write_cases({"prompt": f"Refund {n}", "tools": [TOOL]} for n in range(120))
    pitbird("shadow", traffic, "--client", "blind", status=3)
    with opened(pitbird("report")) as page:
        expect(page.locator(".verdict")).to_contain_text("hidden_truncation")
        page.click("#more")
        expect(page.locator("#grid tbody button")).to_have_count(100)
        page.select_option("#reason", "silent_fallback")
        page.locator("#grid tbody button").first.click()
        expect(page.locator("#grid")).to_contain_text('refund({"order"')

    async def traffic():
        async with rig.serving("canary"):
            await rig.traffic(60)

    asyncio.run(traffic())
    with opened(pitbird("report", "chat")) as page:
        expect(page.locator("[aria-current]")).to_contain_text("canary")
        expect(page.locator(".verdict table")).to_contain_text("disagreement")
