"""Filling a tray, putting a pen in a cup and pushing a cube, judged by the simulator's own object positions.

Each trial goes through the server's gates in virtual time, makes every call once, and is judged three seconds after the
last. Things lie at random, at any yaw, 14 to 25 cm from the pan axis and up to 60 degrees to either side.

- Tray: three cubes, a battery, an eraser and a ball go onto a 12 by 16 cm tray. All six must lie on its floor.
- Cup: a round pen, 14 cm by 11 mm, lies flat. Its lower end must be on the floor of a cup 8 cm wide and tall.
- Push: a 3 cm cube must end upright with its centre on a 6 cm pad.

A false success is a trial in which every call said ok and the judge disagrees. The code was developed on seeds below
1,000.
"""

import math

import anyio

from quackd_mcp.bodies.arm.models.catalogue import SO101
from tests.benchmarks.rows import Row
from tests.support.sim import scene, simulated

SEEDS = range(50_000, 50_020)
FLOOR_M = 0.003
PEN = {"shape": "cylinder", "size": [0.14, 0.011, 0.011], "mass": 0.01, "colour": "blue"}
SIX = {
    "cube": {},
    "block": {"colour": "blue"},
    "die": {"size": 0.02, "colour": "yellow"},
    "battery": {"shape": "cylinder", "size": [0.05, 0.014, 0.014], "colour": "black"},
    "eraser": {"size": [0.04, 0.02, 0.012], "colour": "white"},
    "ball": {"shape": "sphere", "size": 0.025, "colour": "orange"},
}


def lies(arm, name):
    return next(thing.box for thing in arm.body.arm.servos.physics.world.things if thing.name == name)


async def carried(arm, name, target):
    return (await arm("pick", target=name)).ok and (await arm("place", target=target)).ok


async def fill_a_tray(seed, model=SO101, make=simulated):
    """Whether the arm said that it had done it, and whether it had."""
    async with make(scene(seed, model, tray={"shape": "tray", "colour": "green"}, **SIX), model=model) as arm:
        said = all([await carried(arm, name, "tray") for name in SIX])
        await arm.body.arm.dwell(3)
        tray = lies(arm, "tray")
        own = {name: tray.frame.inverse().point(arm.where(name)) for name in SIX}
        within = all(abs(x) < tray.half[0] and abs(y) < tray.half[1] for x, y, _ in own.values())
        return said, within and all(abs(arm.where(name)[2] - FLOOR_M - lies(arm, name).half[2]) < 0.002 for name in SIX)


async def pen_into_a_cup(seed, model=SO101, make=simulated):
    async with make(scene(seed, model, cup={"shape": "cup", "colour": "white"}, pen=PEN), model=model) as arm:
        said = await carried(arm, "pen", "cup")
        await arm.body.arm.dwell(3)
        pen, cup = lies(arm, "pen"), lies(arm, "cup")
        low = min((pen.frame.point((end * pen.half[0], 0, 0)) for end in (-1, 1)), key=lambda point: point[2])
        return said, cup.frame.z[2] > 0.99 and math.dist(low[:2], cup.centre[:2]) < cup.half[0] and low[2] < 0.015


async def push_onto_a_pad(seed, model=SO101, make=simulated):
    pad = {"shape": "pad", "size": 0.06, "colour": "green"}
    async with make(scene(seed, model, cube={}, pad=pad), model=model) as arm:
        said = (await arm("push", target="cube", onto="pad")).ok
        await arm.body.arm.dwell(3)
        x, y, _ = lies(arm, "pad").frame.inverse().point(arm.where("cube"))
        return said, max(abs(x), abs(y)) < 0.03 and lies(arm, "cube").frame.z[2] > 0.99


def measure(peer):
    false_successes = 0
    trials = {"Six things onto one tray": fill_a_tray, "A pen into a cup": pen_into_a_cup}
    for figure, trial in (trials | {"A cube pushed onto a pad": push_onto_a_pad}).items():
        results = [anyio.run(trial, seed) for seed in SEEDS]
        false_successes += sum(said and not done for said, done in results)
        yield Row(figure, sum(done for _, done in results), f"of {len(SEEDS)}", at_least=18)
    yield Row("Failures among these reported as success", false_successes, f"of {3 * len(SEEDS)}", at_most=0)
