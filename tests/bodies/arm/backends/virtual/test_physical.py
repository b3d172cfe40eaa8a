import math
from dataclasses import replace

import pytest

from quackd_mcp.bodies.arm.models.catalogue import SO101
from quackd_mcp.bodies.arm.models.motor import STS3215_MOTOR
from tests.support.arm import physical_servos, rigged
from tests.support.commands import on_asyncio
from tests.support.sim import AROUND_THE_CUBE, load_scene

pytestmark = on_asyncio


async def test_the_real_driver_grips_and_lifts_a_cube(tmp_path):
    with physical_servos(tmp_path, load_scene(SO101, None, None), AROUND_THE_CUBE) as servos:
        async with rigged(servos) as rig:
            assert (await rig.move(shoulder_lift=AROUND_THE_CUBE[1])).ok
            assert (await rig.arm.grip(0)).after.holding
            assert (await rig.move(shoulder_lift=-25)).after.holding
            assert servos.physics.world.things[0].box.centre[2] > 0.06


async def test_a_hand_poses_the_limp_arm_and_the_readings_have_the_zero_errors(tmp_path):
    with physical_servos(tmp_path, load_scene(SO101, None, None), zero_errors_deg=(2, -3, 1, 0, 0)) as servos:
        async with rigged(servos) as rig:
            servos.bus.move_by_hand((10, 0, 0, 0, 0))
            servos.bus.put("cube", (0.3, 0.2, 0.1))
            assert (await rig.arm.dwell(1)).after.position[:5] == pytest.approx((8, 3, -1, 0, 0), abs=0.1)
            assert servos.physics.world.things[0].box.centre == pytest.approx((0.3, 0.2, 0.015), abs=0.002)


@pytest.mark.parametrize("plant", [{}, {"volts": 5}, {"volts": 12, "gain": 32}], ids=str)
async def test_the_supply_and_the_gain_are_read_so_that_the_first_move_arrives_with_nothing_to_learn(tmp_path, plant):
    with physical_servos(tmp_path, motor=replace(STS3215_MOTOR, **plant)) as servos:
        async with rigged(servos) as rig:
            assert (await rig.move(None, shoulder_lift=0, elbow_flex=0)).ok
            assert [*map(math.degrees, servos.physics.world.angles[:5])] == pytest.approx([0] * 5, abs=0.6)
            assert rig.arm._sag.estimate.scale == pytest.approx(1, abs=0.25)
