"""The arm's state, in figures and in words."""

from collections.abc import Iterable

from quackd_mcp.bodies.arm.control.arm import Arm
from quackd_mcp.bodies.arm.control.controller import Snapshot
from quackd_mcp.bodies.arm.control.servos import GRIPPER, JOINTS, Pose, ServoFault, clamp
from quackd_mcp.bodies.seam import Outcome, Reading
from quackd_mcp.common.numbers import rounded

_FLICKER_C = 2


def by_name(values: Pose) -> dict[str, float]:
    return {name: rounded(value, 1) for name, value in zip(JOINTS, values, strict=False)}


def in_words(pose: Pose, joints: Iterable[int] = range(6)) -> str:
    return ", ".join(f"{JOINTS[joint]} {round(pose[joint])}" for joint in joints)


def describe(now: Snapshot) -> Reading:
    seen = now.seen
    *_, second, heat = sorted(seen.heat_c)
    # Near equals take turns at being the hottest, and a decider would see a new situation in each name.
    hottest = JOINTS[seen.heat_c.index(heat)] if now.health.warm or heat - second > _FLICKER_C else "servo"
    torque = "on" if all(seen.torque) else "partly off" if any(seen.torque) else "off until the first move"
    # As in LeRobot, a gripper pushed past its calibrated ends still reads 0 or 100.
    position = (*seen.position[:GRIPPER], clamp(seen.position[GRIPPER], 0, 100))
    parts = [in_words(position), f"torque {torque}", f"hottest {hottest} {heat:.0f} C"]
    parts.append("holding something" if now.holding else "holding nothing")
    if now.grip_doubt:
        parts.append(now.grip_doubt)
    values = {"joints": by_name(position), "torque": all(seen.torque), "heat_c": by_name(seen.heat_c)}
    if seen.load:
        values["load_percent"] = by_name(seen.load)
    if seen.volts:
        values["volts"] = min(seen.volts)
    if seen.unfit:
        parts.append(seen.unfit)
    return Reading("; ".join(parts), values, now.holding, warnings=now.warnings)


async def read(arm: Arm) -> Reading:
    try:
        return describe(await arm.look())
    except ServoFault as fault:
        return Reading("the arm cannot be read", fault=str(fault))


async def stillness(arm: Arm) -> Outcome:
    if trouble := await arm.settle():
        return Outcome(False, f"no more goals are being sent, but the arm was not seen to be still: {trouble}")
    if arm.snapshot is None:
        return Outcome(True, "nothing has been sent to the arm")
    return Outcome(True, f"the arm is still, and {'holds its position' if any(arm.snapshot.seen.torque) else 'limp'}")
