"""The arm's state, in figures and in words."""

from collections.abc import Iterable

from quackd_mcp.bodies.arm.control.arm import Arm
from quackd_mcp.bodies.arm.control.controller import Snapshot
from quackd_mcp.bodies.arm.control.servos import ServoFault
from quackd_mcp.bodies.arm.models.joints import ALL_JOINTS, GRIPPER, JOINTS, Pose
from quackd_mcp.bodies.seam import Outcome, Reading
from quackd_mcp.common.numbers import clamp, rounded

_FLICKER_C = 2


def by_name(values: Pose) -> dict[str, float]:
    return {name: rounded(value, 1) for name, value in zip(JOINTS, values, strict=False)}


def in_words(pose: Pose, joints: Iterable[int] = ALL_JOINTS) -> str:
    return ", ".join(f"{JOINTS[joint]} {round(pose[joint])}" for joint in joints)


def describe(now: Snapshot) -> Reading:
    telemetry = now.telemetry
    *_, second, heat = sorted(telemetry.heat_c)
    # Near equals take turns at being the hottest, and a decider would see a new situation in each name.
    hottest = JOINTS[telemetry.heat_c.index(heat)] if now.health.warm or heat - second > _FLICKER_C else "servo"
    torque = "on" if all(telemetry.torque) else "partly off" if any(telemetry.torque) else "off until the first move"
    # As in LeRobot, a gripper pushed past its calibrated ends still reads 0 or 100.
    position = (*telemetry.position[:GRIPPER], clamp(telemetry.position[GRIPPER], 0, 100))
    parts = [in_words(position), f"torque {torque}", f"hottest {hottest} {heat:.0f} C"]
    parts.append("holding something" if now.holding else "holding nothing")
    if now.grip_doubt:
        parts.append(now.grip_doubt)
    values = {"joints": by_name(position), "torque": all(telemetry.torque), "heat_c": by_name(telemetry.heat_c)}
    if telemetry.load:
        values["load_percent"] = by_name(telemetry.load)
    if telemetry.volts:
        values["volts"] = min(telemetry.volts)
    if telemetry.unfit:
        parts.append(telemetry.unfit)
    return Reading("; ".join(parts), values, now.holding, warnings=now.warnings)


async def read(arm: Arm) -> Reading:
    try:
        return describe(await arm.read())
    except ServoFault as fault:
        return Reading("the arm cannot be read", fault=str(fault))


async def stillness(arm: Arm) -> Outcome:
    if failure := await arm.settle():
        return Outcome(False, f"no more goals are being sent, but the arm was not seen to be still: {failure}")
    if arm.snapshot is None:
        return Outcome(True, "nothing has been sent to the arm")
    return Outcome(
        True, f"the arm is still, and {'holds its position' if any(arm.snapshot.telemetry.torque) else 'limp'}"
    )
