"""A blank is never taken for an order to let go, and a read that renames things is not open to everyone."""

import pytest

from quackd_mcp.bodies.arm.backends.mock import MockServos
from quackd_mcp.bodies.arm.body import ArmBody
from quackd_mcp.bodies.arm.models.catalogue import SO101
from quackd_mcp.bodies.seam import Setup
from tests.support.commands import call, clear_to_move, on_asyncio
from tests.support.relay import host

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
