"""Faults that people hit with these arms, each on the virtual bus and through the real SDK."""

import errno
import os
from contextlib import closing
from itertools import pairwise
from math import inf

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from quackd_mcp.bodies.arm.backends.real import registers as reg
from quackd_mcp.bodies.arm.backends.real.calibration import load
from quackd_mcp.bodies.arm.backends.real.servos import RealServos
from quackd_mcp.bodies.arm.backends.virtual.bus import VirtualBus, example_calibration
from quackd_mcp.bodies.arm.body import ArmBody
from quackd_mcp.bodies.arm.models.catalogue import SO101
from quackd_mcp.bodies.seam import Refused, Setup
from quackd_mcp.common.schema import explain
from tests.support.arm import limp, on_the_bus, rigged, written
from tests.support.commands import SAMPLES, needs_samples, on_asyncio

pytestmark = on_asyncio
TICKS_A_DEGREE = 4095 / 360


@pytest.fixture
async def rig(tmp_path):
    async with on_the_bus(tmp_path) as rig:
        yield rig


def edited(joint, **changes):
    calibration = example_calibration()
    return calibration.model_copy(update={joint: getattr(calibration, joint).model_copy(update=changes)})


def order_of(bus, servo, *registers):
    """Where in the log each register was first written."""
    writes = [write for write in bus.writes if write.servo == servo]
    return [next(i for i, write in enumerate(writes) if write.value(register) is not None) for register in registers]


async def refusal(rig, **positions):
    await rig.read()
    with pytest.raises(Refused) as refused:
        await rig.move(**positions or {"shoulder_pan": 10})
    assert not rig.bus.writes
    return str(refused.value)


async def test_nothing_is_sent_before_first_use_and_a_read_is_one_packet_that_writes_nothing(rig):
    assert await rig.arm.settle() is None and rig.bus.packets == 0
    await rig.read()
    before, after = await rig.arm.on_thread(lambda: (rig.bus.packets, rig.arm.servos.read(0) and rig.bus.packets))
    assert after - before == 1 and not rig.bus.writes


@pytest.mark.parametrize("goal_enables_torque", [False, True])
@pytest.mark.parametrize("lost_writes", [0, 2])
async def test_a_joint_moved_by_hand_does_not_jump_when_torque_comes_on(rig, goal_enables_torque, lost_writes):
    elbow = rig.bus.servos[2]
    await rig.read()
    elbow[reg.GOAL], elbow.position = 3000, 1500
    elbow.goal_enables_torque, elbow.ignore_writes = goal_enables_torque, lost_writes
    await rig.read()
    assert (await rig.move(shoulder_pan=5)).ok
    cap, goal, torque = order_of(rig.bus, 3, reg.SPEED_CAP, reg.GOAL, reg.TORQUE)
    assert cap + lost_writes < goal < torque
    assert {value for _, value in written(rig.bus, reg.GOAL, 3)} == {1500} and elbow.position == 1500


async def test_a_servo_that_ignores_its_goal_never_gets_torque(rig):
    rig.bus.servos[2].pinned[reg.GOAL] = 0
    assert "elbow_flex ignores writes" in (await rig.move(shoulder_pan=5)).failure
    assert limp(rig.bus)


async def test_torque_that_is_on_at_power_up_is_not_taken_as_a_goal_to_keep(rig):
    for servo in rig.bus.servos:
        servo[reg.TORQUE] = 1
    assert (await rig.move(shoulder_pan=5)).ok
    assert rig.bus.pose()[1:] == pytest.approx((-90, 90, 0, 0, 100), abs=2)


@pytest.mark.parametrize(("phase", "cap"), [(12, 1023), (8, 20)])
async def test_a_far_first_target_is_a_ramp_under_the_servos_own_speed_cap(rig, phase, cap):
    rig.bus.servos[4][reg.PHASE] = phase
    assert (await rig.move(0.2, wrist_roll=150)).ok
    goals = [value for _, value in written(rig.bus, reg.GOAL, 5)]
    assert goals[0] == 2048 and max(b - a for a, b in pairwise(goals)) <= 17
    assert {value for _, value in written(rig.bus, reg.SPEED_CAP, 5)} == {cap}


