"""A real console process, and pages in Chromium."""

import shutil
import subprocess
from contextlib import asynccontextmanager, contextmanager

import pytest
from playwright.async_api import async_playwright, expect

from tests.support.commands import QUACKD
from tests.support.remote import Served

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
needs_chromium = pytest.mark.skipif(not CHROMIUM, reason="Chromium is not on PATH")
expect.set_options(timeout=20_000)

DESKTOP = {"viewport": {"width": 1280, "height": 900}}
PHONE = {"viewport": {"width": 390, "height": 844}, "has_touch": True, "is_mobile": True}


@contextmanager
def console(*flags):
    """Its `url` is the printed link."""
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([*QUACKD, "console", *map(str, flags)], text=True, **pipes) as process:
        try:
            link = process.stdout.readline().strip()
            assert link, process.stderr.read()
            yield Served(link, process)
        finally:
            process.kill()


@pytest.fixture(scope="module")
def anyio_backend():
    """Import it with `browser`, which needs one event loop for the whole module."""
    return "asyncio"


@pytest.fixture(scope="module")
async def browser(anyio_backend):
    async with async_playwright() as playwright, await playwright.chromium.launch(executable_path=CHROMIUM) as launched:
        yield launched


@asynccontextmanager
async def page_at(browser, link, screen=DESKTOP):
    """It fails on an error in the page's scripts, on what its security policy blocks, and if it is too wide."""
    async with await browser.new_context(**screen) as context:
        page, logged = await context.new_page(), []
        page.on("pageerror", lambda error: logged.append(str(error)))
        page.on("console", lambda message: logged.append(message.text))
        await page.goto(link)
        yield page
        assert not [line for line in logged if "Failed to load resource" not in line]
        assert await page.evaluate("document.documentElement.scrollWidth") == page.viewport_size["width"]


async def press(button):
    """For a guarded button. Playwright's own waiting scrolls the page, and a button that has moved takes no press."""
    await button.evaluate("node => node.scrollIntoView({block: 'center'})")
    await button.page.wait_for_timeout(150)
    await expect(button).to_be_enabled()
    await (button.tap() if button.page.viewport_size == PHONE["viewport"] else button.click())
