"""Endings on the real backend: the arm parks after a good run, and holds after any trouble but heat."""

from contextlib import asynccontextmanager
from math import inf

import pytest

from quackd_mcp.bodies.arm.backends.real import registers as reg
from quackd_mcp.bodies.arm.backends.real.servos import RealServos
from quackd_mcp.bodies.arm.backends.virtual.bus import example_calibration
from quackd_mcp.bodies.arm.body import ArmBody
from quackd_mcp.bodies.arm.models.catalogue import SO101
from quackd_mcp.bodies.seam import Setup
from quackd_mcp.executor import operator
from tests.support.arm import PacedBus, limp
from tests.support.commands import on_asyncio
from tests.support.ducks import duck_text
from tests.support.sim import Bench

pytestmark = on_asyncio

ENCODER, HEAT = 0x02, 0x04
RAISED = {"shoulder_lift": -60, "elbow_flex": 50}


@asynccontextmanager
async def at_rest(folder):
    with PacedBus(folder / "port", example_calibration(), SO101.folded) as bus:
        servos = RealServos(SO101, str(bus.path), bus.calibration)
        servos.virtual_time = True
        arm = Bench(ArmBody(Setup("lerobot:real", "arm"), servos))
        arm.bus, bus.arm = bus, arm.body.arm
        try:
            assert (await operator.command(arm.executor.server, "set-rest", {})).gate is None
            await arm.must("assess_task", verdict="feasible", reason="a test")
            yield arm
        finally:
            await arm.body.close()


async def alarm(arm, bits):
    arm.bus.servos[1][reg.ALARMS] = bits
    await arm.body.arm.read(afresh=True)


async def under(arm, allow, confirm=()):
    await arm.must("start_task", duck=duck_text(allow, list(confirm)))
    await arm.must("assess_task", verdict="feasible", reason="a test")


async def stall(arm):
    arm.bus.servos[0].obstacles = (-inf, arm.bus.calibration.ticks(0, 5))
    assert "stalled" in (await arm("move_joints", positions={"shoulder_pan": 30})).summary


async def stall_then_grip(arm):
    await stall(arm)
    await arm.must("gripper")


async def grip_alone(arm):
    await under(arm, ["gripper"])
    await arm.must("gripper")


async def overheat_in_mid_move(arm):
    arm.body.arm.on_tick(lambda: arm.bus.pose()[0] > 5 and arm.bus.servos[1].__setitem__(reg.HEAT, 65))
    assert "is hot" in (await arm("move_joints", positions={"shoulder_pan": 40})).summary


TROUBLES = {
    "infeasible": lambda arm: arm("assess_task", verdict="infeasible", reason="A hand is under the arm"),
    "a stall": stall,
    "a stall, then the gripper": stall_then_grip,
    "a stop": lambda arm: arm("stop"),
    "an encoder alarm": lambda arm: alarm(arm, ENCODER),
    "the gripper alone": grip_alone,
}


@pytest.mark.parametrize("trouble", TROUBLES)
async def test_a_failure_after_trouble_holds_and_says_why(tmp_path, trouble):
    async with at_rest(tmp_path) as arm:
        await arm.must("move_joints", positions=RAISED)
        await TROUBLES[trouble](arm)
        await arm.body.arm.read(afresh=True)
        writes = len(arm.bus.writes)
        assert "holds where it is" in (await arm.must("declare_failure", reason="r")).summary
        await operator.shut_down(arm.executor.server, asked=True)
        assert len(arm.bus.writes) == writes and not limp(arm.bus)


@pytest.mark.parametrize(
    ("before", "ending"),
    [
        (lambda arm: arm("report_state"), "declare_success"),
        (lambda arm: arm("stop"), "declare_success"),
        (lambda arm: alarm(arm, HEAT), "declare_failure"),
        (overheat_in_mid_move, "declare_failure"),
    ],
)
async def test_a_success_parks_and_so_does_an_arm_that_is_only_hot(tmp_path, before, ending):
    async with at_rest(tmp_path) as arm:
        await arm.must("move_joints", positions=RAISED)
        await before(arm)
        assert "parked at rest" in (await arm.must(ending, reason="r")).summary
        assert limp(arm.bus) and arm.bus.pose()[1] == pytest.approx(-90, abs=1)


async def test_an_arm_that_never_left_its_rest_goes_limp_after_a_task_of_the_gripper_alone(tmp_path):
    async with at_rest(tmp_path) as arm:
        await grip_alone(arm)
        await arm.must("declare_success", reason="r")
        assert limp(arm.bus)


async def test_a_confirmation_on_moving_the_arm_covers_parking(tmp_path):
    async with at_rest(tmp_path) as arm:
        await under(arm, ["move_joints"], ["move_joints"])
        assert (await arm("move_joints", positions=RAISED)).gate == "confirm"
        arm.executor.answer(arm.executor.server.approvals.waiting(0)[0].id, True, "a test")
        await arm.must("move_joints", positions=RAISED)
        assert "needs a confirmation" in (await arm.must("declare_success", reason="r")).summary
        assert not limp(arm.bus)


async def test_the_operator_cannot_park_or_drop_an_arm_whose_encoder_is_not_trusted(tmp_path):
    async with at_rest(tmp_path) as arm:
        await arm.must("gripper")
        await alarm(arm, ENCODER)
        for command in ("park", "release"):
            assert "encoder alarm" in (await operator.command(arm.executor.server, command, {})).summary
        assert not limp(arm.bus)


async def test_code_that_goes_round_the_executor_sends_no_goal(tmp_path):
    async with at_rest(tmp_path) as arm:
        assert not (await arm.body.arm.follow([(20,)])).ok
        assert not arm.bus.writes
