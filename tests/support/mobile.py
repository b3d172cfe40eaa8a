"""An executor over one of the mobile robots."""

from contextlib import asynccontextmanager

import anyio

from quackd_mcp.bodies.registry import make_body
from quackd_mcp.bodies.seam import Setup
from quackd_mcp.common.options import RobotOptions
from quackd_mcp.executor.executor import Executor
from quackd_mcp.executor.server_state import ServerState
from tests.support.rig import ANN

MOBILE = ("microduck", "open_duck", "rosbridge", "xlerobot", "alohamini", "toddlerbot")


def body_of(spec, **options):
    return make_body(Setup(spec, "test", RobotOptions(**options)))


async def eventually(true, limit_s=20):
    with anyio.fail_after(limit_s):
        while not true():  # noqa: ASYNC110
            await anyio.sleep(0.002)


class Driver:
    """Call it with a tool and its arguments."""

    def __init__(self, body, yes):
        self.body, self.executor = body, Executor(ServerState(body, yes=yes))

    async def __call__(self, tool, **arguments):
        self.reply = await self.executor.call(ANN, tool, arguments)
        return self.reply.result

    async def must(self, tool, **arguments):
        result = await self(tool, **arguments)
        assert result.ok, result.summary
        return result

    @asynccontextmanager
    async def during(self, tool, started, **arguments):
        """Enters once `started()`, and yields the list that the call's result will be in afterwards."""
        results = []

        async def run():
            results.append(await self(tool, **arguments))

        async with anyio.create_task_group() as self.group:
            self.group.start_soon(run)
            await eventually(lambda: results or started())
            assert not results, results[0].summary
            yield results


@asynccontextmanager
async def driving(spec, yes=True, **options):
    driver = Driver(body_of(spec, **options), yes)
    try:
        await driver.must("assess_task", verdict="feasible", reason="a test")
        yield driver
    finally:
        driver.body.halt()
        await driver.body.close()
