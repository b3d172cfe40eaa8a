"""Picking, placing and stacking, judged by the simulator's own object positions.

Each trial scatters two 3 cm cubes at any yaw, 14 to 25 cm from the pan axis and up to 60 degrees to either side, and
goes through the server's gates in virtual time. A pick-and-place counts when the cube ends within 1 cm of a third
random spot. A stack counts when, three seconds later, one cube still lies level on the other. A false success is a
trial in which every call said ok and the judge disagrees. Times are on the simulator's clock, which stands
still while the server plans. The code was developed on seeds below 1,000.
"""

import math
from functools import partial
from statistics import median

import anyio

from quackd_mcp.bodies.arm.backends.sim.scene import SceneEntry, lay_out
from quackd_mcp.bodies.arm.models.catalogue import SO101
from tests.benchmarks.rows import Row
from tests.support.sim import simulated

SEEDS = range(51_000, 51_100)
SIDE_M = 0.03


def scattered(seed):
    """Two cubes, and a free spot for one of them."""
    *cubes, spot = lay_out(
        SO101,
        [SceneEntry(name="cube"), SceneEntry(name="blue_cube", colour="blue"), SceneEntry(name="spot")],
        seed,
        "a trial",
    )
    return cubes, spot.box.centre


async def pick_and_place(seed, make=simulated, times_s=None):
    """Whether the arm said that it had done it, and whether it had."""
    cubes, spot = scattered(seed)
    async with make(cubes) as arm:
        said = (await arm("pick", target="red cube")).ok and (await arm("place", x=spot[0], y=spot[1])).ok
        if times_s is not None:
            times_s.append(arm.body.now())
        await arm.body.arm.dwell(3)
        return said, math.dist(arm.where("cube"), spot) <= 0.01


async def stack(seed, make=simulated):
    async with make(scattered(seed)[0]) as arm:
        said = (await arm("pick", target="red cube")).ok and (await arm("place", target="blue cube")).ok
        await arm.body.arm.dwell(3)
        top, bottom = arm.where("cube"), arm.where("blue_cube")
        return said, abs(top[2] - 1.5 * SIDE_M) < 0.002 and math.dist(top[:2], bottom[:2]) < SIDE_M / 2


def measure(peer):
    false_successes, times_s = 0, []
    timed = partial(pick_and_place, times_s=times_s)
    for trial, figure, least in ((timed, "pick-and-places within 1 cm", 98), (stack, "stacks that stand", 90)):
        results = [anyio.run(trial, seed) for seed in SEEDS]
        false_successes += sum(said and not done for said, done in results)
        yield Row(f"Random {figure}, from the scene", sum(done for _, done in results), "of 100", at_least=least)
    yield Row("A pick-and-place from the folded pose, median", median(times_s), "simulated s", at_most=6)
    yield Row("Failures reported as success, from the scene", false_successes, "of 200", at_most=0)
