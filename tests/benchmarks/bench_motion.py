"""Paths, beats and sag on the identified servos, in simulated time, judged by the simulator's own state.

Circle: `move_to` with 24 points, level, 4 cm in radius, in 4 s, at six places on each arm model. Its error is the
tool's furthest distance from the true circle, and its least speed leaves out the first and last 0.4 s. Beats:
shoulder_pan swings 30 degrees a second, as one saved motion of 60 steps; the `arm` topic has them as separate calls in
real time.

Kill: at a random tick of a random three-point path at top speed, no more goals are sent. The figure is how far any
joint comes to rest from where it then was.

Sag: `lerobot:real` on the virtual bus with physics, on servos that the controller is not told of, taken as aligned
with 0.3 degrees of error left in each zero. It is sent to random spots 16 to 42 cm out and 1 to 3 cm above the table,
by way of high ones, with an empty hand or with 150 g of which it knows nothing. A press is any contact with the table.
In the last trial the table is 15 mm higher than the alignment says, and a press there counts only if the move ends on
the table.
"""

import math
import os
import random
from dataclasses import replace
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from unittest.mock import patch

import anyio

from quackd_mcp.bodies.arm.backends.sim.servos import SimServos
from quackd_mcp.bodies.arm.control.saved_poses import Step, library_store
from quackd_mcp.bodies.arm.models.catalogue import MODELS, SO101
from quackd_mcp.bodies.arm.models.motor import STS3215_MOTOR
from tests.benchmarks.rows import Row
from tests.support.arm import rigged
from tests.support.paths import RADIUS_M, beat, circle, off_circle_m, slowest_m_per_s, traced
from tests.support.sag import on_a_table
from tests.support.sim import simulated

SEED, KILLS, MOVES = 70_000, 60, 10
HOME = (*SO101.home_deg, 30)
CENTRES = [(0.2, 0, 0.03), (0.22, 0.1, 0.06), (0.16, -0.14, 0.05), (0.25, 0, 0.15), (0.31, 0, 0.05), (0.28, -0.1, 0.2)]
PLANTS = [
    STS3215_MOTOR,
    replace(STS3215_MOTOR, volts=5),
    replace(STS3215_MOTOR, volts=12, gain=32, ohms=4.5),
    replace(STS3215_MOTOR, ohms=3.6),
    replace(STS3215_MOTOR, dry_friction_nm=0.15),
]


async def circles():
    errors, speeds = [], []
    for model in MODELS.values():
        for centre in CENTRES:
            async with simulated([], HOME, model) as arm:
                # Once round first, so that the hand has the circle's pitch when the measured turn begins.
                await arm.must("move_to", **circle(centre=centre))
                trace = traced(arm)
                await arm.must("move_to", **circle(centre=centre), duration_s=4)
                errors.append(off_circle_m(trace, centre) * 1000)
                speeds.append(slowest_m_per_s(trace) / (2 * math.pi * RADIUS_M / 4) * 100)
    return [
        Row(f"Circle of 4 cm in 4 s: furthest from it, worst of {len(errors)}", max(errors), "mm", at_most=5),
        Row("Circle of 4 cm in 4 s: least speed on the way", min(speeds), "% of the mean", at_least=25),
    ]


async def saved_beats():
    with library_store("lerobot-mujoco").update() as kept:
        kept.motions["beats"] = [Step(joints=(beat(n)["shoulder_pan"], *HOME[1:5]), duration_s=1) for n in range(60)]
    async with simulated([], HOME) as arm:
        # A chat host's calls end at 45 s, so it takes two.
        if not (await arm("perform", motion="beats")).ok:
            await arm.must("perform", motion="beats")
        return Row("Sixty one-second beats as a saved motion, error", abs(arm.body.now() - 60) / 0.6, "%", at_most=1)


async def kill(chance):
    servos = SimServos(SO101, [], HOME)
    async with rigged(servos) as rig:
        killed, at_s = [], chance.uniform(0.2, 1.8)

        def die():
            killed.extend(servos.physics.world.angles)
            servos.write = lambda goal, speed: None
            rig.arm.halt()

        rig.when(lambda _: rig.arm.now_s >= at_s, die)
        spans = ((-90, 90), (-70, 10), (-60, 10), (-60, 40), (-90, 90))
        await rig.arm.follow([[chance.uniform(*span) for span in spans] for _ in range(3)], 0)
        await rig.arm.dwell(1)
        return max(math.degrees(abs(a - b)) for a, b in zip(killed[:5], servos.physics.world.angles, strict=False))


async def low_moves(folder, chance, motor, load_kg, table_error_m=0):
    """For each accepted move: whether it was ok, whether it touched the table, and the tool's miss in millimetres."""
    results = []
    async with on_a_table(folder, motor, load_kg, table_error_m, [chance.choice((-0.3, 0.3)) for _ in range(5)]) as arm:
        await arm.must("move_to", x=0.25, y=0, z=0.12)
        while len(results) < MOVES:
            reach, bearing = chance.uniform(0.16, 0.42), chance.uniform(-0.8, 0.8)
            spot = {"x": reach * math.cos(bearing), "y": reach * math.sin(bearing)}
            arm.forces.clear()
            z, duration_s = chance.uniform(0.01, 0.03) - table_error_m, chance.choice((None, 0.2, 1))
            result = await arm("move_to", **spot, z=z, duration_s=duration_s)
            if result.gate != "precondition":
                force = arm.forces[-1] if table_error_m else max(arm.forces)
                results.append((result.ok, force, result.data["miss_m"] * 1000 if result.ok else None))
                await arm.must("move_to", **spot, z=0.1)
    return results


def measure(peer):
    chance = random.Random(SEED)
    with TemporaryDirectory() as folder, patch.dict(os.environ, QUACKD_HOME=folder):
        yield from anyio.run(circles)
        yield anyio.run(saved_beats)
        left = max(anyio.run(kill, chance) for _ in range(KILLS))
        yield Row(f"Motion left when the goals end in mid-path, worst of {KILLS}", left, "degrees", at_most=5)
        trials = [(motor, load_kg) for motor in PLANTS for load_kg in (0, 0.15)]
        moves = [move for trial in trials for move in anyio.run(low_moves, Path(folder), chance, *trial)]
        of = f"of {len(moves)}"
        yield Row("Low moves on mismatched servos that touched the table", sum(f > 0 for _, f, _ in moves), of)
        yield Row("Those that were reported as ok", sum(ok and f > 0 for ok, f, _ in moves), of, at_most=0)
        yield Row("Low moves that failed without touching", sum(not ok and not f for ok, f, _ in moves), of)
        yield Row("Low moves: miss as read back, median", median(miss for ok, _, miss in moves if ok), "mm")
        moves = [move for _ in range(2) for move in anyio.run(low_moves, Path(folder), chance, STS3215_MOTOR, 0, 0.015)]
        yield Row(
            "Table 15 mm higher than aligned: moves that failed", sum(not ok for ok, *_ in moves), f"of {len(moves)}"
        )
        pressed = max((force for ok, force, _ in moves if ok), default=0)
        yield Row("Table 15 mm higher than aligned: hardest press reported as ok", pressed, "N", at_most=0)
