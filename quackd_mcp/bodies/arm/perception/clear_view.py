"""Taking the hand out of the camera's view of something."""

import math
from typing import TYPE_CHECKING

from anyio import to_thread

from quackd_mcp.bodies.arm.control.arm import Arm
from quackd_mcp.bodies.arm.control.controller import Snapshot
from quackd_mcp.bodies.arm.models.joints import GRIPPER, LIFT, PAN, ROLL, Angles
from quackd_mcp.bodies.arm.planning.planning_scene import PlanningScene
from quackd_mcp.bodies.arm.planning.targets import Target
from quackd_mcp.common.errors import QuackdError
from quackd_mcp.common.geometry import Box

if TYPE_CHECKING:
    from quackd_mcp.bodies.arm.perception.view import View

LAG_S = 0.5
"""How long a stream's picture may trail the arm."""
_TURNS_DEG = (0, -20, 20, -40, 40, -60, 60, -80, 80)
# The arm and what it holds are masked out with this much to spare, since neither is exactly where the model has it.
_ARM_SLACK_M, _HELD_SLACK_M = 0.004, 0.008
_ROOM_M = 0.008


def arm_boxes(scene: PlanningScene, angles: Angles, held: Target | None) -> list[Box]:
    boxes = [box.padded((_ARM_SLACK_M,) * 3) for box in scene.model.boxes(angles)]
    hand = scene.model.hand_frame(angles)
    return (
        boxes + [box.seen_from(hand).padded((_HELD_SLACK_M,) * 3) for box in (held.box, *held.parts)] if held else boxes
    )


async def step_aside(arm: Arm, scene: PlanningScene, view: "View", thing: Target, least_deg: float = 0) -> bool:
    """Rise to the height of home, and turn as little as will show `thing`. With no clear way, nothing moves."""
    now = await arm.read()
    path = await to_thread.run_sync(_route_aside, scene, now, view, thing.box, least_deg, abandon_on_cancel=True)
    if path:
        moved = await arm.follow([scene.pose(pose[:GRIPPER]) for pose in path[1:]])
        if failure := moved.failure or (await arm.dwell(LAG_S)).failure:
            raise QuackdError(f"while moving aside to see {thing.name}, {failure}")
    return bool(path)


def _route_aside(scene: PlanningScene, now: Snapshot, view: "View", box: Box, least_deg: float) -> list[Angles]:
    planner, start, wanted = scene.planner(now), scene.start(now), view.covered([box.padded((_ROOM_M,) * 3)])
    ends = [scene.model.raised((start[PAN] + math.radians(turn), *start[LIFT:])) for turn in _TURNS_DEG]
    pixels = max(wanted.sum(), 1)
    bearing = -scene.model.bearing_of(box.centre)
    usable = [
        end
        for end in ends
        if all(low <= angle <= high for angle, (low, high) in zip(end[:ROLL], planner.limits, strict=False))
        and min(abs(end[PAN] - bearing), abs(end[PAN] - start[PAN])) >= math.radians(least_deg)
    ]

    def hidden(pose: Angles) -> float:
        """In twentieths, so that a sliver does not send the arm far round."""
        return math.ceil(20 * float(view.covered(arm_boxes(scene, pose, scene.held(now)))[wanted].sum() / pixels))

    worst = hidden(start)
    for end in sorted(usable, key=hidden)[:4]:
        if (hidden(end) < worst or not hidden(end)) and isinstance(path := planner.route(start, end), list):
            return path
    return []
