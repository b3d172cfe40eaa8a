"""The page in Chromium, with a real console process and real servers."""

import json
import re
import signal

import anyio
from playwright.async_api import expect

from quackd_mcp.bodies.arm.backends.virtual.bus import VirtualBus, example_calibration
from quackd_mcp.contract import wire
from quackd_mcp.executor.latch_store import LATCHES
from tests.support.arm import flags
from tests.support.commands import QUACKD, call, clear_to_move, quackd, stdio_client
from tests.support.console import PHONE, console, needs_chromium, page_at, press
from tests.support.ducks import duck_text
from tests.support.remote import http_client, http_server, new_token
from tests.support.watching import journal, moving, until

pytestmark = needs_chromium

MARKUP = '<img src=x onerror="document.title=1"><b>sure</b>'
PICTURE = "canvas => canvas.toDataURL()"


def answers():
    return [row["yes"] for row in journal() if row["kind"] == "answer"]


async def centre(locator):
    box = await locator.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


async def test_an_operator_watches_stops_resumes_approves_and_denies(browser):
    with console("--no-open") as served:
        async with (
            stdio_client(robot="lerobot:mujoco", mode="legacy") as client,
            page_at(browser, served.url, {"viewport": {"width": 1280, "height": 1400}}) as page,
        ):
            await call(client, "start_task", duck=duck_text(["move_joints", "gripper"], ["gripper"]))
            await a_models_markup_stays_text(client, page)
            await stop_ends_a_move_that_the_drawing_follows(client, page)
            await an_approval_covers_one_call_and_a_denial_none(client, page)
            await approve_takes_no_press_that_was_aimed_before_it_settled(client, page)
            assert "#" not in page.url
            await page.reload()
            await expect(page.locator("#headline")).to_have_text("Halted")


async def a_models_markup_stays_text(client, page):
    await call(client, "assess_task", verdict="uncertain", reason=f"{MARKUP}\u200b")
    await expect(page.locator(".words")).to_contain_text(MARKUP + r"\u{200b}")
    await expect(page.locator("#journal")).to_contain_text("<b>sure</b>")
    assert await page.locator("main img, main b:text-is('sure')").count() == 0
    await press(page.locator(".approve"))
    await until(lambda: answers() == [True])


async def stop_ends_a_move_that_the_drawing_follows(client, page):
    drawing = page.locator("#drawing canvas")
    await expect(drawing).to_be_visible()
    await expect(page.locator("#camera figcaption")).to_have_text("Camera of lerobot:mujoco")
    before = await drawing.evaluate(PICTURE)
    async with moving(
        client, meta={wire.PROGRAM: {"code": f"state()\nmove_joints()  # {MARKUP}", "line": 2}}
    ) as results:
        await expect(page.locator("#program .running [aria-current]")).to_have_text(f"move_joints()  # {MARKUP}")
        await expect(page.locator("#headline")).to_have_text("Moving")
        await expect(page.locator("#control")).to_contain_text(re.compile(r"\(stdio\).*test: A test\..*1 of \d+ steps"))
        await expect(page.locator("tr", has_text="shoulder_pan").locator("td").first).to_have_text(
            re.compile(r"^[2-9]")
        )
        await page.locator("#stop").click()
    assert results[0]["gate"] == "stopped"
    await expect(page.locator("#notice")).to_contain_text("still")
    await expect(page.locator("#program-line")).to_have_text("last at line 2")
    await expect(page.locator("table").first).to_contain_text("heat (°C)")
    with anyio.fail_after(20):
        while await drawing.evaluate(PICTURE) == before:  # noqa: ASYNC110
            await anyio.sleep(0.1)
    assert (await call(client, "gripper"))["gate"] == "halted"
    await expect(page.locator("#program")).to_be_hidden()
    await press(page.get_by_role("button", name="Resume"))
    await expect(page.locator("#headline")).to_have_text("Ready")


async def an_approval_covers_one_call_and_a_denial_none(client, page):
    assert "waiting in the console" in (await call(client, "gripper", open=True))["summary"]
    assert json.loads(await page.locator(".question pre").inner_text()) == {"open": True}
    await press(page.locator(".approve"))
    await expect(page.locator(".question")).to_have_count(0)
    assert [(await call(client, "gripper", open=True)).get("gate") for _ in range(2)] == [None, "confirm"]
    await press(page.locator(".deny"))
    await expect(page.locator(".question")).to_have_count(0)
    assert "refused" in (await call(client, "gripper", open=True))["summary"]


