"""Servos that keep to the published figures, but not to the habits of the virtual ones."""

from collections import deque
from contextlib import asynccontextmanager
from math import copysign, inf, sqrt
from random import Random

import pytest

from quackd_mcp.bodies.arm.backends.real import registers as reg
from quackd_mcp.bodies.arm.backends.virtual.servo import VirtualServo
from quackd_mcp.common.numbers import clamp
from tests.support.arm import limp, on_the_bus, written
from tests.support.commands import on_asyncio

pytestmark = on_asyncio
FOLD = (0, -106, 96, 70, 0, 2)
STEP_S, SAG = 0.004, 49


class Imperfect(VirtualServo):
    """A shaft with inertia. Lengths are in ticks."""

    def __init__(self, motor, position, fastest=3000, acceleration=25400, delay_s=0, friction=0, flicker=0):
        super().__init__(motor, position, gripper=False)
        self.fastest, self.acceleration, self.friction, self.flicker = fastest, acceleration, friction, flicker
        self.speed, self.goals, self.dice = 0, deque(maxlen=1 + round(delay_s / STEP_S)), Random(motor.id)

    def read(self, address, size):
        self.pinned[reg.POSITION] = round(self.position) + self.dice.randint(-self.flicker, self.flicker)
        return super().read(address, size)

    def advance(self, dt_s):
        for _ in range(round(dt_s / STEP_S) * self[reg.TORQUE]):
            self.goals.append(clamp(self[reg.GOAL], self[reg.MIN_POSITION], self[reg.MAX_POSITION]))
            gap = self.goals[0] + self.sag - self.position
            left = max(0, abs(gap) - self.friction)
            wanted = min(self.fastest, self[reg.SPEED_CAP], sqrt(1.6 * self.acceleration * left), left / self.lag_s)
            self.speed += clamp(copysign(wanted, gap) - self.speed, *(s * self.acceleration * STEP_S for s in (-1, 1)))
            self.position = clamp(free := self.position + self.speed * STEP_S, *self.obstacles)
            self.speed *= free == self.position


@asynccontextmanager
async def folded(folder, **habits):
    async with on_the_bus(folder, FOLD) as rig:
        pairs = zip(rig.bus.calibration.motors, rig.bus.servos, strict=True)
        rig.bus.servos = [Imperfect(motor, servo.position, **habits) for motor, servo in pairs]
        yield rig


@pytest.mark.parametrize(
    "habits", [{"fastest": 400}, {"acceleration": 1000}, {"delay_s": 0.1}, {"friction": 28}, {"flicker": 2}], ids=str
)
async def test_it_unfolds_turns_back_grips_stops_and_parks(tmp_path, habits):
    async with folded(tmp_path, **habits) as rig:
        await rig.parking.set_rest()
        assert (await rig.move(shoulder_lift=-90, elbow_flex=80, gripper=30)).failure is None
        assert (await rig.move(1.5, shoulder_lift=-95)).failure is None
        rig.bus.servos[5].obstacles = (rig.bus.calibration.ticks(5, 20), inf)
        assert (await rig.arm.grip(0)).after.holding
        assert not (await rig.arm.grip(30)).after.holding

        rig.when(lambda goal: goal[0] > 25, rig.arm.halt)
        await rig.move(shoulder_pan=90)
        assert await rig.arm.settle() is None
        called_still = rig.bus.pose()[0]
        await rig.arm.dwell(0.5)
        assert rig.bus.pose()[0] == pytest.approx(called_still, abs=0.5)
        assert await rig.parking.finish() == "parked at rest, and limp"


async def test_a_slow_first_move_takes_up_the_weight_of_a_joint_that_lies_on_something(tmp_path):
    async with folded(tmp_path, friction=10) as rig:
        elbow = rig.bus.servos[2]
        elbow.sag, elbow.obstacles = SAG, (-inf, elbow.position)
        assert (await rig.move(2, elbow_flex=84)).failure is None


async def test_a_joint_that_is_jammed_from_the_start_still_stalls(tmp_path):
    async with folded(tmp_path) as rig:
        rig.bus.servos[2].obstacles = (rig.bus.servos[2].position, inf)
        moved = await rig.move(None, elbow_flex=20)
        assert "elbow_flex stalled" in moved.failure and moved.took_s < 1


async def test_sag_neither_fails_the_creep_in_nor_a_parking_at_the_limit(tmp_path):
    async with folded(tmp_path) as rig:
        await rig.parking.set_rest()
        rig.bus.servos[1].sag = 1.3 * SAG
        assert (await rig.move(gripper=10)).failure is None
        rig.bus.servos[1].sag = SAG
        assert (await rig.move(shoulder_lift=-85)).failure is None
        assert (await rig.parking.park()).ok and limp(rig.bus)


async def test_a_servo_that_keeps_a_lower_setting_than_was_sent_is_driven_but_not_one_with_no_speed_cap(tmp_path):
    async with on_the_bus(tmp_path) as rig:
        rig.bus.servos[0].pinned = {reg.SPEED_CAP: 0}
        assert "shoulder_pan ignores writes" in (await rig.move(shoulder_pan=5)).failure and limp(rig.bus)
        rig.bus.servos[0].pinned = {reg.ACCELERATION: 0, reg.SPEED_CAP: 1000, reg.TORQUE_CAP: 800}
        assert (await rig.move(shoulder_pan=5)).ok


async def test_a_reading_that_jumps_in_mid_move_never_becomes_a_goal(tmp_path):
    async with on_the_bus(tmp_path) as rig:
        rig.when(lambda goal: goal[4] > 10, lambda: rig.bus.servos[4].pinned.update({reg.POSITION: 5}))
        assert "wrist_roll jumped" in (await rig.move(wrist_roll=60)).failure
        await rig.read()
        assert min(goal for _, goal in written(rig.bus, reg.GOAL, 5)) == 2048


async def test_a_joint_that_was_forced_aside_is_planned_from_where_it_is(tmp_path):
    async with on_the_bus(tmp_path) as rig:
        await rig.move(shoulder_pan=5)
        rig.bus.servos[0].obstacles = (rig.bus.calibration.ticks(0, 30), inf)
        assert (await rig.arm.dwell(0.1)).after.setpoint[0] == pytest.approx(30, abs=0.1)


async def test_a_voltage_alarm_points_to_the_supply(tmp_path):
    async with on_the_bus(tmp_path) as rig:
        rig.when(lambda goal: goal[0] > 5, lambda: rig.bus.servos[2].pinned.update({reg.ALARMS: 1}))
        assert "voltage alarm set. Check the supply" in (await rig.move(shoulder_pan=60)).failure
