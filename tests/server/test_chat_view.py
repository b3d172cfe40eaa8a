"""What the robot's view in a chat may and may not do. tests/interop has the page itself in a browser."""

import anyio
import pytest
from mcp import Client

from quackd_mcp.contract.chat_view import HALT, PAGE_URI, WATCH
from quackd_mcp.executor.lease import IDLE_LAPSE_S
from tests.support.chat import ASSESS
from tests.support.commands import call, clear_to_move
from tests.support.ducks import duck_text
from tests.support.relay import SHOWS_APPS, host, plan
from tests.support.runs import ChangingBody, InMemory, go
from tests.support.watching import journal


@pytest.fixture(params=["server", "relay"])
def connect(request):
    return host if request.param == "relay" else lambda robot, **options: Client(robot.open(), **options)


@pytest.mark.parametrize("mode", ["legacy", "auto"])
async def test_only_a_host_that_shows_apps_is_told_of_the_view(connect, mode):
    robot = InMemory(ChangingBody())
    async with connect(robot, mode=mode) as client:
        plain = (await client.list_tools()).tools
        assert PAGE_URI not in [resource.uri for resource in (await client.list_resources()).resources]
    async with connect(robot, mode=mode, **SHOWS_APPS) as client:
        ui = {tool.name: tool.meta["ui"] for tool in (await client.list_tools()).tools}
        assert "STOP" in (await client.read_resource(ui["assess_task"]["resourceUri"])).contents[0].text
    assert not [tool for tool in plain if "ui" in (tool.meta or {})]
    assert [name for name in ui if ui[name]["visibility"] == ["model"]] == [tool.name for tool in plain]
    assert [name for name in ui if "app" in ui[name]["visibility"]] == [WATCH, HALT]


async def test_watching_spends_no_step_keeps_no_lease_and_answers_no_question(connect):
    now = [0.0]
    robot = InMemory(ChangingBody(camera=True), clock=lambda: now[0])
    async with connect(robot, **SHOWS_APPS) as client:
        await call(client, "start_task", duck=duck_text(["go", "leap"], ["leap"]))
        await clear_to_move(client)
        before, rows = await call(client, "leap"), len(journal())
        for _ in range(3):
            assert robot.server.controller()
            now[0] += IDLE_LAPSE_S * 0.4
            await client.read_resource(PAGE_URI)
            seen = await call(client, WATCH, camera=True)
            assert seen["waiting"] and seen["picture"]["jpeg"]
        assert (robot.server.controller(), len(journal())) == (None, rows)
        await call(client, HALT)
        after = await call(client, "leap")
    assert (after["gate"], after["state"]["task"]["steps"]) == ("halted", before["state"]["task"]["steps"])


async def test_a_view_in_an_old_chat_does_not_open_a_real_robot():
    robot = InMemory(body := ChangingBody(camera=True))
    body.hardware, body.fault = True, "it was read"
    async with Client(robot.open()) as client:
        assert ((await call(client, WATCH, camera=True))["state"]["fault"], body.frames) == (None, 0)
        await call(client, "report_state")
        assert ((await call(client, WATCH, camera=True))["state"]["fault"], body.frames) == ("it was read", 1)


async def test_the_button_ends_a_whole_plan():
    async with host(body := ChangingBody()) as client, anyio.create_task_group() as group:
        group.start_soon(client.call_tool, "run_plan", plan(ASSESS, go(1, "slowly"), go(2)))
        await body.began.wait()
        assert not (await client.call_tool(HALT)).is_error
    assert (body.sent, body.driving) == ([1], False)
