"""A scene file's `start`: the arm's first pose, and a thing in its jaws."""

import math
from typing import Annotated, Any

from pydantic import BeforeValidator

from quackd_mcp.bodies.arm.models.arm_model import ArmModel
from quackd_mcp.bodies.arm.models.joints import GRIPPER, JOINTS, Angles, Pose
from quackd_mcp.common.errors import near_miss
from quackd_mcp.common.geometry import Box, Frame, Vector, Y, Z, shifted
from quackd_mcp.common.schema import Invalid
from quackd_mcp.contract.fields import Section

# How far a held thing's top lies behind the tool point, at most.
_GRIP_DEPTH_M = 0.015
_JAW_STEP = 0.05
"""In the gripper's percent."""


def _by_joint(pose: Any) -> Any:
    if isinstance(pose, list) and len(pose) in (GRIPPER, len(JOINTS)):
        return dict(zip(JOINTS, pose, strict=False))
    if isinstance(pose, str) and pose.strip().lower() == "home":
        return {}
    if not isinstance(pose, dict):
        raise ValueError("give home, joints with their degrees, or a list of five or six values")
    return pose


class Start(Section):
    pose: Annotated[dict[str, float], BeforeValidator(_by_joint)] | None = None
    """Joints that are left out are as at home."""
    holding: str | None = None

    def joints(self, model: ArmModel) -> Pose:
        if self.pose is None and self.holding is None:
            return model.folded
        given = self.pose or {}
        for name, value in given.items():
            if name not in JOINTS:
                raise Invalid(f"no joint is called '{name}'; {near_miss(name, JOINTS)}", "start", "pose")
            low, high = model.travel[JOINTS.index(name)]
            if not low <= value <= high:
                raise Invalid(f"{name} {value:g} is outside this arm's range, {low:g} to {high:g}", "start", "pose")
        home = (*model.home_deg, model.folded[GRIPPER])
        pose = tuple(given.get(name, usual) for name, usual in zip(JOINTS, home, strict=True))
        if min(box.bottom for box in model.boxes(start_angles(model, pose))[len(model.base) :]) < 0:
            raise Invalid("the arm would be in the table", "start", "pose")
        return pose


def start_angles(model: ArmModel, pose: Pose) -> Angles:
    jaw = model.jaw_shut_deg + pose[GRIPPER] / 100 * model.jaw_span_deg
    return [math.radians(value) for value in (*pose[:GRIPPER], jaw)]


def in_the_jaws(model: ArmModel, pose: Pose, half: Vector) -> tuple[Pose, Box]:
    """`pose` with the jaw against a box, and that box, gripped from above across its narrow side."""
    width, (narrowest, widest) = 2 * min(half[:2]), model.grasp_widths_m
    if not narrowest <= width <= widest:
        takes = f"the gripper takes {narrowest * 1000:g} to {widest * 1000:g} mm"
        raise Invalid(f"it is {width * 1000:g} mm wide, and {takes}", "start", "holding")
    up, back = (-1.0, 0.0, 0.0), (0.0, 0.0, -1.0)
    centre = shifted(shifted(model.tool, Z, width / 2), up, min(0, _GRIP_DEPTH_M - half[2]))
    frame = Frame(centre, Z, Y, up) if half[0] <= half[1] else Frame(centre, Y, back, up)
    box = Box(frame, half).seen_from(model.hand_frame(start_angles(model, pose)))
    if box.bottom < 0:
        raise Invalid("it would be in the table; start the hand higher", "start", "holding")
    shut, apart = 0.0, 100.0
    while apart - shut > _JAW_STEP:
        middle = (shut + apart) / 2
        jaw = model.boxes(start_angles(model, (*pose[:GRIPPER], middle)))[-len(model.links[GRIPPER].boxes) :]
        shut, apart = (middle, apart) if any(part.gap_to(box) < 0 for part in jaw) else (shut, middle)
    return (*pose[:GRIPPER], apart), box