async def test_a_joint_resting_past_its_limit_creeps_in(tmp_path):
    calibration = edited("shoulder_lift", range_min=930, range_max=3160)
    async with on_the_bus(tmp_path, (0, -103, 90, 0, 0, 100), calibration) as rig:
        state = await rig.read()
        assert state.values["joints"]["shoulder_lift"] == pytest.approx(-103, abs=0.1) and not state.warnings
        trail = []
        rig.when(lambda goal: trail.append((rig.arm.now_s, rig.bus.pose()[1])), None)
        assert (await rig.move(shoulder_lift=-80)).ok
    cap, goal = order_of(rig.bus, 2, reg.SPEED_CAP, reg.GOAL)
    assert cap < goal
    assert all(angle + 103 <= 10 * at + 0.2 for at, angle in trail if angle < -98.4)


async def test_wrist_roll_keeps_to_the_models_travel_and_a_jump_across_zero_is_a_fault(rig):
    roll = rig.bus.servos[4]
    assert rig.arm.mapping.travel[4] == (-157.2, 162.7)
    roll.position = 4090
    await rig.read()
    roll.position = 5
    assert "wrist_roll jumped from 4090 to 5" in await refusal(rig)
    roll.position = 3900
    assert not (await rig.read()).warnings


async def test_a_request_for_500_degrees_is_refused_with_this_arms_range(rig):
    body = ArmBody(Setup("lerobot:real", "arm"), RealServos(SO101, str(rig.bus.path), rig.bus.calibration))
    arguments = next(verb.args for verb in body.verbs if verb.name == "move_joints")
    with pytest.raises(ValueError) as refused:
        arguments.model_validate({"positions": {"shoulder_pan": 500}})
    assert "500 is outside this arm's range, -109.8 to 109.8" in explain(refused.value)
    assert arguments.model_json_schema()["$defs"]["Positions"]["properties"]["shoulder_pan"]["maximum"] == 109.8


@pytest.mark.parametrize("fault", ["drop", "corrupt"])
async def test_one_bad_reply_is_retried(rig, fault):
    rig.when(lambda goal: goal[0] > 5, lambda: setattr(rig.bus.servos[2], fault, 1))
    assert (await rig.move(shoulder_pan=15)).ok
    assert getattr(rig.bus.servos[2], fault) == 0


async def test_a_silent_servo_ends_the_move_holding_and_no_old_value_is_shown(rig):
    rig.when(lambda goal: goal[0] > 10, lambda: setattr(rig.bus.servos[2], "silent", True))
    assert "no answer from elbow_flex (ID 3)" in (await rig.move(shoulder_pan=90)).failure
    state = await rig.read()
    assert "elbow_flex" in state.fault and not state.values
    assert rig.goals[-1][1][0] < 12 and all(servo[reg.TORQUE] for servo in rig.bus.servos)
    rig.bus.servos[2].silent = False
    assert (await rig.move(shoulder_pan=0)).ok


async def test_no_power_is_told_from_one_lost_servo(rig):
    for servo in rig.bus.servos:
        servo.silent = True
    assert "power supply" in (await rig.arm.on_thread(rig.arm.servos.inspect)).data["problems"][0]


@pytest.mark.parametrize("collide", [False, True])
async def test_two_servos_with_one_id_point_to_lerobots_motor_set_up(rig, collide):
    rig.bus.servos[1][reg.ID] = 1
    rig.bus.servos[0].corrupt = rig.bus.servos[1].corrupt = 99 * collide
    fault = (await rig.arm.on_thread(rig.arm.servos.inspect)).data["problems"][0]
    assert "shoulder_pan (ID 1) are garbled or doubled" in fault and "lerobot-setup-motors" in fault


