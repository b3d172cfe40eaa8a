"""`lerobot:real` behind a real stdio server, on the virtual bus with wire time. No physical servo is involved.

The identified servos and MuJoCo are behind the bus. Stop: from just before the client sends `stop`, at a random moment
of a path with `via` at top speed, to the arrival on the bus of the last goal. SIGKILL: how far any joint turns after a
kill at such a moment. Beats: sixty `move_joints` calls of 1 s, each sent when the last is answered, by the client's
clock. Idle: the server's CPU time over five seconds while the arm holds. The peer is left out, since its real backend
needs LeRobot and torch.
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
from quackd_mcp.bodies.arm.backends.virtual.bus import example_calibration
from quackd_mcp.bodies.arm.backends.virtual.physical import PhysicalBus
from quackd_mcp.bodies.arm.models.catalogue import SO101
from quackd_mcp.console.client import running_servers
from tests.benchmarks.rows import Row
from tests.support.arm import flags, written
from tests.support.commands import call, clear_to_move, stdio_client
from tests.support.paths import beat

STOPS, KILLS, IDLE_S = 30, 8, 5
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
            side = -1 if start > 0 else 1
            via = [{"shoulder_pan": start + side * 25 * n, "elbow_flex": 10 * (-1) ** n} for n in (1, 2, 3)]
            await call(client, "move_joints", positions={"shoulder_pan": side * 100}, via=via, duration_s=0.2)

    async with anyio.create_task_group() as group:
        group.start_soon(swing)
        with anyio.fail_after(10):
            while abs(bus.pose()[0] - start) < 25:  # noqa: ASYNC110
                await anyio.sleep(0.01)
        await anyio.sleep(CHANCE.uniform(0, 0.6))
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
        Row("real arm: stop sent to last goal written, median", median(waits), "ms", at_most=10),
        Row(f"real arm: stop sent to last goal written, worst of {STOPS}", max(waits), "ms"),
        Row("real arm: goals a second in a move", len(gaps) / sum(gaps), "Hz", at_least=50),
        Row("real arm: idle server", idle, "% of a core", at_most=15),
    ]


async def kills(bus):
    turned = []
    for _ in range(KILLS):
        async with serving(bus) as (client, process), at_top_speed(client, bus):
            process.kill()
            killed_at = bus.pose()
            await anyio.sleep(0.9)
            turned.append(max(abs(after - before) for before, after in zip(killed_at, bus.pose(), strict=True)))
    return Row(f"real arm: motion after SIGKILL in mid-path, worst of {KILLS}", max(turned), "degrees", at_most=5)


async def beats(bus):
    async with serving(bus) as (client, _):
        await call(client, "move_joints", positions=beat(1))
        began = time.monotonic()
        for number in range(60):
            assert (await call(client, "move_joints", positions=beat(number), duration_s=1))["ok"]
        error = abs(time.monotonic() - began - 60) / 0.6
    return Row("real arm: sixty one-second beats as separate calls, error", error, "%", at_most=1)


def measure(peer):
    with (
        TemporaryDirectory() as folder,
        patch.dict(os.environ, QUACKD_HOME=folder),
        PhysicalBus(Path(folder) / "port", example_calibration(), SO101, pose=(*SO101.home_deg, 100)) as bus,
    ):
        bus.wire_time = True
        yield from anyio.run(stops, bus)
        yield anyio.run(kills, bus)
        yield anyio.run(beats, bus)
