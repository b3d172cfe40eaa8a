"""`lerobot:real` behind a real stdio server, on the virtual bus with wire time. No physical servo is involved.

Stop: from just before the client sends `stop`, at a random moment of a move at top speed, to the arrival on the bus of
the last goal. SIGKILL: how far the joint turns after a kill at top speed, with servos that trail their goals by 30 ms
and by 80 ms (about what LeRobot's gain gives with the maker's damping). Idle: the server's CPU time over five seconds
while the arm holds. The peer is left out, since its real backend needs LeRobot and torch.
"""

import os
import random
import time
from contextlib import asynccontextmanager, suppress
from itertools import pairwise
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from unittest.mock import patch

import anyio
import psutil
from mcp import MCPError

from quackd_mcp.bodies.arm.backends.real import registers as reg
from quackd_mcp.bodies.arm.backends.virtual.bus import VirtualBus, example_calibration
from quackd_mcp.console.client import running_servers
from tests.benchmarks.rows import Row
from tests.support.arm import flags, written
from tests.support.commands import call, clear_to_move, stdio_client

STOPS, KILLS, IDLE_S = 30, 4, 5
CHANCE = random.Random(3)


@asynccontextmanager
async def serving(bus):
    async with stdio_client(*flags(bus), robot="lerobot:real") as client:
        await clear_to_move(client)
        assert (await call(client, "gripper"))["ok"]
        ((server, _),) = running_servers()
        yield client, psutil.Process(server.pid)


@asynccontextmanager
async def at_top_speed(client, bus):
    start = bus.pose()[0]

    async def swing():
        with suppress(MCPError):
            await call(client, "move_joints", positions={"shoulder_pan": -100 if start > 0 else 100}, duration_s=0.2)

    async with anyio.create_task_group() as group:
        group.start_soon(swing)
        with anyio.fail_after(10):
            while abs(bus.pose()[0] - start) < 25:  # noqa: ASYNC110
                await anyio.sleep(0.01)
        await anyio.sleep(CHANCE.uniform(0, 0.1))
        yield


async def stops(bus):
    waits, gaps = [], []
    async with serving(bus) as (client, process):
        for _ in range(STOPS):
            bus.writes.clear()
            async with at_top_speed(client, bus):
                sent = time.monotonic()
                assert (await call(client, "stop"))["ok"]
            times = [at for at, _ in written(bus, reg.GOAL, 1)]
            waits.append((times[-1] - sent) * 1000)
            gaps += [after - before for before, after in pairwise(times[:-1])]
        before = sum(process.cpu_times()[:2])
        await anyio.sleep(IDLE_S)
        idle = (sum(process.cpu_times()[:2]) - before) / IDLE_S * 100
    return [
        Row("real arm: stop sent to last goal written, median", median(waits), "ms", at_most=25),
        Row(f"real arm: stop sent to last goal written, worst of {STOPS}", max(waits), "ms"),
        Row("real arm: goals a second in a move", len(gaps) / sum(gaps), "Hz", at_least=50),
        Row("real arm: idle server", idle, "% of a core", at_most=15),
    ]


async def kills(bus, lag_s):
    bus.servos[0].lag_s, turned = lag_s, []
    for _ in range(KILLS):
        async with serving(bus) as (client, process), at_top_speed(client, bus):
            process.kill()
            killed_at = bus.pose()[0]
            await anyio.sleep(0.7)
            turned.append(abs(bus.pose()[0] - killed_at))
    figure = f"real arm: motion after SIGKILL, servo lag {lag_s * 1000:.0f} ms, worst of {KILLS}"
    return Row(figure, max(turned), "degrees", at_most=5)


def measure(peer):
    with (
        TemporaryDirectory() as folder,
        patch.dict(os.environ, QUACKD_HOME=folder),
        VirtualBus(Path(folder) / "port", example_calibration()) as bus,
    ):
        bus.wire_time = True
        yield from anyio.run(stops, bus)
        for lag_s in (0.03, 0.08):
            yield anyio.run(kills, bus, lag_s)
