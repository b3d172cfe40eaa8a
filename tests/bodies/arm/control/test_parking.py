"""Endings on a real bus: the arm parks and goes limp, or holds and says so. It is never dropped unasked."""

from math import inf

import pytest

from quackd_mcp.bodies.arm.backends.real import registers as reg
from quackd_mcp.bodies.arm.backends.real.servos import RealServos
from quackd_mcp.bodies.arm.models.catalogue import SO101
from quackd_mcp.bodies.seam import Refused
from tests.support.arm import limp, on_the_bus, rigged
from tests.support.commands import on_asyncio

pytestmark = on_asyncio


@pytest.fixture
async def rig(tmp_path):
    """Under torque, away from a saved rest pose."""
    async with on_the_bus(tmp_path) as rig:
        await rig.parking.set_rest()
        assert (await rig.move(shoulder_lift=-70)).ok
        yield rig


async def test_a_normal_ending_parks_and_goes_limp(rig):
    assert [await rig.parking.finish(), await rig.parking.close()] == ["parked at rest, and limp", None]
    assert limp(rig.bus) and rig.bus.pose()[1] == pytest.approx(-90, abs=0.5)
    assert rig.bus.writes[-1].address == reg.TORQUE.address


async def test_a_rest_pose_that_is_saved_under_torque_says_that_the_arm_will_go_limp_there(rig):
    assert "it will go limp in this pose" in (await rig.parking.set_rest()).summary


async def test_any_other_ending_holds_and_says_that_nothing_is_watching(rig):
    assert "Nothing is watching" in await rig.parking.close()
    assert not limp(rig.bus) and rig.bus.pose()[1] == pytest.approx(-70, abs=0.5)


async def test_with_no_rest_pose_it_holds(tmp_path):
    async with on_the_bus(tmp_path) as rig:
        await rig.move(shoulder_pan=5)
        assert "set-rest" in await rig.parking.finish()
        assert "Nothing is watching" in await rig.parking.close() and not limp(rig.bus)


async def test_what_is_held_stays_held_and_the_next_server_knows(rig):
    rig.bus.servos[5].obstacles = (rig.bus.calibration.ticks(5, 80), inf)
    await rig.arm.grip(0)
    assert "holding something" in await rig.parking.finish()
    await rig.parking.close()
    goals = [servo[reg.GOAL] for servo in rig.bus.servos]
    async with rigged(RealServos(SO101, str(rig.bus.path), rig.bus.calibration)) as second:
        assert (await second.read()).holding
        assert await second.parking.finish() is None
        assert (await second.parking.hold()).ok
    assert [servo[reg.GOAL] for servo in rig.bus.servos] == goals


async def test_a_blocked_or_stopped_parking_never_goes_limp(rig):
    rig.when(lambda goal: goal[1] < -75, rig.arm.halt)
    assert "stopped" in await rig.parking.finish()
    rig.bus.servos[1].obstacles = (rig.bus.calibration.ticks(1, -80), inf)
    assert "shoulder_lift stalled" in await rig.parking.finish()
    assert all(servo[reg.TORQUE] for servo in rig.bus.servos)


async def test_away_from_rest_it_goes_limp_only_on_the_operators_word(rig):
    refused = await rig.parking.release()
    assert not refused.ok and "will fall" in refused.summary and not limp(rig.bus)
    assert (await rig.parking.release(supported=True)).ok and limp(rig.bus)


async def test_a_rest_pose_past_the_travel_parks_at_its_edge_and_is_not_taken_hold_of(tmp_path):
    async with on_the_bus(tmp_path, (0, -108, 90, 0, 0, 100)) as rig:
        await rig.parking.set_rest()
        with pytest.raises(Refused, match=r"shoulder_lift reads -108\.0, outside its travel"):
            await rig.parking.hold()
        assert not rig.bus.writes
        await rig.move(shoulder_lift=-90)
        assert (await rig.parking.park()).ok and limp(rig.bus)
        assert round(rig.bus.servos[1].position) == pytest.approx(rig.bus.calibration.shoulder_lift.range_min, abs=2)


async def test_an_arm_that_is_at_rest_goes_limp_although_a_servo_is_mute(rig):
    await rig.move(shoulder_lift=-90)
    rig.bus.servos[2].silent = True
    await rig.read()
    assert "elbow_flex" in await rig.parking.finish()
    assert "elbow_flex" in await rig.parking.close()
    assert [servo[reg.TORQUE] for servo in rig.bus.servos] == [0, 0, 1, 0, 0, 0]


async def test_a_servo_that_is_mute_at_shutdown_leaves_the_others_handled_and_the_port_closed(rig):
    rig.bus.servos[2].silent = True
    released = await rig.parking.release(supported=True)
    assert not released.ok and "elbow_flex" in released.summary
    assert [servo[reg.TORQUE] for servo in rig.bus.servos] == [0, 0, 1, 0, 0, 0]
    assert "elbow_flex" in await rig.parking.finish()
    assert "elbow_flex" in await rig.parking.close()
    rig.bus.servos[2].silent = False
    async with rigged(RealServos(SO101, str(rig.bus.path), rig.bus.calibration)) as second:
        assert (await second.read()).warnings and not (await second.read()).fault
