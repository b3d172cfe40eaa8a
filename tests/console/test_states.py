"""What the page says of each state of a robot, and what its buttons reach. The robots are puppets in this process."""

from contextlib import asynccontextmanager
from dataclasses import replace
from types import SimpleNamespace

import anyio
import pytest
from playwright.async_api import expect

from quackd_mcp.common.listen import Listen, Listener
from quackd_mcp.console.app import Console
from quackd_mcp.console.channel import OperatorChannel
from quackd_mcp.contract.routines import ROUTINES, Routine
from quackd_mcp.executor import operator
from tests.support.console import DESKTOP, PHONE, needs_chromium, page_at, press
from tests.support.ducks import duck_text
from tests.support.rig import PILOT, Rig

pytestmark = needs_chromium

GREEN = "rgb(20, 117, 63)"
# Notes every headline that the page shows from now on.
WATCH_HEADLINE = """() => {
    const headline = document.getElementById("headline");
    window.headlines = [];
    new MutationObserver(() => headlines.push(headline.textContent)).observe(headline, {childList: true});
}"""


@asynccontextmanager
async def bench(browser, screen=DESKTOP, contract=None):
    """`left` and `right`, each with a server that a client has called, and the page once it shows them."""
    listener = Listener(Listen(http="127.0.0.1:0"))
    async with anyio.create_task_group() as group:
        rigs = {"left": Rig(contract), "right": Rig(contract)}
        for side, rig in rigs.items():
            rig.body.setup = replace(rig.body.setup, name=f"{side}-arm")
            (channel := OperatorChannel(rig.executor)).publish()
            group.start_soon(channel.serve)
            await rig.call("look")
        group.start_soon(listener.serve, Console("secret", group))
        async with page_at(browser, f"{listener.url}/#secret", screen) as page:

            async def says(headline, robot):
                await expect(page.locator("#headline")).to_have_text(headline)
                await expect(page.locator("#detail b")).to_have_text(robot)
                green = await page.locator("#headline").evaluate("node => getComputedStyle(node).color") == GREEN
                assert green == (headline == "Ready")

            await expect(page.locator("nav .ready")).to_have_count(2)
            yield SimpleNamespace(**rigs, page=page, url=listener.url, says=says, group=group)
        group.cancel_scope.cancel()


@pytest.mark.parametrize("screen", [DESKTOP, PHONE], ids=["desktop", "phone"])
async def test_the_headline_is_the_worst_state_of_any_robot_and_names_it(browser, screen):
    contract = duck_text(["go", "leap", "look"], abort_when=["Battery below 15%"], budgets={"max_steps": 3})
    async with bench(browser, screen, contract) as at:
        left, right, page = at.left, at.right, at.page
        await page.get_by_role("button", name="left-arm: Ready").click()
        await left.cleared()
        await expect(page.locator("#control")).to_contain_text("Verdictfeasible")

        right.body.battery = 5
        await at.says("Aborted", "right-arm")
        right.body.fault = "The cable is out."
        await at.says("Fault", "right-arm")
        right.body.battery = right.body.fault = None
        await right.call("assess_task", verdict="uncertain", reason="A hand is near.")
        await at.says("Waiting for you", "right-arm")
        right.answer(False)
        await at.says("Not cleared to move", "right-arm")
        await expect(page.locator(".attention")).to_contain_text("A hand is near.")

        await operator.stop(left.server)
        await at.says("Halted", "left-arm")
        at.group.start_soon(operator.command, left.server, "park", {"how": "slowly"})
        await at.says("Moving", "left-arm")
        await expect(page.locator("#detail")).to_contain_text("park, for the operator")
        left.body.arrive.set()
        await operator.resume(left.server)

        await right.call("assess_task", verdict="uncertain", reason="The hand has gone.")
        right.answer(True)
        async with right.moving():
            await at.says("Moving", "right-arm")
            right.body.arrive.set()
        await right.call("go")
        await at.says("Budget spent", "right-arm")
        await operator.resume(right.server)
        await expect(page.locator("#headline")).to_have_css("color", GREEN)


