"""The real backend on servos that differ from its model, with the simulator's word on the table."""

from contextlib import asynccontextmanager

import mujoco
import numpy as np

from quackd_mcp.bodies.arm.backends.sim.scene import SimObject
from quackd_mcp.bodies.arm.backends.sim.start import in_the_jaws
from quackd_mcp.bodies.arm.control.joint_mapping import profile_store
from quackd_mcp.bodies.arm.models.catalogue import SO101
from tests.support.arm import physical_servos
from tests.support.sim import bench


def table_force(physics):
    """Newtons between the table and anything but the base."""
    model, data, force, total = physics.model, physics.data, np.zeros(6), 0.0
    for index, geoms in enumerate(data.contact.geom):
        if model.geom("table").id in geoms and model.body("base").id not in model.geom_bodyid[geoms]:
            mujoco.mj_contactForce(model, data, index, force)
            total += force[0]
    return total


@asynccontextmanager
async def on_a_table(folder, motor, load_kg=0, table_error_m=0, zero_errors_deg=(0,) * 5, aligned=True):
    """An arm at home, with a load in its jaws. Its `forces` gains the force on the table at each tick."""
    pose, things = (*SO101.home_deg, 30), []
    if load_kg:
        pose, box = in_the_jaws(SO101, pose, (0.015,) * 3)
        things = [SimObject("weight", "box", "red", box, load_kg)]
    with physical_servos(folder, things, pose, motor=motor, zero_errors_deg=zero_errors_deg) as servos:
        physics = servos.physics
        with profile_store(servos.identity).update() as profile:
            profile.table_m = -table_error_m if aligned else None
        async with bench(servos, "lerobot:real") as arm:
            if load_kg:
                # The weight floats until it has been gripped, as if someone held it there.
                physics.model.opt.gravity[2] = 0
                assert (await arm.must("gripper", open=False)).state.holding
                physics.model.opt.gravity[2] = -9.81
            arm.forces = []
            arm.body.arm.on_tick(lambda: arm.forces.append(table_force(physics)))
            yield arm
