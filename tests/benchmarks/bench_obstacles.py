"""Random moves among ten things, judged by the simulator's contacts.

Each table has ten boxes, cylinders, balls, cups and trays, 2 to 12 cm tall, at random within reach. On every second
table the arm starts with a block in its jaws. Half of the calls are `move_joints` and half `move_to`, each to a random
place 1 to 16 cm above the table with a random roll, and a third of them at top speed. A contact is any that MuJoCo has,
at any tick of the controller, between the arm or what it holds and the table or a thing. A thing that has moved by half
a millimetre counts too. For the refusals, each `move_joints` is sampled every half degree in a copy of the physics,
with the contact distance set to 1 cm; moves in which the arm would meet itself are left out. The code was developed on
seeds below 1,000.
"""

import copy
import math
import random
from dataclasses import replace

import anyio
import mujoco
import numpy as np

from quackd_mcp.bodies.arm.backends.sim.scene import SceneEntry
from quackd_mcp.bodies.arm.backends.sim.servos import SimServos
from quackd_mcp.bodies.arm.backends.sim.start import in_the_jaws, start_angles
from quackd_mcp.bodies.arm.models.catalogue import SO101
from quackd_mcp.bodies.arm.models.joints import JOINTS
from quackd_mcp.bodies.arm.planning.kinematics import InverseKinematics
from tests.benchmarks.rows import Row
from tests.support.sim import bench

SEEDS, MOVES_EACH = range(50_000, 50_040), 50
CLEAR_M = 0.01


def a_place(dice, nearest_m=0.1):
    radius, bearing = dice.uniform(nearest_m, 0.38), math.radians(dice.uniform(-85, 85))
    return SO101.pan_axis_x + radius * math.cos(bearing), radius * math.sin(bearing)


def a_table(dice, holding):
    pose, things = (*SO101.home_deg, 40.0), []
    if holding:
        block = SceneEntry(name="block", size=[dice.uniform(0.03, 0.08), 0.025, 0.03]).at(0, 0, 0)
        pose, box = in_the_jaws(SO101, pose, block.box.half)
        things.append(replace(block, box=box))
    taken = [*SO101.boxes(start_angles(SO101, pose)), *(thing.box for thing in things)]
    while len(things) < 10 + holding:
        shape = dice.choice(["box"] * 4 + ["cylinder"] * 3 + ["sphere", "cup", "tray"])
        wide, tall = dice.uniform(0.02, 0.06), dice.uniform(0.02, 0.12)
        size = {"sphere": wide, "cup": 0.07, "tray": [0.08, 0.1, 0.02]}.get(shape, [wide, wide, tall])
        thing = SceneEntry(name=f"thing {len(things)}", shape=shape, size=size).at(*a_place(dice), dice.uniform(0, 90))
        if all(thing.box.gap_to(box) > CLEAR_M for box in taken):
            things.append(thing)
            taken.append(thing.box)
    return SimServos(SO101, things, pose, holding)


def a_call(dice, holding):
    while True:
        place, roll = (*a_place(dice), dice.uniform(0.01, 0.16)), dice.uniform(-100, 100)
        timing = {"duration_s": 0.2} if dice.random() < 1 / 3 else {}
        solver = InverseKinematics(SO101, np.radians(SO101.travel), math.radians(roll), 0, SO101.tool)
        if pose := next(solver.solutions(place, [math.radians(dice.uniform(0, 90))]), None):
            if dice.random() < 0.5:
                return "move_to", dict(zip("xyz", place, strict=True)) | {"roll": roll} | timing
            jaw = [] if holding else [dice.uniform(0, 70)]
            return "move_joints", {
                "positions": dict(zip(JOINTS, [*map(math.degrees, pose[:5]), *jaw], strict=False))
            } | timing


