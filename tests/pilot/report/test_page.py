"""The report's page in Chromium."""

import pytest
from PIL import Image
from playwright.async_api import expect

from pilot.cli.report import report
from tests.support import console
from tests.support.console import DESKTOP, PHONE, needs_chromium, page_at
from tests.support.transcripts import HOSTILE, PROGRAM, RUN, end, shadow, start, write

pytestmark = needs_chromium
anyio_backend, browser = console.anyio_backend, console.browser

CUT_OFF_CELLS = """() => [...document.querySelectorAll("td, th")].filter((cell) => cell.checkVisibility()).filter(
    (cell) => cell.getBoundingClientRect().right > innerWidth || cell.scrollWidth > cell.clientWidth
).length"""


@pytest.fixture(scope="module")
def many_runs(tmp_path_factory):
    """The page for 500 runs, of which one failed."""
    folder = tmp_path_factory.mktemp("runs")
    for number in range(499):
        write(folder / f"20270102-1{number:05}-grip é", [start(duck=HOSTILE), *RUN[1:], *shadow("read", 0.9, True)])
    failed = folder / "20270102-100250-stack #1"
    outside = {"t": 3, "kind": "frame", "path": "../private.jpg"}
    write(failed, [start(goal="Stack the cubes."), *PROGRAM, outside, end(4, "failure", "The cube slipped.")])
    (failed / "frames").mkdir()
    for picture in (failed / "frames" / "0001.jpg", folder / "private.jpg"):
        Image.new("RGB", (640, 480), "red").save(picture)
    report(folder)
    return folder / "report.html"


@pytest.mark.parametrize("screen", [DESKTOP, PHONE], ids=["desktop", "phone"])
async def test_five_hundred_runs_lead_with_the_failure_which_tells_its_story(browser, many_runs, screen):
    async with page_at(browser, many_runs.as_uri(), screen) as page:
        await expect(page.locator(".failure")).to_be_in_viewport(ratio=1)
        await expect(page.locator(".totals")).to_have_text("1did not succeed499claimed success")
        assert await page.evaluate("document.documentElement.scrollHeight") < 4000
        await page.get_by_text("Its 499 runs").click()
        assert await page.evaluate(CUT_OFF_CELLS) == 0
        targets = await page.eval_on_selector_all(".setup td a", "links => links.map((link) => link.hash.slice(1))")
        assert sorted(targets) == sorted(await page.eval_on_selector_all(".run", "runs => runs.map((run) => run.id)"))

        await page.locator(".failure a").click()
        run = page.locator(".run:target")
        await expect(run.locator(".verdict")).to_have_text("failure: The cube slipped.")
        await expect(run.locator(".verdict")).to_be_in_viewport()
        for told in ("Stack the cubes.", "The cube looks light.", "failed it is held jaw 2", "the check failed"):
            await expect(run).to_contain_text(told)
        await expect(run.locator(".broken")).to_contain_text("<script>")
        await expect(run.locator("img")).to_have_js_property("naturalWidth", 320)
        assert (await page.title(), await page.locator("script").count()) == ("quackd report", 0)
        await run.locator("img").click()
        await expect(page.locator("img")).to_have_js_property("naturalWidth", 640)
        await page.go_back()
        await run.get_by_text("All 500 runs").click()
        await expect(page.locator(".failure")).to_be_visible()


async def test_one_run_is_shown_at_once_and_its_text_stays_text(browser, tmp_path, capsys):
    long_wait = {"t": 700, "kind": "llm", "latency_s": 654.321, "cost_usd": 12.3456}
    rows = [start(duck=HOSTILE), *RUN[1:-1], long_wait, *shadow("read", 0.9, True), end(987.654, checked_by="task")]
    write(tmp_path / "run", rows)
    report(tmp_path)
    report(*tmp_path.iterdir())
    assert "\x1b" not in (shown := capsys.readouterr().out)
    assert "[red]" in shown and "Do not switch it on yet" in shown
    async with page_at(browser, (tmp_path / "report.html").as_uri(), PHONE) as page:
        await expect(page.locator(".run .verdict")).to_have_text("success, checked by the task's verify")
        await expect(page.locator(".turns i")).to_have_class(["model", "plan", "stepper"])
        await expect(page.locator("svg circle")).to_have_count(1)
        assert await page.evaluate(CUT_OFF_CELLS) == 0
