"""Telling from the readings that the arm has met the table, which a path check cannot rule out on a real arm."""

import math
from dataclasses import dataclass

from quackd_mcp.bodies.arm.control.joint_mapping import JointMapping
from quackd_mcp.bodies.arm.models.joints import ELBOW, HAND, Pose
from quackd_mcp.common.geometry import Box

# Nearer than the first figure counts as touching, and further than the second as clear.
_TOUCHING_M, CLEAR_M = 0.0003, 0.001
# What an alignment leaves of the zero errors hides this much more for each metre beyond this reach.
_ZERO_ERROR_PER_M, _ZERO_ERROR_FROM_M = 0.02, 0.2
# An arm that is kept this far above its goal, and is this near the table, is taken to be resting on it.
HELD_UP_M, _NEAR_M, _NEAR_UNALIGNED_M = 0.0025, 0.04, 0.08
# The arm comes down no faster than this speed, plus what would use up its clearance in this time.
_LANDING_M_PER_S, _LANDING_S = 0.01, 0.2


@dataclass(frozen=True)
class TableWatch:
    mapping: JointMapping
    table_m: float
    held: Box | None = None
    """In the frame of the hand."""
    physical: bool = False
    aligned: bool = False
    """Whether a physical arm's zeros and its table's height were measured. They are still not exact."""

    def clearance_m(self, pose: Pose) -> float:
        """From the table to the lowest point of the forearm, the hand and what it holds."""
        model = self.mapping.model
        frames = model.link_frames([*map(math.radians, self.mapping.to_model(pose))])
        lowest = self.held.seen_from(frames[HAND]).bottom if self.held else math.inf
        for link, (origin, (*_, x), (*_, y), (*_, z)) in zip(model.links[ELBOW:], frames[ELBOW:], strict=True):
            # This runs at every tick, so it uses the fact that a link's boxes are square with the link.
            for ((a, b, c), *_), half in link.boxes:
                reach = half[0] * abs(x) + half[1] * abs(y) + half[2] * abs(z)
                lowest = min(lowest, origin[2] + a * x + b * y + c * z - reach)
        return lowest - self.table_m

    def touching_m(self, pose: Pose) -> float:
        """The clearance below which the arm may be on the table at about this pose."""
        tool = self.mapping.model.tool_position([*map(math.radians, self.mapping.to_model(pose))])
        return _TOUCHING_M + self.aligned * _ZERO_ERROR_PER_M * max(0, math.hypot(*tool[:2]) - _ZERO_ERROR_FROM_M)

    def excess(self, setpoint: Pose, pose: Pose, position: Pose, dt_s: float) -> float:
        """How many times too fast a step from `setpoint` to `pose` comes down. A soft arm overshoots a quick stop."""
        clearance_m = self.clearance_m(setpoint)
        allowed_m = (_LANDING_M_PER_S + max(min(clearance_m, self.clearance_m(position)), 0) / _LANDING_S) * max(
            dt_s, 1e-6
        )
        return (clearance_m - self.clearance_m(pose)) / allowed_m

    def too_high_m(self, setpoint: Pose, position: Pose) -> float:
        """How far the arm is above where it was sent, if that is near the table."""
        meant_m = self.clearance_m(setpoint)
        near_m = _NEAR_UNALIGNED_M if self.physical and not self.aligned else _NEAR_M
        return self.clearance_m((*position[:-1], setpoint[-1])) - meant_m if meant_m < near_m else 0
