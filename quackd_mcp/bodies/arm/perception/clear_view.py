"""Taking the empty hand out of the camera's view of something that it has just set down."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

from anyio import to_thread

from quackd_mcp.bodies.arm.control.controller import Snapshot
from quackd_mcp.bodies.arm.control.saved_poses import HOME_DEG
from quackd_mcp.bodies.arm.models.geometry import Angles, link_boxes
from quackd_mcp.bodies.arm.planning.kinematics import JAW, ROLL
from quackd_mcp.bodies.arm.planning.planning_scene import PlanningScene
from quackd_mcp.bodies.arm.planning.targets import Target
from quackd_mcp.common.errors import QuackdError

if TYPE_CHECKING:
    from quackd_mcp.bodies.arm.perception.tabletop import View

LAG_S = 0.5
"""How long a stream's picture may trail the arm."""
_TURNS_DEG = (0, -20, 20, -40, 40)


async def step_aside(space: PlanningScene, view: "View", thing: Target, others: Sequence[Target]) -> None:
    """Rise to the height of home, and turn as little as will do. With no clear way, nothing moves."""
    now = await space.arm.look()
    path = await to_thread.run_sync(_way_aside, space, now, view, thing, others, abandon_on_cancel=True)
    if path:
        moved = await space.arm.follow([space.pose(pose[:JAW]) for pose in path[1:]])
        if trouble := moved.trouble or (await space.arm.dwell(LAG_S)).trouble:
            raise QuackdError(f"let go of {thing.name}, but while moving aside to see it, {trouble}")


def _way_aside(
    space: PlanningScene, now: Snapshot, view: "View", thing: Target, others: Sequence[Target]
) -> list[Angles]:
    from quackd_mcp.bodies.arm.planning.grasps import among

    planner, start = among(space.planner(now), [thing, *others], None), space.start(now)
    for turn in _TURNS_DEG:
        end = (start[0] + math.radians(turn), *map(math.radians, HOME_DEG[1:ROLL]), *start[ROLL:])
        in_range = all(low <= angle <= high for angle, (low, high) in zip(end[:ROLL], planner.limits, strict=False))
        in_view = not view.hides([box for boxes in link_boxes(end).values() for box in boxes], thing.box)
        if in_range and in_view and isinstance(path := planner.route(start, end), list):
            return path
    return []