class Contacts:
    def __init__(self, physics, holding):
        self._physics, self._holding, self.seen = physics, holding, False
        model, upper_arm, jaw = physics.model, physics.model.body("upper arm").id, physics.model.body("jaw").id
        self._arm = (model.geom_bodyid > 0) & (model.geom_bodyid <= jaw + holding)
        self._moving = self._arm & (model.geom_bodyid >= upper_arm)
        self._wide = copy.copy(model)
        self._wide.geom_margin[~self._arm] = self._wide.body_margin[:] = CLEAR_M
        # The bounds that it uses were compiled without the margin.
        self._wide.opt.disableflags |= int(mujoco.mjtDisableBit.mjDSBL_MIDPHASE)
        self._trial = mujoco.MjData(self._wide)

    def watch(self):
        self.seen = self.seen or self._any(self._physics.data)

    def clears(self, start, end):
        data, self._trial.qpos[:] = self._trial, self._physics.world.qpos
        mujoco.mj_kinematics(self._wide, data)
        hand, back, grip = data.body("gripper"), np.empty(7), np.empty(7)
        mujoco.mju_negPose(back[:3], back[3:], hand.xpos, hand.xquat)
        mujoco.mju_mulPose(grip[:3], grip[3:], back[:3], back[3:], data.qpos[6:9], data.qpos[9:13])
        for pose in np.linspace(start, end, 2 + int(np.degrees(np.abs(np.subtract(end, start)).max()) * 2)):
            data.qpos[:6] = pose
            mujoco.mj_kinematics(self._wide, data)
            if self._holding:
                mujoco.mju_mulPose(data.qpos[6:9], data.qpos[9:13], hand.xpos, hand.xquat, grip[:3], grip[3:])
                mujoco.mj_kinematics(self._wide, data)
            mujoco.mj_collision(self._wide, data)
            if self._any(data):
                return False
        return True

    def _any(self, data):
        geoms = data.contact.geom
        return bool((self._moving[geoms] & ~self._arm[geoms[:, ::-1]]).any())


async def among_things(seed, moves):
    """The accepted moves that made contact, and for each move that clears everything, whether it was refused."""
    dice, holding, touched, refused = random.Random(seed), bool(seed % 2), [], []
    async with bench(servos := a_table(dice, holding)) as arm:
        await arm.body.arm.dwell(0.5)
        contacts, scene = Contacts(servos.physics, holding), arm.body.scene
        arm.body.arm.on_tick(contacts.watch)
        while moves:
            verb, arguments = a_call(dice, holding)
            now, before = await arm.body.arm.read(), servos.physics.world.things[holding:]
            assert now.holding == holding, "the block was dropped"
            clear = False
            if verb == "move_joints":
                start, end = scene.start(now), list(arguments["positions"].values())
                end = scene.angles(end) if not holding else (*scene.angles(end)[:5], start[5])
                await scene.load()
                alone = scene.planner(now)
                alone = replace(alone, things=(), world=replace(alone.world, table_m=-1))
                clear = contacts.clears(start, end) and not alone.collision([start, end])
            contacts.seen = False
            result = await arm(verb, **arguments)
            refused += [result.gate == "precondition"] * clear
            if result.gate in (None, "failed"):
                moves -= 1
                after = zip(before, servos.physics.world.things[holding:], strict=True)
                if contacts.seen or any(math.dist(was.box.centre, it.box.centre) > 0.0005 for was, it in after):
                    touched.append((verb, arguments, result.summary))
    return touched, refused


def measure(peer):
    results = [anyio.run(among_things, seed, MOVES_EACH) for seed in SEEDS]
    touched, refused = sum(len(each) for each, _ in results), [one for _, each in results for one in each]
    yield Row(
        "Accepted moves among ten things that made contact", touched, f"of {len(SEEDS) * MOVES_EACH:,}", at_most=0
    )
    share = 100 * np.mean(refused)
    yield Row("Moves among things refused that clear everything by 1 cm", share, f"% of {len(refused)}", at_most=5)