async def test_a_button_acts_on_the_robot_that_it_names_and_one_that_cannot_resume_blocks_none(browser):
    async with bench(browser, contract=duck_text(["go", "look"])) as at:
        left, right, page = at.left, at.right, at.page
        await operator.stop(left.server)
        await page.get_by_role("button", name="right-arm: Ready").click()
        await press(page.get_by_role("button", name="Refill the budget of right-arm"))
        await expect(page.locator("#control")).to_contain_text("0 of")
        assert left.server.halted

        right.server.close("a fault in the robot's driver", "it failed")
        await expect(page.locator(".attention", has_text="right-arm")).to_contain_text("starting the server again")
        await expect(page.get_by_role("button", name="Resume")).to_have_text(["Resume left-arm"])
        await press(page.get_by_role("button", name="Resume"))
        await at.says("Halted", "right-arm")
        assert not left.server.halted


async def test_cards_name_their_robots_a_double_click_answers_one_and_a_dead_clients_goes(browser):
    async with bench(browser) as at:
        page, cards = at.page, at.page.locator(".question")
        for count, rig in enumerate((at.left, at.right), 1):
            await (await rig.cleared(PILOT)).call("leap", PILOT)
            await expect(cards).to_have_count(count)
        await expect(cards.locator("b")).to_have_text(["left-arm: leap", "right-arm: leap"])
        assert "on right-arm?" in at.right.reply.question.text

        deny = page.locator(".deny").first
        await expect(deny).to_be_enabled()
        box = await deny.bounding_box()
        await deny.click()
        await expect(cards).to_have_count(1)
        await page.mouse.click(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
        await expect(deny).to_be_enabled()
        assert [rig.reply.question.answer for rig in (at.left, at.right)] == [False, None]

        at.right.time += 3
        await expect(cards).to_have_count(0)
        at.right.server.heard(PILOT)
        await expect(cards).to_have_count(1)

        await at.right.call("start_task", PILOT, goal="Lift the table.")
        await at.right.call("assess_task", PILOT, verdict="infeasible", reason="It is too heavy.")
        await at.says("Not cleared to move", "right-arm")
        at.right.time += 3
        await at.says("Ready", "left-arm, right-arm")


async def test_a_long_doubt_is_shown_once_with_approve_on_a_phones_screen_and_a_question_takes_words(browser):
    async with bench(browser, PHONE) as at:
        page, card = at.page, at.page.locator(".question")
        reason = "The mug may be heavier than it looks. " * 60
        await at.left.call("assess_task", verdict="uncertain", reason=f"{reason}Truly.")
        await expect(card.locator(".approve")).to_be_in_viewport(ratio=1)
        assert (await card.inner_text()).count("Truly.") == 1
        await press(card.locator(".approve"))
        await expect(card).to_have_count(0)

        await at.right.call("ask_person", question="Which <b>cube</b>?")
        await expect(card).to_contain_text("Which <b>cube</b>?")
        await card.locator("input").press_sequentially("the red one")
        await press(card.get_by_role("button", name="Send"))
        await expect(card).to_have_count(0)
        assert (await at.right.call("ask_person", question="Which <b>cube</b>?")).data == {"answer": "the red one"}

        await at.right.call("ask_person", question="And then?")
        await card.locator("input").press("Escape")
        await expect(card).to_have_count(0)
        await expect(page.locator(".resume")).to_have_count(2)


async def test_a_slow_network_a_sleeping_tab_and_a_reopened_page_raise_no_alarm(browser):
    async with bench(browser, PHONE) as at:
        page, browser_tools = at.page, await at.page.context.new_cdp_session(at.page)
        await page.evaluate(WATCH_HEADLINE)
        slow = {"offline": False, "latency": 900, "downloadThroughput": -1, "uploadThroughput": -1}
        await browser_tools.send("Network.enable")
        await browser_tools.send("Network.emulateNetworkConditions", slow)
        for _ in range(3):
            await page.wait_for_event("response", lambda response: response.url.endswith("api/view"))
        assert await page.evaluate("headlines") == []

        # The debugger stops the page's scripts as a browser does to a tab in the background.
        await browser_tools.send("Debugger.enable")
        await browser_tools.send("Debugger.pause")
        await anyio.sleep(4.5)
        await browser_tools.send("Debugger.disable")
        for _ in range(2):
            await page.wait_for_event("response", lambda response: response.url.endswith("api/view"))
        await expect(page.locator("#headline")).to_have_text("Ready")
        assert set(await page.evaluate("headlines")) <= {"Connecting", "Ready"}

        await page.goto("about:blank")
        await browser_tools.send("Network.emulateNetworkConditions", slow | {"latency": 0})
        await anyio.sleep(1.6)
        async with page.expect_response("**/api/view") as first:
            await page.goto(at.url)
        assert [robot["conditions"][0]["title"] for robot in (await (await first.value).json())["robots"]] == [
            "Ready"
        ] * 2


async def test_an_old_link_leaves_a_good_secret_alone_and_a_wrong_one_says_so(browser):
    async with bench(browser) as at:
        await at.page.goto(f"{at.url}/#old")
        await at.page.locator("#stop").click()
        await at.page.reload()
        await expect(at.page.locator("#headline")).to_have_text("Halted")
        async with page_at(browser, f"{at.url}/#old", PHONE) as other:
            await expect(other.locator("#headline")).to_have_text("Wrong or old link")
            await other.goto(f"{at.url}/#secret")
            await expect(other.locator("#headline")).to_have_text("Halted")


async def test_a_warning_lasts_on_every_page_for_as_long_as_its_cause_and_no_longer(browser):
    async with bench(browser) as at:
        page, notice = at.page, at.page.locator("#notice.bad")
        await page.route("**/api/stop", lambda route: route.abort(), times=1)
        await page.locator("#stop").click()
        await expect(notice).to_contain_text("THE STOP WAS NOT CONFIRMED")
        for rig in (at.left, at.right):
            await operator.stop(rig.server)
        await expect(notice).to_be_hidden(timeout=5000)

        at.left.body.fault = "It still moves."
        await page.locator("#stop").click()
        await expect(notice).to_contain_text("NOT EVERY HALT")
        at.left.body.fault = None
        async with page_at(browser, f"{at.url}/#secret", PHONE) as phone:
            await expect(phone.locator("#headline")).to_have_text("Halt not read back")
            await expect(phone.locator(".attention.danger")).to_contain_text("left-arm")
            await phone.locator("#stop").tap()
        await expect(page.locator("#headline")).to_have_text("Halted")
        await expect(notice).to_be_hidden(timeout=2000)


async def test_an_approval_of_a_routine_covers_exactly_the_code_that_was_shown(browser):
    def save(code):
        with ROUTINES.update() as saved:
            saved.put(Routine(name="tidy", robot="puppet", description="Tidies <b>up</b>.", code=code))

    save(f"go(to=1)  # {'far ' * 60}\u202e\nlook()")
    async with bench(browser, PHONE) as at:
        page, card = at.page, at.page.locator(".routine")
        await card.locator("summary").tap()
        await expect(card.locator("li")).to_contain_text([r"far \u{202e}", "look()"])

        async def change_it_first(route):
            save("leap(to=9)")
            await route.continue_()

        await page.route("**/api/routines", change_it_first, times=1)
        await press(card.get_by_role("button", name="Approve this code"))
        await expect(page.locator("#notice")).to_contain_text("changed since it was shown")
        await expect(card.locator("button")).to_be_hidden()
        assert not ROUTINES.read().find("tidy").approved

        await page.locator("#notice").tap()
        await card.locator("summary").tap()
        await expect(card.locator("li")).to_have_text(["leap(to=9)"])
        for approved in (True, False):
            await press(card.locator("button"))
            await expect(card.locator(".tag")).to_have_text("approved" if approved else "not approved")
            assert ROUTINES.read().find("tidy").approved == approved
