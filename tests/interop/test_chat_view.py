"""The robot's view in Chromium, inside the official MCP Apps bridge, before a real relay and MuJoCo."""

import os
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from pathlib import Path

import anyio
from mcp import Client, StdioServerParameters
from playwright.async_api import expect

from tests.interop.tools import needs_tools, node
from tests.support import console
from tests.support.commands import QUACKD, call, clear_to_move
from tests.support.console import needs_chromium, page_at
from tests.support.relay import SHOWS_APPS
from tests.support.watching import channel, moving

pytestmark = [needs_tools, needs_chromium]
anyio_backend, browser = console.anyio_backend, console.browser

HOST_SCRIPT = Path(__file__).with_name("app_host.mjs").read_text()
BUNDLE = """
const stdin = { contents: require("fs").readFileSync(0), resolveDir: process.cwd() };
console.log(require("esbuild").buildSync({ stdin, bundle: true, write: false }).outputFiles[0].text);
"""


@dataclass
class Chat:
    client: Client
    page: object
    tools: list
    made: list = field(default_factory=list)
    """The names of the tools that views have called."""
    queue: anyio.Lock = field(default_factory=anyio.Lock)

    async def call_server(self, params):
        self.made.append(params["name"])
        async with self.queue:
            pass
        return on_the_wire(await self.client.call_tool(params["name"], params["arguments"]))

    async def open_view(self, theme="light"):
        uri = await self.page.evaluate("pageOf", next(tool for tool in self.tools if tool["name"] == "assess_task"))
        (resource,) = (await self.client.read_resource(uri)).contents
        assert resource.mime_type == "text/html;profile=mcp-app"
        await self.page.evaluate("mount", {"html": resource.text, "tools": self.tools, "theme": theme})
        return self.page.frames[-1]


def on_the_wire(message):
    return message.model_dump(mode="json", by_alias=True, exclude_none=True)


@asynccontextmanager
async def chat_with(browser, robot):
    bundled = node("-e", BUNDLE, input=HOST_SCRIPT)
    assert bundled.returncode == 0, bundled.stderr
    words = [*QUACKD[1:], "relay", f"--robot={robot}", f"--env-file={os.devnull}"]
    relay = StdioServerParameters(command=QUACKD[0], args=words, env=dict(os.environ))
    async with (
        Client(relay, mode="legacy", **SHOWS_APPS) as client,
        page_at(browser, "about:blank", {"viewport": {"width": 720, "height": 700}}) as page,
    ):
        chat = Chat(client, page, [on_the_wire(tool) for tool in (await client.list_tools()).tools])
        await page.expose_function("callServer", chat.call_server)
        await page.add_script_tag(content=bundled.stdout)
        yield chat


async def test_the_view_follows_a_move_and_its_button_halts_until_the_operator_resumes(browser):
    async with chat_with(browser, "lerobot:mujoco") as chat:
        assert not [name for name in await chat.page.evaluate("modelsTools", chat.tools) if name.startswith("view_")]
        await clear_to_move(chat.client)
        view = await chat.open_view()
        headline, drawing = view.locator("#headline"), view.locator("#drawing img")
        await expect(headline).to_have_text("Ready")
        for picture in (drawing, view.locator("#camera img")):
            await expect(picture).to_be_visible()
            assert await picture.evaluate("image => image.decode().then(() => image.naturalWidth)") > 100
        at_rest = await drawing.get_attribute("src")
        async with moving(chat.client) as results:
            await expect(headline).to_have_text("Moving: move_joints")
            await expect(drawing).not_to_have_attribute("src", at_rest)
            await view.get_by_role("button", name="STOP").click()
        assert results[0]["gate"] == "stopped" and "Stop button" in results[0]["summary"]
        await expect(headline).to_have_text("Halted")
        await expect(view.locator("#stopped")).to_contain_text("Stopped: the arm is still")
        await clear_to_move(chat.client)
        assert (await call(chat.client, "gripper"))["gate"] == "halted"
        channel().post("/resume")
        await expect(headline).to_have_text("Ready")
        await expect(view.locator("#stopped")).to_be_hidden()
    assert set(chat.made) == {"view_watch", "view_halt"}


async def test_older_views_fold_away_and_a_host_that_holds_calls_back_is_not_hidden(browser):
    async with chat_with(browser, "lerobot:mock") as chat:
        older, newer = await chat.open_view(), await chat.open_view()
        await expect(older.locator("#headline")).to_have_text("Earlier view")
        await older.get_by_role("button", name="Show here").click()
        await expect(newer.locator("#headline")).to_have_text("Earlier view")
        await expect(older.locator("#headline")).to_have_text("Ready")
        async with chat.queue:
            await newer.get_by_role("button", name="STOP").click()
            await expect(newer.locator("#stopped")).to_contain_text("NOT CONFIRMED")
            await expect(older.locator("#headline")).to_have_text("No answer")
        await expect(older.locator("#headline")).to_have_text("Halted")
        assert await chat.page.evaluate("bridges[0].teardownResource({})") == {}
