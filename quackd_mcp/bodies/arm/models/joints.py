"""The joints that every arm here has. LeRobot's calibration files and our saved poses both depend on this order."""

from collections.abc import Sequence

from quackd_mcp.common.numbers import clamp

JOINTS = ("shoulder_pan", "shoulder_lift", "elbow_flex", "wrist_flex", "wrist_roll", "gripper")
ALL_JOINTS = range(len(JOINTS))
PAN, LIFT, ELBOW, WRIST, ROLL, GRIPPER = ALL_JOINTS
HAND = ROLL
"""The link with the fixed finger. Its x runs along the fingers, and the jaw opens towards its z."""

Pose = tuple[float, ...]
"""Joint values in LeRobot's units: degrees from mid-range, and 0 (shut) to 100 (open) for the gripper."""
Angles = Sequence[float]
"""The model's joint angles in radians. The last is the jaw's."""
Ranges = tuple[tuple[float, float], ...]


def clamp_pose(pose: Pose, ranges: Ranges) -> Pose:
    return tuple(clamp(value, *ends) for value, ends in zip(pose, ranges, strict=False))


def is_between(pose: Pose, one: Pose, other: Pose, tolerance: float) -> bool:
    """Whether each joint lies between its values in two poses."""
    spans = zip(pose, one, other, strict=False)
    return all(min(ends) - tolerance <= value <= max(ends) + tolerance for value, *ends in spans)