async def test_a_rigid_object_held_for_a_minute_raises_no_alarm_and_heat_is_watched(rig, caplog):
    gripper = rig.bus.servos[5]
    gripper.obstacles = (rig.bus.calibration.ticks(5, 70), inf)
    assert (await rig.arm.grip(0)).after.holding
    rig.bus.arm = None
    rig.bus._now_s += 60
    rig.bus.advance()
    state = await rig.read()
    assert state.holding and not state.warnings and 10 < -state.values["load_percent"]["gripper"] < 20
    gripper[reg.HEAT] = 62
    assert (await rig.read()).warnings == ("gripper is hot",) and "gripper is hot" in caplog.text


async def test_an_alarm_at_start_is_reported_as_an_alarm_and_the_gripper_still_opens(tmp_path):
    async with on_the_bus(tmp_path, (0, -90, 90, 0, 0, 80)) as rig:
        rig.bus.servos[5][reg.ALARMS] = reg.OVERLOAD
        state = await rig.read()
        assert state.fault is None and state.warnings == ("gripper has its overload alarm set",)
        assert "overload alarm" in await refusal(rig, gripper=0)
        assert (await rig.arm.grip(100)).ok


@pytest.mark.parametrize("duration_s", [0, 5])
async def test_a_stall_is_found_within_half_a_second(rig, duration_s):
    lift, wall, met = rig.bus.servos[1], rig.bus.calibration.ticks(1, -85), []
    lift.obstacles = (-inf, wall)
    rig.when(lambda goal: lift.position >= wall, lambda: met.append(rig.arm.now_s))
    assert "shoulder_lift stalled at -85" in (await rig.move(duration_s, shoulder_lift=-50)).failure
    assert rig.arm.now_s - met[0] < 0.5
    await rig.read()
    # What is left is the allowance for sag.
    assert lift[reg.GOAL] == pytest.approx(wall, abs=5)


async def test_a_joint_blocked_just_short_is_no_success(rig):
    pan, wall = rig.bus.servos[0], rig.bus.calibration.ticks(0, 6)
    pan.obstacles = (-inf, wall)
    assert "shoulder_pan stalled at 6" in (await rig.move(shoulder_pan=10)).failure
    await rig.read()
    assert pan[reg.GOAL] == wall


async def test_settling_15_ticks_short_is_a_success_that_reports_the_measured_pose(rig):
    rig.bus.servos[0].obstacles = (-inf, rig.bus.calibration.ticks(0, 20) - 15)
    moved = await rig.move(shoulder_pan=20)
    assert moved.ok and moved.after.position[0] == pytest.approx(20 - 15 / TICKS_A_DEGREE, abs=0.15)


async def test_sag_is_trimmed_and_does_not_add_up_over_moves_and_stops(rig):
    rig.bus.servos[1].sag = 4.3 * TICKS_A_DEGREE
    await rig.move(shoulder_lift=-70)
    for angle in (10, 0, 10):
        rig.when(lambda goal: 3 < goal[0] < 7, rig.arm.halt)
        await rig.move(shoulder_pan=angle, shoulder_lift=-70)
    assert (await rig.arm.dwell(0.2)).after.position[1] == pytest.approx(-70, abs=0.3)


async def test_goals_wait_for_a_slow_servo(rig):
    rig.bus.servos[0].lag_s = 0.08
    leads = []
    rig.when(lambda goal: leads.append(goal[0] - rig.bus.pose()[0]), None)
    assert (await rig.move(shoulder_pan=60)).ok
    assert max(leads) < 6


@pytest.mark.parametrize(("most", "volts", "said"), [(80, 121, "12.1 V"), (140, 35, "3.5 V")])
async def test_a_wrong_supply_refuses_motion_with_the_volts_and_the_limits(rig, most, volts, said):
    rig.bus.servos[3][reg.MAX_VOLTS], rig.bus.servos[3][reg.VOLTS] = most, volts
    assert f"wrist_flex is on {said}, outside its limits of 4.0 to {most / 10} V" in await refusal(rig)


async def test_bits_10_and_15_are_signs(rig):
    rig.bus.servos[0].pinned = {reg.LOAD: 1042, reg.POSITION: 0x8064}
    values = (await rig.read()).values
    assert values["load_percent"]["shoulder_pan"] == -1.8
    assert values["joints"]["shoulder_pan"] == round((-100 - 2040) / TICKS_A_DEGREE, 1)


