"""Inverse kinematics plus the path check, as `move_to` runs them before it moves.

Each goal is a random place over the table that the arm can reach, with the pitch left free, and each move starts where
the last one ended. A refusal counts too, with its search for the nearest reachable place. The second row fences the
table with 20 keep-out boxes. The server's memory is read after a pick and a place in real time, with pictures.
"""

import math
import random
import statistics
from contextlib import suppress
from time import perf_counter

import anyio
import psutil

from quackd_mcp.bodies.arm.models.catalogue import SO101
from quackd_mcp.bodies.arm.planning.kinematics import DOWN
from quackd_mcp.bodies.arm.planning.obstacles import CollisionWorld, Obstacle
from quackd_mcp.bodies.arm.planning.planner import Goal, Planner
from quackd_mcp.bodies.seam import Refused
from quackd_mcp.common.geometry import between
from tests.benchmarks.rows import Row
from tests.support.commands import call, clear_to_move, stdio_client

MOVES = 500
LIMITS = [(math.radians(low), math.radians(high)) for low, high in SO101.travel]


def fence():
    posts = ((0.55 * math.cos(step / 3), 0.55 * math.sin(step / 3)) for step in range(20))
    return tuple(Obstacle("a post", between((x, y, 0), (x + 0.03, y + 0.03, 0.3))) for x, y in posts)


def times_ms(around, straight=False, seed=50_000):
    dice, planner, times = random.Random(seed), Planner(LIMITS, around), []
    pose = [*map(math.radians, SO101.home_deg), 0.5]
    while len(times) < MOVES:
        place = SO101.tool_position([dice.uniform(*ends) for ends in LIMITS])
        if place[0] > 0.1 and place[2] > 0.02:
            began = perf_counter()
            with suppress(Refused):
                pose = planner.move_to(pose, Goal(place, DOWN, pose[4], straight=straight))[-1]
            times.append((perf_counter() - began) * 1000)
    return times


async def working_server_mb():
    before = set(psutil.Process().children())
    async with stdio_client(robot="lerobot:mujoco") as client:
        await clear_to_move(client)
        assert (await call(client, "pick", target="cube"))["ok"]
        assert (await call(client, "observe"))["ok"]
        assert (await call(client, "place", target="green_pad"))["ok"]
        (server,) = set(psutil.Process().children()) - before
        return server.memory_info().rss / 1e6


def measure(peer):
    plain = times_ms(CollisionWorld(SO101))
    yield Row("IK and path check, median", statistics.median(plain), "ms", at_most=5)
    yield Row("IK and path check, 95th percentile", statistics.quantiles(plain, n=20)[-1], "ms")
    fenced, straight = (
        times_ms(CollisionWorld(SO101, obstacles=fence())),
        times_ms(CollisionWorld(SO101), straight=True),
    )
    yield Row("IK and path check with 20 keep-out boxes, median", statistics.median(fenced), "ms")
    yield Row("IK and path check of a straight line, median", statistics.median(straight), "ms")
    yield Row(
        "Simulated arm's server after a pick, a picture and a place", anyio.run(working_server_mb), "MB", at_most=200
    )
