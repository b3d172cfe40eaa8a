"""A blank is never taken for an order to let go, and a read that renames things is not open to everyone."""

import pytest

from quackd_mcp.bodies.arm.backends.mock import MockServos
from quackd_mcp.bodies.arm.body import ArmBody
from quackd_mcp.bodies.arm.models.catalogue import SO101
from quackd_mcp.bodies.registry import make_body
from quackd_mcp.bodies.seam import Setup
from quackd_mcp.executor.executor import Executor
from quackd_mcp.executor.server_state import ServerState
from tests.support.commands import call, clear_to_move, on_asyncio
from tests.support.relay import host
from tests.support.rig import ANN, BEN, WATCHER

pytestmark = on_asyncio


class WithSomethingInTheJaws(MockServos):
    def write(self, goal, speed):
        super().write((*goal[:5], max(goal[5], 30)), speed)


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        ("gripper", {"open": ""}),
        ("gripper", {"open": None}),
        ("place", {"target": " "}),
        ("place", {"target": None, "x": "", "y": "null"}),
        ("run_program", {"code": "pad = None\nplace(pad)"}),
    ],
)
async def test_blank_arguments_do_not_drop_what_is_held(tool, arguments):
    async with host(ArmBody(Setup("lerobot:mock", "arm"), WithSomethingInTheJaws(SO101))) as client:
        await clear_to_move(client)
        assert (await call(client, "gripper", open=""))["ok"], "with empty jaws a blank can drop nothing"
        assert (await call(client, "gripper", open=False))["state"]["holding"]
        result = await call(client, tool, **arguments)
        assert result["state"]["holding"] and "blank" in result["summary"]
        assert not (await call(client, "place"))["state"]["holding"]


async def test_only_a_client_that_could_move_the_robot_may_rename_things():
    executor = Executor(ServerState(make_body(Setup("lerobot:mujoco", "sim"))))

    async def gate(client, tool="locate", **arguments):
        return (await executor.call(client, tool, arguments)).result.gate

    assert await gate(WATCHER, target="red cube", name="bin") == "allowlist"
    await gate(ANN, "start_task", goal="Tidy up.")
    assert await gate(BEN, target="red cube", hollow=True) == "lease"
    assert [await gate(WATCHER, target="red cube"), await gate(ANN, target="red cube", name="bin")] == [None, None]
    await executor.server.body.close()
