"""The units of a policy's five arm joints. The gripper is 0 to 100 in both.

LeRobot records degrees, or with `use_degrees=false` -100 to 100 over each joint's calibrated range. A checkpoint does
not say which. Its statistics sometimes prove one, and otherwise the operator must say.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from math import pi

from quackd_mcp.bodies.arm.control.servos import Servos
from quackd_mcp.bodies.arm.models.joints import GRIPPER, JOINTS, Pose
from quackd_mcp.common.errors import QuackdError, UsageError
from quackd_mcp.common.numbers import clamp

Statistics = Mapping[str, Sequence[float]]
"""One feature of the training data: "min", "mean" and so on, each with a value for every joint."""

# Statistics that lie within the data's range, unlike "std" and "count".
_POSITIONS = ("min", "max", "mean", "q01", "q10", "q50", "q90", "q99")
# Calibrated arms reach about 120 degrees each way, and wrist_roll half a turn.
_MOST_DEG = (135, 135, 135, 135, 181)
# Well under one encoder tick in either unit, and well over float32's rounding.
_ROUNDING = 0.001


class Units(StrEnum):
    DEGREES = "degrees"
    NORMALIZED = "normalized"


def stated_units(setting: str) -> Units | None:
    """From what follows the ? in `--policy`."""
    known = {f"units={units}": units for units in Units}
    if setting and setting.lower() not in known:
        raise UsageError(f"--policy ends in ?{setting}, and it can end only in ?{' or ?'.join(known)}")
    return known.get(setting.lower())


def settle_units(state: Statistics, action: Statistics, stated: Units | None) -> Units:
    """What the statistics prove, or else what the operator stated. It refuses if there is neither, or they differ."""
    proven, reason = _proven(_extents(state), _extents(action))
    if "min" in state and "max" in state and max(_extents(state)) <= pi + _ROUNDING:
        raise QuackdError("the policy is in radians or a unit as large: no arm joint passes 3.15 in its training data")
    if proven and stated and proven != stated:
        raise QuackdError(f"--policy says units={stated}, but the checkpoint shows {proven}: {reason}")
    if units := proven or stated:
        return units
    raise QuackdError(
        "the policy's checkpoint does not show its units. The operator must end --policy with ?units=degrees if its "
        "data was recorded with use_degrees=true, or with ?units=normalized if in -100 to 100, which was the default "
        "up to LeRobot 0.4.3"
    )


def _extents(statistics: Statistics) -> list[float]:
    """How far from 0 each arm joint is known to have been."""
    rows = [statistics[name] for name in _POSITIONS if name in statistics]
    return [max((abs(row[joint]) for row in rows), default=0) for joint in range(GRIPPER)]


def _proven(state: Sequence[float], action: Sequence[float]) -> tuple[Units | None, str]:
    # Only the state proves degrees. LeRobot clamps what it reads, but a keyboard's goal can run past 100.
    furthest = [
        f"{name} reaches {extent:.1f} in its training data" for name, extent in zip(JOINTS, state, strict=False)
    ]
    for joint, extent in enumerate(state):
        if extent > _MOST_DEG[joint]:
            raise QuackdError(
                f"the policy is for another robot or LeRobot's old calibration, whose zeros differ: {furthest[joint]}"
            )
    if max(state) > 100 + _ROUNDING:
        return Units.DEGREES, furthest[state.index(max(state))]
    # One joint could end at exactly 100 degrees by chance, since that is a whole number of half ticks.
    clamped = [
        name
        for name, *extents in zip(JOINTS, state, action, strict=False)
        if any(abs(extent - 100) <= _ROUNDING for extent in extents)
    ]
    if len(clamped) > 1:
        return Units.NORMALIZED, f"{' and '.join(clamped)} stop at exactly 100 in its training data"
    return None, ""


@dataclass(frozen=True)
class UnitConversion:
    """Between the arm's degrees and a policy's units, as LeRobot's motor bus would convert with this calibration."""

    units: Units
    servos: Servos

    def to_policy(self, pose: Pose) -> Pose:
        arm = pose[:GRIPPER]
        if self.units is Units.NORMALIZED:
            arm = tuple(clamp((pose[joint] - zero) / scale, -100, 100) for joint, zero, scale in self._lines())
        return (*arm, clamp(pose[GRIPPER], 0, 100))

    def to_arm(self, action: Pose) -> Pose:
        """Not clamped here, so that the arm's own checks see and count an action that is out of range."""
        if self.units is Units.DEGREES:
            return action
        return (*(zero + action[joint] * scale for joint, zero, scale in self._lines()), action[GRIPPER])

    def _lines(self) -> list[tuple[int, float, float]]:
        """Each arm joint, the angle at which it reads 0, and its degrees a unit."""
        return [
            (joint, (low + high) / 2, (high - low) / (-200 if self.servos.inverted[joint] else 200))
            for joint, (low, high) in enumerate(self.servos.limits[:GRIPPER])
        ]
