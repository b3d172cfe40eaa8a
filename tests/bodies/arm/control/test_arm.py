"""What every backend must do. Only the way that an obstacle is put in place differs."""

from contextlib import AsyncExitStack
from dataclasses import replace
from math import inf, nan
from threading import Event

import anyio
import pytest

from quackd_mcp.bodies.arm.backends.mock import MockServos
from quackd_mcp.bodies.arm.backends.sim.servos import SimServos
from quackd_mcp.bodies.arm.control import state
from quackd_mcp.bodies.arm.control.controller import PERIOD_S
from quackd_mcp.bodies.arm.models.catalogue import SO101
from quackd_mcp.bodies.arm.models.joints import GRIPPER, JOINTS
from quackd_mcp.bodies.seam import Refused
from quackd_mcp.common.errors import UsageError
from quackd_mcp.common.numbers import clamp
from tests.support.arm import on_the_bus, rigged
from tests.support.sim import AROUND_THE_CUBE, load_scene

UPRIGHT = (0, 0, 0, 0, 0, 50)
# Where the simulator's table and cube stop the arm, near enough.
TABLE, CUBE = 35, 17


class HinderedMock(MockServos):
    def __init__(self, pose, free):
        super().__init__(SO101)
        self._position = self._goal = pose
        self._free = free

    def read(self, now_s):
        return replace(super().read(now_s), goal=self._goal)

    def write(self, goal, speed):
        self._goal = goal
        super().write(tuple(clamp(value, *ends) for value, ends in zip(goal, self._free, strict=True)), speed)


@pytest.fixture(params=["mock", "mujoco", "real"])
async def start(request, tmp_path):
    async with AsyncExitStack() as stack:

        async def start(pose=SO101.folded, **options):
            free = list(SO101.travel)
            free[1] = (-100, TABLE)
            free[GRIPPER] = (CUBE if pose == AROUND_THE_CUBE else 0, 100)
            if request.param != "real":
                mock = request.param == "mock"
                servos = (
                    HinderedMock(pose, free) if mock else SimServos(SO101, load_scene(SO101, None, None), start=pose)
                )
                return await stack.enter_async_context(rigged(servos, **options))
            rig = await stack.enter_async_context(on_the_bus(tmp_path, pose, **options))
            for joint, ends in enumerate(free):
                rig.bus.servos[joint].obstacles = [rig.bus.calibration.ticks(joint, end) for end in ends]
            return rig

        yield start


def heat_up(rig, *joints, to=61):
    read = rig.arm.servos.read
    heat = tuple(to if JOINTS[joint] in joints else 30 for joint in range(6))
    rig.arm.servos.read = lambda now_s: replace(read(now_s), heat_c=heat)


def creeping(servos, since_s, speed):
    seen = servos.read(since_s)
    return lambda now_s: replace(seen, position=(seen.position[0] + speed * (now_s - since_s), *seen.position[1:]))


async def test_state_has_every_joint_torque_and_heat_and_reading_sends_nothing(start):
    rig = await start()
    state = await rig.read()
    assert state.values["joints"] == pytest.approx(dict(zip(JOINTS, SO101.folded, strict=True)), abs=1)
    assert state.values["heat_c"] == dict.fromkeys(JOINTS, 30)
    assert "hottest servo 30 C" in state.summary
    assert (state.holding, state.fault, state.warnings, rig.goals) == (False, None, (), [])


async def test_a_move_arrives_in_its_time_and_leaves_other_joints_alone(start):
    rig = await start()
    moved = await rig.move(1.5, shoulder_pan=40, elbow_flex=30)
    assert moved.ok and not moved.stretched
    assert moved.after.position == pytest.approx((40, -90, 30, 0, 0, 100), abs=1.5)
    assert 1.5 <= moved.took_s < 2
    assert len({goal[4] for _, goal in rig.goals}) == 1
    assert len(rig.goals) / rig.arm.now_s >= 50


@pytest.mark.parametrize(("options", "top"), [({}, 90), ({"max_speed": 30}, 30)])
async def test_too_short_a_move_is_stretched_to_the_top_speed(start, options, top):
    rig = await start(**options)
    moved = await rig.move(0.2, shoulder_pan=45)
    assert moved.ok and moved.stretched
    assert moved.planned_s == pytest.approx(45 / top + 0.2, abs=0.02)
    # The identified servo trails too far at the top speed, so its goals wait for it.
    reached = min(top, SO101.tuning.sustained_speed) if isinstance(rig.arm.servos, SimServos) else top * 0.95
    assert reached * 0.99 < rig.peak_speed(0) <= top + 1e-6