async def test_multi_turn_feedback_past_one_turn_refuses_motion_with_the_cure(rig):
    rig.bus.servos[4][reg.PHASE] |= reg.MULTI_TURN
    rig.bus.servos[4].position = 4368
    said = await refusal(rig)
    assert "wrist_roll reads 4368" in said and "multi-turn" in said and "LeRobot" in said


@pytest.mark.parametrize(("register", "value", "said"), [(reg.MODE, 1, "mode 1"), (reg.MODEL, 2825, "model 2825")])
async def test_a_servo_in_another_mode_or_of_another_model_is_not_driven(rig, register, value, said):
    rig.bus.servos[0][register] = value
    assert said in await refusal(rig)


async def test_a_servo_that_reboots_in_mid_move_ends_it(rig):
    rig.when(lambda goal: goal[0] > 5, lambda: rig.bus.servos[1].pinned.update({reg.TORQUE: 0}))
    assert "shoulder_lift has no torque" in (await rig.move(shoulder_pan=60)).failure
    assert (await rig.read()).warnings == ("shoulder_lift has lost torque",)


async def test_with_drive_mode_1_shut_still_means_shut(tmp_path):
    async with on_the_bus(tmp_path, (0, -90, 90, 0, 0, 20), edited("gripper", drive_mode=1)) as rig:
        shut = await rig.arm.grip(0)
        assert shut.ok and not shut.after.holding
        assert rig.bus.servos[5].position == pytest.approx(rig.bus.calibration.gripper.range_max, abs=2)


async def test_mixed_firmware_is_named_and_is_no_bar(rig):
    rig.bus.servos[2][reg.FIRMWARE_MINOR] = 9
    checked = await rig.arm.on_thread(rig.arm.servos.inspect)
    assert checked.ok and "3.9 on elbow_flex" in checked.data["notes"][0] and not rig.bus.writes


async def test_a_file_that_differs_from_the_servos_lists_the_differences_and_writes_nothing(rig):
    rig.bus.servos[1][reg.HOMING_OFFSET], rig.bus.servos[5][reg.MAX_POSITION] = -1602, 3000
    fault = (await rig.read()).fault
    assert "shoulder_lift homing_offset is 1204 in the file and -1602 in the servo" in fault
    assert "gripper range_max is 3470 in the file and 3000 in the servo" in fault
    assert not rig.bus.writes


async def test_a_missing_a_forbidden_and_a_held_port_have_three_messages(rig, tmp_path, monkeypatch):
    async def fault(path):
        async with rigged(RealServos(SO101, str(path), rig.bus.calibration)) as other:
            return (await other.read()).fault

    def forbidden(*arguments):
        raise PermissionError(errno.EACCES, "Permission denied")

    await rig.read()
    assert "in use by another program" in await fault(rig.bus.path)
    assert "does not exist" in await fault(tmp_path / "nothing")
    (tmp_path / "file").touch()
    assert "cannot be opened as a serial port" in await fault(tmp_path / "file")
    # No file mode forbids anything to root, which CI often is.
    with monkeypatch.context() as patch:
        patch.setattr(os, "open", forbidden)
        assert "no permission" in await fault(rig.bus.path)


async def test_an_unplugged_arm_is_an_error_and_plugging_it_back_needs_no_restart(rig):
    rig.when(lambda goal: goal[0] > 10, rig.bus.unplug)
    assert "unplugged" in (await rig.move(shoulder_pan=60)).failure
    assert "unplugged" in (await rig.read()).fault and "unplugged" in await rig.arm.settle()
    rig.bus.plug()
    assert (await rig.move(shoulder_pan=0)).ok


