import math
from dataclasses import replace

import mujoco
import pytest

from quackd_mcp.bodies.arm.backends.sim.physics import Physics
from quackd_mcp.bodies.arm.backends.sim.servos import SimServos
from quackd_mcp.bodies.arm.models.catalogue import SO100, SO101
from quackd_mcp.bodies.arm.models.motor import STS3215_MOTOR
from tests.support.arm import physical_servos, rigged
from tests.support.commands import on_asyncio
from tests.support.sag import on_a_table
from tests.support.sim import bench

pytestmark = on_asyncio
HOME = (*SO101.home_deg, 30)


@pytest.mark.parametrize("model", [SO101, SO100], ids=lambda model: model.name)
async def test_the_holding_torques_are_mujocos(model):
    angles = [0.4, 0.5, -0.3, 0.9, 1.2, 0.3]
    physics = Physics(model, [], angles, STS3215_MOTOR)
    mujoco.mj_forward(physics.model, physics.data)
    assert model.holding_torques(angles)[0] == pytest.approx(physics.data.qfrc_bias, abs=1e-6)


@pytest.mark.parametrize("plant", [{}, {"volts": 5}, {"volts": 12, "gain": 32}], ids=str)
async def test_a_first_move_to_full_stretch_keeps_off_the_table_on_servos_that_are_not_as_expected(plant):
    async with bench(SimServos(SO101, [], HOME, motor=replace(STS3215_MOTOR, **plant))) as arm:
        world, lowest = lambda: arm.body.arm.servos.physics.world, []
        arm.body.arm.on_tick(lambda: lowest.append(min(box.bottom for box in SO101.boxes(world().angles)[-13:])))
        assert "the table" in (await arm("move_to", x=0.4, y=0, z=0.012)).summary
        await arm.must("move_to", x=0.4, y=0, z=0.022)
        assert min(lowest) > 0.001 and math.dist(SO101.tool_position(world().angles), (0.4, 0, 0.022)) < 0.005


async def test_an_unknown_load_is_learned_and_forgotten(tmp_path):
    async with on_a_table(tmp_path, STS3215_MOTOR, load_kg=0.15) as arm:
        await arm.must("move_to", x=0.36, y=0, z=0.04)
        assert not any(arm.forces) and arm.body.arm._sag.estimate.load_kg == pytest.approx(0.15, abs=0.05)
        await arm.must("gripper", open=True)
        assert arm.body.arm._sag.estimate.load_kg == 0


async def test_a_table_that_is_higher_than_was_measured_fails_the_move_and_is_not_pushed_on(tmp_path):
    async with on_a_table(tmp_path, STS3215_MOTOR, table_error_m=0.015) as arm:
        result = await arm("move_to", x=0.25, y=0, z=0)
        await arm.body.arm.dwell(0.5)
        assert result.gate == "failed" and "has met the table" in result.summary and arm.forces[-1] < 0.5


async def test_zeros_that_are_out_by_more_than_the_unaligned_margin_covers_fail_the_move(tmp_path):
    async with on_a_table(tmp_path, STS3215_MOTOR, zero_errors_deg=(0, 5, 4, 4, 0), aligned=False) as arm:
        result = await arm("move_to", x=0.39, y=0, z=0.044)
        assert max(arm.forces) > 0 and result.gate == "failed"


async def test_a_policys_action_reaches_a_real_arms_servos_as_it_is(tmp_path):
    with physical_servos(tmp_path, pose=(0, 0, 0, 0, 0, 30)) as servos:
        async with rigged(servos) as rig:
            for _ in range(15):
                assert (await rig.arm.step(rig.arm.pose_for((0, -5, 0, 0, 0, 30)), 0.1)).ok
            assert rig.goals[-1][1] == pytest.approx((0, -5, 0, 0, 0, 30), abs=0.1)
            assert rig.arm.snapshot.position == pytest.approx(rig.arm.snapshot.setpoint, abs=0.7)


async def test_an_arm_that_sinks_to_the_table_in_mid_path_fails():
    servos = SimServos(SO101, [], HOME)
    async with bench(servos) as arm:
        await arm.must("move_to", x=0.3, y=-0.1, z=0.025)
        servos.physics.model.opt.gravity[2] *= 2.5
        assert "sank to the table" in (await arm("move_to", x=0.3, y=0.1, z=0.025)).summary


@pytest.mark.parametrize("at_s", [0.3, 0.9, 2])
async def test_goals_that_end_in_mid_path_leave_under_five_degrees(at_s):
    servos, killed = SimServos(SO101, [], HOME), []
    async with rigged(servos) as rig:

        def die():
            killed.extend(servos.physics.world.angles)
            servos.write = lambda goal, speed: None
            rig.arm.halt()

        rig.when(lambda _: rig.arm.now_s >= at_s, die)
        await rig.arm.follow([(50, 0, -20), (0, -60, 0), (-60, 0, 0, 0)], 0)
        await rig.arm.dwell(1)
        assert 1 < max(math.degrees(abs(a - b)) for a, b in zip(killed, servos.physics.world.angles, strict=True)) < 5


async def test_a_hand_that_sticks_above_a_low_goal_is_not_carried_past_it_when_it_slips():
    servos = SimServos(SO101, [], HOME)
    async with bench(servos) as arm:
        await arm.must("move_to", x=0.33, y=0, z=0.029, pitch=60)
        friction, estimates, heights = servos.physics.model.dof_frictionloss, set(), []
        usual = friction.copy()

        def stick():
            estimates.add(arm.body.arm._sag.estimate)
            friction[:] = usual * (30 if len(estimates) <= 3 else 1)
            heights.append(SO101.tool_position(servos.physics.world.angles)[2])

        arm.body.arm.on_tick(stick)
        await arm.must("move_to", x=0.33, y=0, z=0.025, pitch=60)
        assert len(estimates) > 3 and min(heights) > 0.02