async def test_a_path_passes_each_corner(start):
    rig = await start(UPRIGHT)
    moved = await rig.arm.follow([(20,), (20, -20), (0, -20)], 0)
    assert moved.ok and moved.after.position[:2] == pytest.approx((0, -20), abs=1.5)
    assert any(goal[0] > 19.9 and -15 < goal[1] < -5 for _, goal in rig.goals)


async def test_a_halt_holds_where_the_arm_is_and_the_next_move_runs(start):
    rig = await start()
    rig.when(lambda goal: goal[0] > 20, rig.arm.halt)
    assert (await rig.move(shoulder_pan=100)).failure == "stopped"
    assert (await state.stillness(rig.arm)).ok
    sent = len(rig.goals)
    after = (await rig.arm.dwell(0.3)).after
    assert 14 < after.position[0] < 23 and all(after.telemetry.torque) and len(rig.goals) == sent
    assert (await rig.move(shoulder_pan=10)).ok


async def test_a_joint_that_stops_dead_is_seen_to_be_still_in_two_ticks_and_a_creeping_one_never_sooner():
    for creep, ticks in ((0, 2), (0.05, 4)):
        async with rigged(servos := MockServos(SO101)) as rig:
            rig.when(lambda goal: goal[0] > 20, rig.arm.halt)
            await rig.move(shoulder_pan=100)
            halted_s, rig.arm.servos.read = rig.arm.now_s, creeping(servos, rig.arm.now_s, creep / PERIOD_S)
            assert await rig.arm.settle() is None
            assert rig.arm.now_s - halted_s == pytest.approx(ticks * PERIOD_S)


async def test_a_blocked_joint_is_named_and_stops_pushing(start):
    rig = await start(UPRIGHT)
    moved = await rig.move(shoulder_lift=70)
    assert "shoulder_lift stalled" in moved.failure
    after = (await rig.arm.dwell(0.3)).after
    assert after.position[1] < 60 and after.telemetry.goal[1] < after.position[1] + 1.5


async def test_the_gripper_stops_at_contact_holds_through_a_move_and_lets_go(start):
    rig = await start(AROUND_THE_CUBE)
    shut = await rig.arm.grip(0)
    assert shut.ok and shut.after.holding
    assert shut.after.position[GRIPPER] - shut.after.setpoint[GRIPPER] == pytest.approx(2.5, abs=1)
    assert (await rig.arm.grip(0)).after.setpoint == shut.after.setpoint
    rig.when(lambda goal: goal[1] < -8, rig.arm.halt)
    assert (await rig.move(shoulder_lift=-20)).failure == "stopped"
    assert (await rig.arm.dwell(0.2)).after.holding
    opened = await rig.arm.grip(45)
    assert opened.ok and not opened.after.holding


async def test_shutting_on_nothing_succeeds_and_holds_nothing(start):
    shut = await (await start(UPRIGHT)).arm.grip(0)
    assert shut.ok and not shut.after.holding and shut.after.position[GRIPPER] < 2


async def test_a_stream_of_wild_targets_keeps_to_the_speed_and_the_travel(start):
    rig = await start((90, *SO101.folded[1:]))
    for _ in range(8):
        assert (await rig.arm.step((500, *SO101.folded[1:]), 0.05)).ok
    assert max(goal[0] for _, goal in rig.goals) == pytest.approx(rig.arm.mapping.travel[0][1])
    assert rig.peak_speed(0) <= 90 + 1e-6
    with pytest.raises(Refused, match="finite"):
        await rig.arm.step((nan, *SO101.folded[1:]), 0.05)


async def test_a_stream_that_pushes_on_an_obstacle_stalls(start):
    rig = await start((0, 25, 0, 0, 0, 50))
    failures = [(await rig.arm.step((0, 70, 0, 0, 0, 50), 0.03)).failure for _ in range(30)]
    assert "shoulder_lift stalled" in next(filter(None, failures))