@settings(max_examples=30, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(memory=st.binary(min_size=70, max_size=70))
def test_any_registers_are_read_as_figures_or_as_a_named_fault(tmp_path, anyio_backend, memory):
    with VirtualBus(tmp_path / "port", example_calibration()) as bus:
        elbow, servos = bus.servos[2], RealServos(SO101, str(bus.path), bus.calibration)
        kept = {
            register: elbow[register] for register in (reg.ID, reg.HOMING_OFFSET, reg.MIN_POSITION, reg.MAX_POSITION)
        }
        elbow.memory[:70], elbow.pinned, elbow.advance = memory, kept | {reg.POSITION: reg.POSITION.of(memory)}, id
        # The SDK takes a reply with the top alarm bit set for noise.
        elbow[reg.ALARMS] &= 0x7F
        elbow.read(0, 0)
        with closing(servos):
            servos.open()
            seen = servos.read(0)
            assert seen.unfit or 0 <= bus.calibration.ticks(2, seen.position[2]) < reg.TURN
            assert seen.position[1] == pytest.approx(-90, abs=0.1)
            assert not seen.unfit or any("elbow_flex" in each for each in servos.inspect().data["problems"])


@pytest.mark.parametrize("joint", ["shoulder_pan", "shoulder_lift", "elbow_flex", "wrist_flex", "gripper"])
@pytest.mark.parametrize(("low", "high"), [(0, 4095), (130, 3940)])
async def test_a_joint_calibrated_across_its_encoders_zero_is_refused_by_name_and_can_go_limp(
    tmp_path, joint, low, high
):
    async with on_the_bus(tmp_path, calibration=edited(joint, range_min=low, range_max=high)) as rig:
        said = f"{joint} is calibrated from {low} to {high}"
        checked = await rig.arm.on_thread(rig.arm.servos.inspect)
        assert not checked.ok and said in checked.data["problems"][0]
        assert said in await refusal(rig) and said in await refusal(rig, gripper=100)
        for servo in rig.bus.servos:
            servo[reg.TORQUE] = 1
        assert (await rig.parking.release(supported=True)).ok and limp(rig.bus)


@needs_samples
@pytest.mark.parametrize("name", ["arm-a", "arm-b"])
async def test_real_arms_calibrations_pass_the_check(tmp_path, name):
    async with on_the_bus(tmp_path, calibration=load(SAMPLES / "calibrations" / f"{name}.json")) as rig:
        assert (await rig.arm.on_thread(rig.arm.servos.inspect)).ok and (await rig.move(shoulder_pan=5)).ok


def caps(bus):
    return [(servo[reg.SPEED_CAP], servo[reg.TORQUE_CAP]) for servo in bus.servos]


@pytest.mark.parametrize("goal_enables_torque", [False, True])
async def test_parking_takes_our_caps_out_of_the_servos_without_waking_them(tmp_path, goal_enables_torque):
    async with on_the_bus(tmp_path, max_speed=30) as rig:
        for servo in rig.bus.servos:
            servo.goal_enables_torque = goal_enables_torque
        at_power_up = caps(rig.bus)
        await rig.parking.set_rest()
        await rig.move(shoulder_pan=10)
        assert (await rig.parking.park()).ok and limp(rig.bus) and caps(rig.bus) == at_power_up
        writes = [write for write in rig.bus.writes if write.servo == 1]
        after = writes[[write.value(reg.TORQUE) for write in writes].index(0) :]
        assert all(write.value(reg.GOAL) is None for write in after) and after[-1].value(reg.TORQUE) == 0
        assert not any(write.value(reg.SPEED_CAP) == 0 for write in writes[: -len(after)])
        assert (await rig.move(shoulder_pan=5)).ok and rig.bus.servos[0][reg.SPEED_CAP] == 341


async def test_a_servo_that_keeps_its_torque_keeps_its_cap_and_the_others_lose_theirs(rig):
    await rig.move(shoulder_pan=5)
    rig.bus.servos[0].pinned[reg.TORQUE], rig.bus.servos[1].silent = 1, True
    assert not (await rig.parking.release(supported=True)).ok
    assert [speed for speed, _ in caps(rig.bus)] == [1023, 1023, 0, 0, 0, 0]


async def test_a_power_up_that_failed_leaves_no_cap_behind(rig):
    rig.bus.servos[2].pinned[reg.GOAL] = 0
    assert not (await rig.move(shoulder_pan=5)).ok
    await rig.arm.close()
    assert limp(rig.bus) and set(caps(rig.bus)) == {(0, 1000)}