async def approve_takes_no_press_that_was_aimed_before_it_settled(client, page):
    for wanted in (True, False):
        await call(client, "gripper", open=wanted)
    approve = page.locator(".approve")
    await expect(approve.nth(1)).to_be_enabled()
    await expect(page.locator(".deny").first).to_be_enabled()
    # The second question slides into the place of the first, under a finger that is about to land there.
    await page.mouse.move(*await centre(approve.first))
    await page.evaluate(
        """() => new Promise((done) => {
            const list = document.getElementById("questions");
            new MutationObserver((_, watch) => {
                watch.disconnect();
                const slid = list.querySelector(".approve");
                slid.dispatchEvent(new PointerEvent("pointerdown"));
                slid.dispatchEvent(new MouseEvent("click", {detail: 1}));
                done();
            }).observe(list, {childList: true});
            list.querySelector(".deny").click();
        })"""
    )
    # Nor does a press count that began too early and is held until the button is ready.
    await expect(approve).to_be_enabled()
    await approve.dispatch_event("click", {"detail": 1})
    # Space stops, even with the focus on Approve.
    await approve.focus()
    await page.keyboard.press("Space")
    await expect(page.locator("#headline")).to_have_text("Halted")
    assert answers() == [True, True, False, False]


async def test_a_phone_shows_a_lost_connection_and_stop_gets_past_a_frozen_server(browser):
    token = new_token("desk")
    with console("--no-open") as served, http_server() as spare, http_server() as used:
        async with page_at(browser, served.url, PHONE) as page, http_client(used.url, token) as client:
            headline, notice = page.locator("#headline"), page.locator("#notice")
            await clear_to_move(client)
            await expect(page.locator("[aria-current=true]")).to_have_text("lerobot:mock: Ready")
            await expect(page.locator("#stop")).to_be_in_viewport(ratio=1)

            used.process.send_signal(signal.SIGSTOP)
            await expect(headline).to_have_text("Not answering", timeout=5000)
            # More presses than a browser has connections, so any that were held open would block the last.
            for _ in range(8):
                async with page.expect_response("**/api/stop", timeout=3000):
                    await page.locator("#stop").tap()
            await expect(page.locator("nav")).to_contain_text("(spare): Halted", timeout=4000)
            await expect(notice).to_contain_text("No halt has been read back")
            await expect(notice).to_contain_text("NOT EVERY HALT")
            await page.reload()
            await expect(headline).to_have_text("Halt not read back")
            used.process.kill()
            await expect(headline).to_have_text("Halted")
            spare.process.kill()
            await expect(headline).to_have_text("No server is running")
            await page.keyboard.press("Escape")
            await expect(notice).to_contain_text("NOTHING WAS STOPPED")

            with http_server():
                await expect(headline).to_have_text("Not in use")
                served.process.send_signal(signal.SIGSTOP)
                await expect(headline).to_have_text("Connection lost", timeout=8000)
                served.process.kill()
                await page.locator("#stop").tap()
                await expect(notice).to_contain_text("THE STOP WAS NOT CONFIRMED")


async def test_an_unplugged_arm_is_a_fault_and_its_unread_halt_outlives_its_server(browser, tmp_path):
    with VirtualBus(tmp_path / "port", example_calibration()) as bus, console("--no-open") as served:
        assert quackd("robot", "add", "left-arm", "lerobot:real", *flags(bus)).returncode == 0
        async with page_at(browser, served.url) as page:
            headline = page.locator("#headline")
            async with stdio_client(robot="left-arm") as client:
                await call(client, "report_state")
                await expect(headline).to_have_text("Ready")
                await expect(page.locator("#drawing figcaption")).to_have_text("Drawing of left-arm")
                bus.unplug()
                await expect(headline).to_have_text("Fault")
                await expect(page.locator("#detail")).to_contain_text("left-arm")
                await expect(page.locator("#drawing canvas")).to_have_css("filter", "grayscale(1)")
                await page.locator("#stop").click()
                await expect(headline).to_have_text("Halt not read back")
            async with page_at(browser, served.url, PHONE) as phone:
                await expect(phone.locator("#headline")).to_have_text("Halt not read back")
                await expect(phone.locator(".attention")).to_contain_text("No server is running")
                await press(phone.get_by_role("button", name="Resume left-arm"))
                await expect(headline).to_have_text("No server is running")
                await expect(page.locator("#notice.bad")).to_be_hidden()
    assert not any(latch.halted for latch in LATCHES.read().robots)


async def test_stopping_a_pilot_shows_its_program_and_leaves_no_traceback_or_advice_to_resume(browser, tmp_path):
    command = [*QUACKD, "pilot", "arm-stack", "--llm=fake", "--robot=lerobot:mujoco"]
    with console("--no-open") as served:
        async with page_at(browser, served.url) as page, await anyio.open_process(command, cwd=tmp_path) as pilot:
            await expect(page.locator("#program .running [aria-current]")).to_contain_text("pick(")
            await expect(page.locator("#camera canvas")).to_be_visible()
            await page.keyboard.press("Escape")
            said = b"".join([chunk for pipe in (pilot.stderr, pilot.stdout) async for chunk in pipe]).decode()
            await expect(page.locator("#headline")).to_have_text("No server is running")
    assert "halted by the operator" in said
    assert not re.search("Traceback|ASGI|quackd resume", said), said