async def test_heat_ends_and_refuses_moves_but_never_opening_or_parking(start):
    rig = await start()
    await rig.parking.set_rest()
    assert (await rig.move(gripper=80)).ok
    rig.when(lambda goal: goal[0] > 10, lambda: heat_up(rig, "elbow_flex", "gripper"))
    assert "elbow_flex is hot (61 C" in (await rig.move(shoulder_pan=60)).failure
    state = await rig.read()
    assert state.warnings == ("elbow_flex is hot", "gripper is hot") and "hottest elbow_flex 61 C" in state.summary
    for refused in ({"shoulder_pan": 0}, {"gripper": 0}):
        with pytest.raises(Refused, match="is hot"):
            await rig.move(**refused)
    assert (await rig.arm.grip(100)).ok
    assert await rig.parking.finish() == "parked at rest, and limp"
    assert (await rig.read()).values["torque"] is False


@pytest.mark.parametrize("angle", [500, -111, nan, inf])
async def test_an_angle_outside_the_travel_sends_nothing(angle):
    async with rigged(MockServos(SO101)) as rig:
        with pytest.raises(Refused, match=r"shoulder_pan .* outside this arm's range, -110 to 110"):
            await rig.move(shoulder_pan=angle)
        assert not rig.goals


async def test_a_servo_that_is_slow_to_start_is_not_taken_for_blocked():
    servos, delayed = HinderedMock(SO101.folded, SO101.travel), [SO101.folded] * 4
    write = servos.write
    servos.write = lambda goal, speed: delayed.append(goal) or write(delayed.pop(0), speed)
    async with rigged(servos) as rig:
        moved = await rig.arm.follow([(60,), (60, -60, None, None, None, 60)], 0)
        assert moved.ok and moved.after.position == pytest.approx((60, -60, 90, 0, 0, 60), abs=1)


async def test_a_cancelled_move_stops_and_has_reported_progress():
    async with rigged(MockServos(SO101)) as rig:
        rig.arm.servos.virtual_time = False
        with anyio.CancelScope() as scope:
            await rig.arm.follow([(100,)], 10, lambda fraction: fraction > 0 and scope.cancel())
        assert await rig.arm.settle() is None
        assert 0 < rig.arm.snapshot.position[0] < 50


async def test_every_motion_passes_the_path_check_and_a_halt_during_it_wins():
    async with rigged(MockServos(SO101)) as rig:
        await rig.parking.set_rest()
        await rig.move(shoulder_pan=30)
        sent, checked = len(rig.goals), []

        async def check(poses):
            checked.append((poses[0][0], poses[-1][0]))
            rig.arm.halt()

        rig.check_path = check
        assert (await rig.move(shoulder_pan=60)).failure == "stopped"
        assert (await rig.arm.step((50,), 1)).failure == "stopped"
        assert not (await rig.parking.park()).ok
        assert checked == [(30, 60), (30, 50), (30, 0)]
        assert {goal[0] for _, goal in rig.goals[sent:]} <= {30}


async def test_a_state_that_cannot_be_refreshed_says_that_it_is_stale(monkeypatch):
    async with rigged(MockServos(SO101)) as rig:
        await rig.read()
        monkeypatch.setattr("quackd_mcp.bodies.arm.control.arm._READ_TIMEOUT_S", 0.05)
        thaw, read = Event(), rig.arm.servos.read
        rig.arm.servos.read = lambda now_s: thaw.wait() and read(now_s)
        await anyio.sleep(0.11)
        stale = await state.read(rig.arm)
        thaw.set()
        assert "stale" in stale.fault and not stale.values


async def test_a_watcher_sees_every_tick_of_a_motion():
    async with rigged(MockServos(SO101)) as rig:
        times = set()
        rig.arm.on_tick(lambda: times.add(rig.arm.now_s))
        await rig.move(shoulder_pan=10)
        assert rig.goals and {at for at, _ in rig.goals} <= times


async def test_a_crash_below_the_seam_is_a_fault_and_never_a_success():
    async with rigged(MockServos(SO101)) as rig:
        rig.when(lambda goal: goal[0] > 5, lambda: 1 / 0)
        assert "ZeroDivisionError" in (await rig.move(shoulder_pan=30)).failure
        assert (await rig.move(shoulder_pan=30)).ok


@pytest.mark.parametrize("speed", [0, -5, 91, nan])
async def test_the_top_speed_can_only_be_lowered(speed):
    with pytest.raises(UsageError, match="1 to 90"):
        async with rigged(MockServos(SO101), max_speed=speed):
            pass
